/* Back-pressure, and the flags that say when a send leaves and completes. */
#include "rig/rig.h"

static void expect_ready(struct node *node, adv_peer peer)
{
	assert_int_equal(await_event(node, ADV_EV_READY).peer, peer);
}

static uint64_t sends_until_refused_under(const char *tune)
{
	struct node *a = node_open(TUNE(tune)), *b = node_join(a, TUNE(tune));
	uint64_t next = 0, most = 0;

	for (int round = 0; round < 3; round++) {
		const uint64_t first = next;

		node_pause(b);
		next = send_until_refused(a, first);
		expect_refusal(send_with(a, next, SMALL, NULL), -EAGAIN, "ADV_EV_READY");
		expect_no_event(a, ADV_EV_DONE);
		node_resume(b);
		expect_sequence(b, first, next);
		expect_ready(a, a->peer);
		assert_true(next > first);
		most = next - first > most ? next - first : most;
	}
	expect_pending(b, receive_next(b, SMALL).op);
	return most;
}

MSG_TEST(a_send_without_credit_is_refused_and_ready_follows)
{
	assert_int_equal(sends_until_refused_under("depth=1"), 1);
	assert_in_range(sends_until_refused_under("depth=8"), 4, 8);
	assert_in_range(sends_until_refused_under("depth=1024,eager=1k,window=32k"), 8,
			32 * KIB / SMALL);
}

PAIR_TEST(ready_comes_only_after_a_refusal)
{
	expect_connected(a, b);
	expect_no_event(a, ADV_EV_READY);
}

PAIR_TEST(queued_sends_wait_in_order_and_are_not_overtaken)
{
	node_pause(b);

	const uint64_t count = send_until_refused(a, 0);
	const adv_op first = send_message(a, count, SMALL);
	const adv_op large = send_with(a, count + 1, LARGE, NULL);
	const adv_op last = send_message(a, count + 2, SMALL);

	expect_pending(a, first);
	expect_pending(a, large);
	assert_int_equal(send_with(a, 0, SMALL, NULL), -EAGAIN);
	node_resume(b);
	expect_sequence(b, 0, count + 1);
	expect_message(receive_next(b, LARGE), count + 1, LARGE);
	expect_sequence(b, count + 2, count + 3);
	expect_done(a, first, 0);
	expect_done(a, large, 0);
	expect_done(a, last, 0);
}

PAIR_TEST(a_slow_peer_uses_up_only_its_own_credit)
{
	const adv_peer slow = a->peer;

	node_pause(b);

	const uint64_t count = send_until_refused(a, 0);
	struct node *c = node_join(a, NULL);

	for (uint64_t i = 0; i < 2 * count; i++)
		pass_message(a, c, SMALL);
	expect_connected(a, c);
	node_resume(b);
	expect_sequence(b, 0, count);
	await_event_at(HERE, a, EVENT(.type = ADV_EV_READY, .peer = slow));
}

/* Until the receiver, though it polls, gives no more credit. */
static uint64_t send_until_held_back(struct node *node)
{
	uint64_t count = 0, before;

	do {
		before = count;
		count = send_until_refused(node, count);
		settle();
		require(count < 20000, "the sender is never held back");
	} while (count > before);
	return count;
}

MSG_TEST(past_max_held_the_sender_waits_and_others_go_on)
{
	enum { MAX_HELD = 32 * KIB, DEPTH = 16 };
	struct node *server = node_open(ADV_OPTS(ep, .max_held = MAX_HELD, .tune = "depth=16"));
	struct node *flooder = node_join(server, TUNE("depth=16"));
	const adv_peer flooding = server->peer;
	const uint64_t count = send_until_held_back(flooder);

	assert_in_range(count, 1, MAX_HELD / SMALL + 2 * DEPTH);
	assert_in_range(node_counter(server, "held_bytes"), 1, 2 * MAX_HELD);

	/* Neither side may answer the stand-off with endless acknowledgements. */
	const uint64_t acks =
		node_counter(server, "acks_sent") + node_counter(flooder, "acks_sent");

	settle();
	assert_in_range(node_counter(server, "acks_sent") + node_counter(flooder, "acks_sent"),
			acks, acks + 4);
	pass_message(server, flooder, SMALL);
	pass_message(server, flooder, LARGE);
	expect_connected(server, node_join(server, NULL));

	const adv_op waiting = send_message(flooder, count, SMALL);

	server->peer = flooding;
	expect_sequence(server, 0, count + 1);
	expect_done(flooder, waiting, 0);
	assert_int_equal(node_counter(server, "held_bytes"), 0);
}

MSG_TEST(past_max_ops_posts_are_refused_until_one_ends)
{
	struct node *a = node_open(ADV_OPTS(ep, .max_ops = 4)), *b = node_join(a, NULL);
	const struct region region = region_make(b, REGISTERED, SMALL, READ_WRITE);
	struct receive receives[4];

	for (uint64_t tag = 0; tag < 4; tag++)
		receives[tag] = receive_message(a, tag, SMALL);
	expect_refusal(receive_from(a, ADV_ANY_PEER, 9, SMALL, NULL).op, -EAGAIN, "operation");
	assert_int_equal(adv_serve(a->ep, a->peer, 9, NULL, NULL), -EAGAIN);
	assert_int_equal(adv_flush(a->ep, a->peer, NULL, NULL), -EAGAIN);
	assert_int_equal(send_with(a, 9, LARGE, NULL), -EAGAIN);
	assert_int_equal(send_with(a, 9, SMALL, FLAGS(ADV_SYNC)), -EAGAIN);
	assert_int_equal(put_bytes(a, &region.key, 0, "x", 1), -EAGAIN);

	/* A plain small send needs no operation. */
	assert_int_equal(send_with(a, 0, SMALL, NULL), 0);
	expect_sequence(b, 0, 1);
	expect_no_event(a, ADV_EV_READY);
	expect_done(b, send_message(b, 2, SMALL), 0);
	expect_message(receives[2], 2, SMALL);
	expect_ready(a, ADV_ANY_PEER);
	pass_message(a, b, LARGE);
	pass_message(b, a, LARGE);
}

PAIR_TEST(no_event_is_dropped_however_many_wait)
{
	enum { COUNT = 20000 };

	for (uintptr_t i = 0; i < COUNT; i++)
		must(adv_cancel(a->ep,
				adv_recv(a->ep, a->peer, i, NULL, 0, pointer_from(i), NULL)));
	for (uintptr_t i = 0; i < COUNT; i++)
		assert_int_equal((uintptr_t)await_event(a, ADV_EV_DONE).user, i);
	expect_connected(a, b);
}

PAIR_TEST(a_send_with_more_leaves_at_the_next_send_poll_or_arm)
{
	node_pause(a);
	assert_int_equal(send_with(a, 0, SMALL, FLAGS(ADV_MORE)), 0);
	assert_int_equal(send_with(a, 1, SMALL, FLAGS(ADV_MORE)), 0);
	assert_int_equal(send_with(a, 2, SMALL, NULL), 0);
	expect_sequence(b, 0, 3);

	assert_int_equal(send_with(a, 3, SMALL, FLAGS(ADV_MORE)), 0);
	node_poll(a);
	expect_sequence(b, 3, 4);

	assert_int_equal(send_with(a, 4, SMALL, FLAGS(ADV_MORE)), 0);
	adv_arm(a->ep);
	expect_sequence(b, 4, 5);
}

PAIR_TEST(a_sync_send_completes_only_when_received)
{
	static const size_t lengths[] = { 0, SMALL, LARGE };

	for_each(length, lengths) {
		const adv_op first = send_with(a, 1, *length, FLAGS(ADV_SYNC));
		const adv_op second = send_with(a, 2, *length, FLAGS(ADV_SYNC));

		pass_message(a, b, 0);
		expect_pending(a, second);
		expect_message(receive_message(b, 2, *length / 2), 2, *length);
		expect_done(a, second, 0);
		expect_pending(a, first);
		expect_message(receive_message(b, 1, *length), 1, *length);
		expect_done(a, first, 0);
	}
}

PAIR_TEST(a_flush_needs_the_peers_library_but_no_receive)
{
	node_pause(b);
	assert_int_equal(send_with(a, 0, SMALL, FLAGS(ADV_MORE)), 0);

	const adv_op flush = adv_flush(a->ep, a->peer, a, NULL);

	expect_pending(a, flush);
	node_resume(b);

	const struct adv_event event = expect_done(a, flush, 0);

	assert_ptr_equal(event.user, a);
	assert_int_equal(event.peer, a->peer);
	assert_true(node_counter(b, "held_bytes") >= SMALL);
	node_close(a, 0);
	expect_sequence(b, 0, 1);
}

PAIR_TEST(a_flush_waits_for_earlier_large_sends_only)
{
	const adv_op earlier = send_message(a, 1, LARGE);
	const adv_op flush = adv_flush(a->ep, a->peer, NULL, NULL);
	const adv_op later = send_message(a, 2, LARGE);

	expect_pending(a, flush);
	expect_message(receive_message(b, 1, LARGE), 1, LARGE);
	expect_done(a, flush, 0);
	expect_done(a, earlier, 0);

	const adv_op second_flush = adv_flush(a->ep, a->peer, NULL, NULL);

	expect_pending(a, second_flush);
	expect_cancel(a, later);
	expect_done(a, second_flush, 0);
	expect_done(a, adv_flush(a->ep, a->peer, NULL, NULL), 0);
}
