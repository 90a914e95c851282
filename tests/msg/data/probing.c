/* Probes, the word beside a tag, withdrawing, and the flags that say when a post is complete. */
#include "rig/rig.h"

#define WORD UINT64_C(0xfedcba9876543210)

static int probe(struct node *node, uint64_t tag, uint32_t flags, struct adv_event *found)
{
	return (int)must(adv_probe(node->ep, node->peer, tag, FLAGS(flags), found));
}

PAIR_TEST(a_probe_describes_a_message_and_leaves_it_waiting)
{
	struct adv_event found;

	for_each(length, small_and_large) {
		assert_int_equal(probe(b, 1, 0, &found), 0);
		const adv_op send = send_message(a, 1, *length);
		poll_until(probe(b, 1, 0, &found));
		assert_int_equal(found.type, ADV_EV_MESSAGE);
		assert_int_equal(found.peer, b->peer);
		assert_int_equal(found.len, *length);
		assert_null(found.data);
		assert_int_equal(adv_msg_free(b->ep, found.msg), -EINVAL);
		assert_int_equal(probe(b, 2, 0, &found), 0);
		assert_int_equal(
			adv_probe(b->ep, ADV_ANY_PEER, 3, ADV_OPTS(op, .ignore = 2), &found), 1);
		assert_int_equal(found.tag, 1);
		expect_message(receive_message(b, 1, *length), 1, *length);
		expect_done(a, send, 0);
	}
}

PAIR_TEST(a_claimed_message_is_passed_over_by_receives)
{
	struct adv_event claimed;

	for_each(length, small_and_large) {
		const adv_op send = send_message(a, 1, *length);

		expect_done(a, send_message(a, 1, 7), 0);
		poll_until(probe(b, 1, ADV_CLAIM, &claimed));
		expect_message(receive_message(b, 1, LARGE), 1, 7);
		expect_message(receive_served(b, claimed.msg, LARGE), 1, *length);
		expect_done(a, send, 0);
	}
}

PAIR_TEST(the_word_beside_a_tag_reaches_a_receive_posted_before_or_after)
{
	const size_t lengths[] = { 0, SMALL, node_peer_info(a).small_max, LARGE };

	for_each(length, lengths) {
		for (int way = 0; way < 4; way++) {
			const uint32_t flags = ADV_IMM | ADV_QUEUE | (way / 2 ? ADV_SYNC : 0);
			struct receive receive = { 0 };

			if (way % 2)
				receive = receive_message(b, 1, LARGE);
			const adv_op send =
				send_with(a, 1, *length, ADV_OPTS(op, .flags = flags, .imm = WORD));
			pass_message(a, b, 0);
			if (way % 2 == 0)
				receive = receive_message(b, 1, LARGE);
			const struct adv_event done = expect_done(b, receive.op, 0);
			assert_int_equal(done.flags, ADV_HAS_IMM);
			assert_int_equal(done.imm, WORD);
			expect_pieces(receive.room, *length, message_key(1, *length));
			expect_done(a, send, 0);
		}
	}
}

PAIR_TEST(a_served_message_has_a_word_only_if_it_was_sent_with_one)
{
	uint64_t word = 0;

	must(adv_serve(b->ep, ADV_ANY_PEER, 1, NULL, NULL));
	must(send_with(a, 1, SMALL, ADV_OPTS(op, .flags = ADV_IMM, .imm = WORD)));
	must(send_with(a, 1, SMALL, ADV_OPTS(op, .imm = WORD)));
	const struct adv_event with = await_event(b, ADV_EV_MESSAGE);
	const struct adv_event without = await_event(b, ADV_EV_MESSAGE);
	assert_int_equal(with.flags, ADV_HAS_IMM);
	assert_pattern(with.data, SMALL, message_key(1, SMALL), 0);
	must(adv_msg_imm(b->ep, with.msg, &word));
	assert_int_equal(word, WORD);
	assert_int_equal(without.flags, 0);
	assert_int_equal(adv_msg_imm(b->ep, without.msg, &word), -ENODATA);
}

PAIR_TEST(only_an_operation_that_has_had_no_effect_can_be_withdrawn)
{
	const struct receive unmatched = receive_message(b, 1, SMALL);
	const adv_op send = send_message(a, 2, LARGE);

	must(adv_withdraw(b->ep, unmatched.op));
	assert_int_equal(expect_done(b, unmatched.op, -ECANCELED).flags, ADV_NO_EFFECT);
	assert_int_equal(adv_withdraw(b->ep, unmatched.op), -ENOENT);
	expect_refusal(adv_withdraw(a->ep, send), -EBUSY, "begun");
	expect_message(receive_message(b, 2, LARGE), 2, LARGE);
	expect_done(a, send, 0);
}

PAIR_TEST(a_delivered_send_needs_the_peers_library_but_no_receive)
{
	node_pause(b);
	const adv_op send = send_with(a, 1, SMALL, FLAGS(ADV_DELIVERED));
	expect_pending(a, send);
	node_resume(b);
	assert_int_equal(expect_done(a, send, 0).len, SMALL);
	expect_sequence(b, 1, 2);
}

PAIR_TEST(no_poll_gets_an_event_that_is_kept_for_a_wait)
{
	const struct receive receive = receive_from(b, b->peer, 1, SMALL, FLAGS(ADV_WAITED));
	struct adv_event done;

	expect_done(a, send_message(a, 1, SMALL), 0);
	pass_message(a, b, 0);
	expect_no_event(b, ADV_EV_DONE);
	must(adv_wait(b->ep, receive.op, &done));
	expect_pieces(receive.room, done.len, message_key(1, SMALL));
	assert_int_equal(done.len, SMALL);
}
