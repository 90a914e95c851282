/* Which receive a message goes to, and what both ends are told. */
#include "rig/rig.h"

#include <sys/mman.h>

static const size_t lengths[] = { 0, 1, 8, ADV_SMALL, LARGE };

static void pass_in_both_orders(struct node *a, struct node *b, size_t length, size_t room)
{
	const struct receive early = receive_message(b, 1, room);

	expect_done(a, send_message(a, 1, length), 0);
	assert_int_equal(expect_message(early, 1, length).peer, b->peer);

	const adv_op send = send_message(a, 2, length);

	pass_message(a, b, 0);
	assert_int_equal(expect_message(receive_message(b, 2, room), 2, length).peer, b->peer);
	expect_done(a, send, 0);
}

PAIR_TEST(a_message_meets_its_receive_in_either_order)
{
	for_each(length, lengths)
		pass_in_both_orders(a, b, *length, *length);
}

PAIR_TEST(a_short_message_leaves_the_rest_of_the_buffer_alone)
{
	for_each(length, lengths) {
		pass_in_both_orders(a, b, *length, *length + 1);
		pass_in_both_orders(a, b, *length, (size_t)2 * LARGE);
	}
}

PAIR_TEST(a_long_message_fills_the_buffer_and_is_consumed)
{
	for_each(length, small_and_large) {
		const size_t rooms[] = { 0, 1, *length / 2, *length - 1 };

		for_each(room, rooms)
			pass_in_both_orders(a, b, *length, *room);
	}
	expect_pending(b, receive_next(b, LARGE).op);
	assert_int_equal(node_counter(b, "held_bytes"), 0);
}

PAIR_TEST(an_empty_message_needs_no_buffer)
{
	assert_int_equal(adv_send(a->ep, a->peer, 1, NULL, 0, NULL, NULL), 0);
	assert_int_equal(adv_sendv(a->ep, a->peer, 2, NULL, 0, NULL, NULL), 0);
	assert_int_equal(expect_done(b, adv_recvv(b->ep, b->peer, 1, NULL, 0, NULL, NULL), 0).tag,
			 1);
	assert_int_equal(expect_done(b, adv_recv(b->ep, b->peer, 2, NULL, 0, NULL, NULL), 0).tag,
			 2);
}

PAIR_TEST(every_bit_of_the_tag_counts)
{
	struct receive receives[64];

	for (unsigned bit = 0; bit < 64; bit++)
		receives[bit] = receive_message(b, UINT64_C(1) << bit, SMALL);
	for (unsigned bit = 64; bit-- > 0;)
		expect_done(a, send_message(a, UINT64_C(1) << bit, SMALL), 0);
	for (unsigned bit = 0; bit < 64; bit++)
		expect_message(receives[bit], UINT64_C(1) << bit, SMALL);
}

PAIR_TEST(a_tag_of_all_ones_is_no_wildcard)
{
	const struct receive receive = receive_message(b, ADV_ANY_TAG, SMALL);

	expect_done(a, send_message(a, 5, SMALL), 0);
	expect_done(a, send_message(a, ADV_ANY_TAG, SMALL), 0);
	expect_message(receive, ADV_ANY_TAG, SMALL);
}

PAIR_TEST(ignored_bits_need_not_match_and_the_event_has_them)
{
	const struct adv_op_opts *low_byte = ADV_OPTS(op, .ignore = 0xff);
	const struct receive early = receive_from(b, b->peer, 0x1277, SMALL, low_byte);

	expect_done(a, send_message(a, 0x1377, SMALL), 0);
	expect_done(a, send_message(a, 0x1234, SMALL), 0);
	expect_message(early, 0x1234, SMALL);
	expect_message(receive_from(b, b->peer, 0x13ab, SMALL, low_byte), 0x1377, SMALL);
}

PAIR_TEST(the_oldest_receive_wins_however_wide_it_is)
{
	const struct adv_op_opts *any_tag = ADV_OPTS(op, .ignore = ADV_ANY_TAG);
	struct receive receives[8];

	for (size_t i = 0; i < ARRAY_SIZE(receives); i++) {
		receives[i] = receive_from(b, i % 2 ? ADV_ANY_PEER : b->peer, 7, SMALL,
					   i % 3 == 1 ? any_tag : NULL);
	}
	for (size_t i = 0; i < ARRAY_SIZE(receives); i++) {
		expect_done(a, send_message(a, 7, i), 0);
		expect_message(receives[i], 7, i);
	}
}

PAIR_TEST(a_receive_takes_only_its_own_peer)
{
	const adv_peer from_b = a->peer;
	struct node *c = node_join(a, NULL);
	const struct receive only_b = receive_from(a, from_b, 1, SMALL, NULL);
	const struct receive anyone = receive_from(a, ADV_ANY_PEER, 1, SMALL, NULL);

	expect_done(c, send_message(c, 1, 10), 0);
	assert_int_equal(expect_message(anyone, 1, 10).peer, a->peer);
	expect_done(c, send_message(c, 1, 11), 0);
	expect_pending(a, only_b.op);
	expect_done(b, send_message(b, 1, 12), 0);
	assert_int_equal(expect_message(only_b, 1, 12).peer, from_b);
	expect_message(receive_from(a, ADV_ANY_PEER, 1, SMALL, NULL), 1, 11);
}

PAIR_TEST(a_large_message_matches_before_a_later_small_one)
{
	const adv_op large = send_message(a, 1, LARGE);

	expect_done(a, send_message(a, 1, SMALL), 0);

	const struct receive first = receive_message(b, 1, LARGE);

	expect_message(receive_message(b, 1, LARGE), 1, SMALL);
	expect_message(first, 1, LARGE);
	expect_done(a, large, 0);
}

PAIR_TEST(a_small_send_is_copied_and_raises_no_event)
{
	uint8_t *bytes = buffer_patterned(ADV_SMALL, message_key(1, ADV_SMALL));

	assert_int_equal(adv_send(a->ep, a->peer, 1, bytes, ADV_SMALL, bytes, NULL), 0);
	memset(bytes, 0, ADV_SMALL);
	expect_message(receive_message(b, 1, ADV_SMALL), 1, ADV_SMALL);
	expect_no_event(a, ADV_EV_DONE);
}

PAIR_TEST(a_large_send_reports_its_user_peer_and_length)
{
	void *bytes = buffer_patterned(LARGE, message_key(9, LARGE));
	const adv_op send = adv_send(a->ep, a->peer, 9, bytes, LARGE, bytes, NULL);

	assert_true(send > 0);
	expect_message(receive_message(b, 9, LARGE), 9, LARGE);

	const struct adv_event event = expect_done(a, send, 0);

	assert_ptr_equal(event.user, bytes);
	assert_int_equal(event.peer, a->peer);
	assert_int_equal(event.len, LARGE);
}

PAIR_TEST(options_and_iovec_arrays_are_copied_by_the_call)
{
	const struct pieces source = pieces_even(LARGE, 5), sink = pieces_even(LARGE, 5);
	struct adv_op_opts opts = { .size = sizeof(opts), .ignore = ADV_ANY_TAG };
	struct iovec iov[5];

	pieces_fill(source, 1);
	memcpy(iov, sink.iov, sizeof(iov));

	const adv_op receive = adv_recvv(b->ep, b->peer, 0, iov, 5, NULL, &opts);

	memcpy(iov, source.iov, sizeof(iov));
	opts.ignore = 0;

	const adv_op send = adv_sendv(a->ep, a->peer, 1, iov, 5, NULL, &opts);

	memset(iov, 0xff, sizeof(iov));
	opts.deadline = 1;
	expect_done(b, receive, 0);
	expect_done(a, send, 0);
	expect_pieces(sink, LARGE, 1);
}

/* A registration that outlived its mapping would send the old pages. */
PAIR_TEST(a_send_sees_read_only_memory_that_was_mapped_again)
{
	void *bytes = NULL;

	for (uint64_t tag = 0; tag < 4; tag++) {
		bytes = mmap(bytes, LARGE, PROT_READ | PROT_WRITE,
			     MAP_ANONYMOUS | MAP_PRIVATE | (bytes ? MAP_FIXED : 0), -1, 0);
		assert_ptr_not_equal(bytes, MAP_FAILED);
		pattern_fill(bytes, LARGE, message_key(tag, LARGE), 0);
		assert_int_equal(mprotect(bytes, LARGE, PROT_READ), 0);

		const adv_op send = adv_send(a->ep, a->peer, tag, bytes, LARGE, NULL, NULL);

		expect_message(receive_message(b, tag, LARGE), tag, LARGE);
		expect_done(a, send, 0);
	}
	munmap(bytes, LARGE);
}

PAIR_TEST(counters_count_messages)
{
	pass_message(a, b, SMALL);
	pass_message(a, b, SMALL);
	pass_message(a, b, LARGE);
	assert_int_equal(node_counter(a, "messages_sent"), 3);
	assert_int_equal(node_counter(a, "rendezvous_sent"), 1);
	assert_int_equal(node_counter(a, "messages_received"), 0);
	assert_int_equal(node_counter(b, "messages_received"), 3);
	assert_int_equal(node_counter(b, "messages_sent"), 0);
}
