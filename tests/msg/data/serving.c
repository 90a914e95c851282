/* Messages that no receive was posted for. */
#include "rig/rig.h"

static adv_op serve_all(struct node *node, void *user)
{
	return must(
		adv_serve(node->ep, ADV_ANY_PEER, 0, user, ADV_OPTS(op, .ignore = ADV_ANY_TAG)));
}

static struct adv_event expect_served(struct node *node, adv_op serve, uint64_t tag, size_t length)
{
	const struct adv_event event = await_event(node, ADV_EV_MESSAGE);

	assert_int_equal(event.op, serve);
	assert_int_equal(event.status, 0);
	assert_int_equal(event.peer, node->peer);
	assert_int_equal(event.tag, tag);
	assert_int_equal(event.len, length);
	if (length <= ADV_SMALL) {
		assert_non_null(event.data);
		assert_pattern(event.data, length, message_key(tag, length), 0);
	}
	return event;
}

PAIR_TEST(a_served_message_can_be_received_into_any_room)
{
	const adv_op serve = serve_all(b, b);

	for_each(length, small_and_large) {
		const size_t rooms[] = { 0, *length - 1, *length, *length + 1 };

		for_each(room, rooms) {
			const adv_op send = send_message(a, *room, *length);
			const struct adv_event event = expect_served(b, serve, *room, *length);

			assert_ptr_equal(event.user, b);
			assert_true((event.data == NULL) == (*length == LARGE));
			expect_message(receive_served(b, event.msg, *room), *room, *length);
			expect_done(a, send, 0);
		}
	}
	expect_cancel(b, serve);
}

PAIR_TEST(freeing_a_served_message_completes_its_send)
{
	const adv_op serve = serve_all(b, NULL);

	for_each(length, small_and_large) {
		const adv_op send = send_with(a, 1, *length, FLAGS(ADV_SYNC));
		const adv_msg msg = expect_served(b, serve, 1, *length).msg;

		expect_pending(a, send);
		must(adv_msg_free(b->ep, msg));
		expect_done(a, send, 0);
	}
	assert_int_equal(node_counter(b, "held_bytes"), 0);
}

PAIR_TEST(a_serve_takes_waiting_messages_in_order)
{
	for (uint64_t tag = 0; tag < 6; tag++)
		expect_done(a, send_message(a, tag, tag), 0);
	pass_message(a, b, 0);

	const adv_op even = adv_serve(b->ep, b->peer, 0, NULL, ADV_OPTS(op, .ignore = 6));

	for (uint64_t tag = 0; tag < 6; tag += 2)
		must(adv_msg_free(b->ep, expect_served(b, even, tag, tag).msg));
	for (uint64_t tag = 1; tag < 6; tag += 2)
		expect_message(receive_next(b, SMALL), tag, tag);
}

PAIR_TEST(a_receive_beats_an_older_serve_and_the_oldest_serve_wins)
{
	const adv_op older = serve_all(b, NULL), newer = adv_serve(b->ep, b->peer, 1, NULL, NULL);
	const struct receive receive = receive_message(b, 1, SMALL);

	expect_done(a, send_message(a, 1, 10), 0);
	expect_done(a, send_message(a, 1, 11), 0);
	expect_message(receive, 1, 10);
	must(adv_msg_free(b->ep, expect_served(b, older, 1, 11).msg));
	expect_cancel(b, older);
	expect_done(a, send_message(a, 1, 12), 0);
	must(adv_msg_free(b->ep, expect_served(b, newer, 1, 12).msg));
}

PAIR_TEST(a_serve_for_once_ends_after_one_message)
{
	const adv_op early = adv_serve(b->ep, b->peer, 1, NULL, FLAGS(ADV_ONCE));

	for (size_t length = 10; length < 13; length++)
		expect_done(a, send_message(a, 1, length), 0);
	pass_message(a, b, 0);
	must(adv_msg_free(b->ep, expect_served(b, early, 1, 10).msg));
	expect_done(b, early, 0);

	const adv_op late = adv_serve(b->ep, b->peer, 1, NULL, FLAGS(ADV_ONCE));

	must(adv_msg_free(b->ep, expect_served(b, late, 1, 11).msg));
	expect_done(b, late, 0);
	expect_message(receive_message(b, 1, SMALL), 1, 12);
}

PAIR_TEST(a_message_is_answered_once_and_its_handle_goes_stale)
{
	const adv_op serve = serve_all(b, NULL);
	adv_msg stale[] = { 0, UINT64_MAX, 0, 0 };

	for (uint64_t tag = 0; tag < 2; tag++)
		expect_done(a, send_message(a, tag, SMALL), 0);
	stale[2] = expect_served(b, serve, 0, SMALL).msg;
	stale[3] = expect_served(b, serve, 1, SMALL).msg;
	must(adv_msg_free(b->ep, stale[2]));
	expect_message(receive_served(b, stale[3], SMALL), 1, SMALL);

	/* This one is likely to be stored where they were. */
	expect_done(a, send_message(a, 2, SMALL), 0);

	const adv_msg fresh = expect_served(b, serve, 2, SMALL).msg;

	for_each(msg, stale) {
		assert_true(adv_msg_free(b->ep, *msg) < 0);
		assert_true(receive_served(b, *msg, SMALL).op < 0);
	}
	expect_message(receive_served(b, fresh, SMALL), 2, SMALL);
}

PAIR_TEST(a_refused_answer_leaves_the_message_there)
{
	const adv_op serve = serve_all(b, NULL);

	expect_done(a, send_message(a, 1, SMALL), 0);

	const adv_msg msg = expect_served(b, serve, 1, SMALL).msg;

	expect_refusal(adv_msg_recv(b->ep, msg, NULL, 0, NULL, FLAGS(1U << 31)), -EINVAL, "flag");
	expect_cancel(b, serve);
	expect_message(receive_served(b, msg, SMALL), 1, SMALL);
}

MSG_TEST(unanswered_messages_keep_their_bytes_and_hold_up_nothing)
{
	struct node *a = node_open(TUNE("depth=2,slots=2")), *b = node_join(a, TUNE("slots=2"));
	const adv_op serve = serve_all(b, NULL);
	struct adv_event kept[100];

	for (uint64_t tag = 0; tag < ARRAY_SIZE(kept); tag++) {
		expect_done(a, send_message(a, tag, ADV_SMALL), 0);
		kept[tag] = expect_served(b, serve, tag, ADV_SMALL);
	}
	assert_true(node_counter(b, "held_bytes") >= ARRAY_SIZE(kept) * ADV_SMALL);
	expect_connected(a, b);
	for_each(event, kept) {
		assert_pattern(event->data, ADV_SMALL, message_key(event->tag, ADV_SMALL), 0);
		must(adv_msg_free(b->ep, event->msg));
	}
	assert_int_equal(node_counter(b, "held_bytes"), 0);
}

PAIR_TEST(a_catch_all_discards_a_reply_that_comes_too_late)
{
	const adv_op serve = serve_all(b, NULL);
	const struct receive reply =
		receive_from(b, b->peer, 1, LARGE, ADV_OPTS(op, .deadline = adv_now() + ADV_MS));

	expect_done(b, reply.op, -ETIMEDOUT);

	const adv_op send = send_message(a, 1, LARGE);

	must(adv_msg_free(b->ep, expect_served(b, serve, 1, LARGE).msg));
	expect_done(a, send, 0);
	expect_pieces(reply.room, 0, 0);
}
