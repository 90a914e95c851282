/* Cancels and deadlines, in every state and at both ends. */
#include "rig/rig.h"

enum { LONG_TRANSFER = MIB, POLL_STEPS = 12, PIECES = 40 };

PAIR_TEST(a_cancelled_receive_consumes_nothing)
{
	const struct receive cancelled = receive_message(b, 1, SMALL);
	const struct adv_event event = expect_cancel(b, cancelled.op);

	assert_int_equal(event.flags, ADV_NO_EFFECT);
	assert_int_equal(event.len, 0);
	assert_ptr_equal(event.user, cancelled.room.iov);
	expect_done(a, send_message(a, 1, SMALL), 0);
	expect_message(receive_message(b, 1, SMALL), 1, SMALL);
	expect_pieces(cancelled.room, 0, 0);
}

PAIR_TEST(a_finished_or_unknown_operation_cannot_be_cancelled)
{
	const struct receive old = receive_message(b, 1, SMALL);

	expect_done(a, send_message(a, 1, SMALL), 0);
	expect_message(old, 1, SMALL);

	const struct receive fresh = receive_message(b, 2, SMALL);
	const adv_op unknown[] = { old.op, 0, -1, INT64_MAX, fresh.op + 1000 };

	for_each(op, unknown)
		expect_refusal(adv_cancel(b->ep, *op), -ENOENT, "operation");
	must(adv_cancel(b->ep, fresh.op));
	assert_int_equal(adv_cancel(b->ep, fresh.op), -ENOENT);
	expect_done(b, fresh.op, -ECANCELED);
}

MSG_TEST(a_cancelled_send_that_had_no_credit_is_never_seen)
{
	struct node *a = node_open(TUNE("depth=2")), *b = node_join(a, TUNE("depth=2"));

	node_pause(b);

	const uint64_t count = send_until_refused(a, 0);
	const adv_op small = send_message(a, 999, SMALL), large = send_message(a, 999, LARGE);
	const adv_op timed = send_with(
		a, 999, SMALL, ADV_OPTS(op, .flags = ADV_QUEUE, .deadline = adv_now() + ADV_MS));
	const adv_op kept = send_message(a, count, SMALL);

	assert_int_equal(expect_cancel(a, large).flags, ADV_NO_EFFECT);
	assert_int_equal(expect_cancel(a, small).flags, ADV_NO_EFFECT);
	assert_int_equal(expect_done(a, timed, -ETIMEDOUT).flags, ADV_NO_EFFECT);
	node_resume(b);
	expect_sequence(b, 0, count + 1);
	expect_done(a, kept, 0);
}

PAIR_TEST(a_cancelled_large_send_leaves_nothing_to_receive)
{
	const adv_op send = send_message(a, 1, LARGE);

	pass_message(a, b, 0);
	node_pause(b);
	expect_cancel(a, send);
	node_resume(b);
	pass_message(a, b, 0);

	const struct receive receive = receive_message(b, 1, LARGE);

	settle();
	adv_cancel(b->ep, receive.op);

	const int status = await_done(b, receive.op).status;

	assert_true(status == -ECANCELED || status == -ENOMSG);
	expect_pieces(receive.room, 0, 0);
	expect_connected(a, b);
}

PAIR_TEST(a_served_message_whose_send_was_cancelled_gives_enomsg)
{
	must(adv_serve(b->ep, b->peer, 1, NULL, NULL));

	const adv_op first = send_message(a, 1, LARGE), second = send_message(a, 1, LARGE);
	const adv_msg received = await_event(b, ADV_EV_MESSAGE).msg;
	const adv_msg freed = await_event(b, ADV_EV_MESSAGE).msg;

	expect_cancel(a, first);
	expect_cancel(a, second);
	pass_message(a, b, 0);
	expect_done(b, receive_served(b, received, LARGE).op, -ENOMSG);
	must(adv_msg_free(b->ep, freed));
	expect_connected(a, b);
}

PAIR_TEST(a_sync_send_and_a_flush_are_cancelled_without_the_peer)
{
	node_pause(b);

	const adv_op sync = send_with(a, 1, SMALL, FLAGS(ADV_SYNC));
	const adv_op flush = adv_flush(a->ep, a->peer, NULL, NULL);

	expect_pending(a, flush);
	expect_cancel(a, flush);
	assert_int_equal(expect_cancel(a, sync).flags, 0);
	node_resume(b);
	expect_connected(a, b);
}

/* Ends an operation that may have finished, while the peer's library stands still. */
static struct adv_event cancel_alone(struct node *node, struct node *peer, adv_op op)
{
	const int ret = adv_cancel(node->ep, op);

	assert_true(ret == 0 || ret == -ENOENT);
	node_pause(peer);

	const struct adv_event event = await_done(node, op);

	node_resume(peer);
	require(event.status == 0 || (ret == 0 && event.status == -ECANCELED),
		"cancel returned %d and the operation %d", ret, event.status);
	return event;
}

static void blank_out(struct pieces pieces)
{
	for (size_t i = 0; i < pieces.count; i++)
		memset(pieces.iov[i].iov_base, BLANK, pieces.iov[i].iov_len);
}

struct transfer {
	struct pieces source, sink;
	adv_op send, receive;
};

static struct transfer start_transfer(struct node *from, struct node *to, size_t pieces, int steps)
{
	struct transfer transfer = { .source = pieces_even(LONG_TRANSFER, pieces),
				     .sink = pieces_even(LONG_TRANSFER, pieces) };

	pieces_fill(transfer.source, message_key(1, LONG_TRANSFER));
	transfer.receive = adv_recvv(to->ep, to->peer, 1, transfer.sink.iov, pieces, NULL, NULL);
	transfer.send = adv_sendv(from->ep, from->peer, 1, transfer.source.iov, pieces, NULL, NULL);
	poll_by_turns(to, from, steps);
	return transfer;
}

static void cancel_the_send(struct node *from, struct node *to, struct transfer transfer)
{
	const struct adv_event sent = cancel_alone(from, to, transfer.send);

	/* A receiver that went on reading would get these bytes, and call it success. */
	blank_out(transfer.source);
	if (sent.flags & ADV_NO_EFFECT) {
		pass_message(from, to, 0);
		expect_cancel(to, transfer.receive);
		return;
	}

	const int status = await_done(to, transfer.receive).status;

	if (status == 0)
		expect_pieces(transfer.sink, LONG_TRANSFER, message_key(1, LONG_TRANSFER));
	else
		require(status == -ENOMSG && sent.status < 0, "the receive gave %d", status);
}

static void cancel_the_receive(struct node *from, struct node *to, struct transfer transfer)
{
	const struct adv_event received = cancel_alone(to, from, transfer.receive);

	if (received.status == 0)
		expect_pieces(transfer.sink, LONG_TRANSFER, message_key(1, LONG_TRANSFER));
	if (received.flags & ADV_NO_EFFECT)
		expect_message(receive_message(to, 1, LONG_TRANSFER), 1, LONG_TRANSFER);
	else
		blank_out(transfer.sink);

	const bool delivered = received.status == 0 || received.flags & ADV_NO_EFFECT;

	expect_done(from, transfer.send, delivered ? 0 : -ENOMSG);
	pass_message(from, to, 0);
	expect_pieces(transfer.sink, 0, 0);
}

static void cancel_both_halves(struct node *from, struct node *to, struct transfer transfer)
{
	adv_cancel(from->ep, transfer.send);
	adv_cancel(to->ep, transfer.receive);

	const struct adv_event sent = await_done(from, transfer.send);
	const struct adv_event received = await_done(to, transfer.receive);

	assert_true(sent.status == 0 || sent.status == -ECANCELED);
	assert_true(received.status == 0 || received.status == -ECANCELED ||
		    received.status == -ENOMSG);
	blank_out(transfer.sink);
	pass_message(from, to, 0);
	expect_pieces(transfer.sink, 0, 0);
}

static void at_every_step(struct node *a, struct node *b,
			  void (*cancel)(struct node *from, struct node *to, struct transfer))
{
	for (int steps = 0; steps < POLL_STEPS; steps++) {
		cancel(a, b, start_transfer(a, b, 1, steps));
		cancel(b, a, start_transfer(b, a, PIECES, steps));
		expect_connected(a, b);
		buffers_free();
	}
}

PAIR_TEST(a_large_send_is_cancelled_at_every_step)
{
	at_every_step(a, b, cancel_the_send);
}

PAIR_TEST(a_large_receive_is_cancelled_at_every_step)
{
	at_every_step(a, b, cancel_the_receive);
}

PAIR_TEST(both_halves_are_cancelled_at_once_at_every_step)
{
	at_every_step(a, b, cancel_both_halves);
}

PAIR_TEST(a_put_or_get_is_cancelled_at_every_step_and_spares_the_others)
{
	const struct region region = region_make(b, REGISTERED, LONG_TRANSFER, READ_WRITE);
	const struct region scrap = region_make(b, REGISTERED, LONG_TRANSFER, READ_WRITE);
	uint8_t *bytes = buffer_blank(LONG_TRANSFER), *before = buffer_blank(LARGE),
		*after = buffer_blank(LARGE);

	pattern_fill(region.bytes, LONG_TRANSFER, 1, 0);
	for (int step = 0; step < POLL_STEPS; step++) {
		const adv_op earlier =
			get_bytes(a, &region.key, 0, memset(before, 0, LARGE), LARGE);
		const adv_op op = step % 2 ? put_bytes(a, &scrap.key, 0, bytes, LONG_TRANSFER)
					   : get_bytes(a, &region.key, 0, bytes, LONG_TRANSFER);
		const adv_op later = get_bytes(a, &region.key, 0, memset(after, 0, LARGE), LARGE);

		poll_by_turns(a, b, step / 2);
		cancel_alone(a, b, op);
		memset(bytes, BLANK, LONG_TRANSFER);
		expect_done(a, earlier, 0);
		expect_done(a, later, 0);
		assert_pattern(before, LARGE, 1, 0);
		assert_pattern(after, LARGE, 1, 0);
		assert_true(buffer_is_blank(bytes, LONG_TRANSFER));
	}
	expect_connected(a, b);
}

PAIR_TEST(every_kind_of_operation_times_out_and_none_early)
{
	const int64_t deadline = adv_now() + 20 * ADV_MS;
	const struct adv_op_opts *timed = ADV_OPTS(op, .deadline = deadline);
	adv_op ops[5];

	node_pause(b);
	ops[0] = receive_from(a, a->peer, 1, SMALL, timed).op;
	ops[1] = adv_serve(a->ep, ADV_ANY_PEER, 1, NULL, timed);
	ops[2] = send_with(a, 1, LARGE, timed);
	ops[3] = send_with(a, 2, SMALL, ADV_OPTS(op, .flags = ADV_SYNC, .deadline = deadline));
	ops[4] = adv_flush(a->ep, a->peer, NULL, ADV_OPTS(op, .deadline = deadline - 10 * ADV_MS));
	poll_until(node_has(a, EVENT(.op = ops[0])));
	assert_true(adv_now() >= deadline);
	for_each(op, ops)
		expect_done(a, *op, -ETIMEDOUT);
	node_resume(b);
	expect_connected(a, b);
}

MSG_TEST(deadlines_fire_in_their_own_order)
{
	static const int64_t spans[] = { 30, 10, 50, 20, 40 };
	struct node *node = node_open(NO_THREAD);
	const int64_t start = adv_now();
	const adv_op never =
		receive_from(node, ADV_ANY_PEER, 1, 0, ADV_OPTS(op, .deadline = INT64_MAX)).op;

	for_each(span, spans) {
		must(adv_recv(node->ep, ADV_ANY_PEER, 1, NULL, 0, (void *)span,
			      ADV_OPTS(op, .deadline = start + *span * ADV_MS)));
	}
	for (int64_t span = 10; span <= 50; span += 10) {
		const struct adv_event event = await_event(node, ADV_EV_DONE);

		assert_int_equal(event.status, -ETIMEDOUT);
		assert_int_equal(event.flags, ADV_NO_EFFECT);
		assert_int_equal(*(const int64_t *)event.user, span);
		assert_true(adv_now() >= start + span * ADV_MS);
	}
	expect_cancel(node, never);
}

PAIR_TEST(a_deadline_in_the_past_fires_and_one_that_was_met_does_not)
{
	expect_done(b, receive_from(b, b->peer, 1, SMALL, ADV_OPTS(op, .deadline = 1)).op,
		    -ETIMEDOUT);
	expect_done(a, send_message(a, 1, SMALL), 0);
	pass_message(a, b, 0);

	const int64_t deadline = adv_now() + 5 * ADV_MS;

	expect_message(receive_from(b, b->peer, 1, SMALL, ADV_OPTS(op, .deadline = deadline)), 1,
		       SMALL);

	const adv_op successor = receive_message(b, 1, SMALL).op;

	poll_until(adv_now() > deadline);
	expect_pending(b, successor);
}
