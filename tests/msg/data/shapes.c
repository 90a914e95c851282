/* Every length near a threshold, and iovec arrays of every shape, under several tunes. */
#include "rig/rig.h"

static const struct tunes {
	const char *a, *b;
} tunes[] = {
	{ NULL, NULL },
	{ "eager=1k,split=2k,fragments=1", "eager=1k,split=2k,fragments=1" },
	{ "eager=64k,depth=2,fragments=32", "eager=64k,depth=2,fragments=32" },
	{ "eager=1k,depth=1,slots=1,checksum=on", "eager=64k,depth=1024,split=1G" },
	{ "eager=5000,window=16k,split=8k,fragments=3", "eager=16k,slots=3,checksum=on" },
};

static void with_each_tune(void (*check)(struct node *from, struct node *to, struct prng *prng))
{
	struct prng prng = prng_seeded();

	for_each(tune, tunes) {
		struct node *a = node_open(TUNE(tune->a)), *b = node_join(a, TUNE(tune->b));

		check(a, b, &prng);
		check(b, a, &prng);
		nodes_close();
	}
}

static void pass_lengths_around(struct node *from, struct node *to, size_t threshold)
{
	for (size_t length = threshold - 1; length <= threshold + 1; length++)
		pass_message(from, to, length);
	buffers_free();
}

static void pass_threshold_lengths(struct node *from, struct node *to, struct prng *prng)
{
	for (size_t length = 0; length <= 300; length++)
		pass_message(from, to, length);
	for (size_t power = 512; power <= MIB; power *= 2) {
		pass_lengths_around(from, to, power);
		/* Where a header and the payload together reach the power of two. */
		for (size_t header = 8; header <= 64 && power <= (size_t)64 * KIB; header += 8)
			pass_lengths_around(from, to, power - header);
		pass_message(from, to, prng_between(prng, power / 2, power));
	}
	pass_lengths_around(from, to, node_peer_info(from).small_max);
}

MSG_TEST(lengths_around_every_threshold_arrive_whole)
{
	with_each_tune(pass_threshold_lengths);
}

static void check_small_max(struct node *from, struct node *to, struct prng *prng)
{
	const size_t limit = node_peer_info(from).small_max;
	const uint64_t tag = prng_next(prng);

	assert_in_range(limit, ADV_SMALL, 64 * KIB);
	expect_done(from, adv_flush(from->ep, from->peer, NULL, NULL), 0);
	assert_int_equal(send_with(from, tag, limit, NULL), 0);

	const adv_op large = send_with(from, tag, limit + 1, NULL);

	assert_true(large > 0);
	expect_message(receive_message(to, tag, limit), tag, limit);
	expect_message(receive_message(to, tag, limit + 1), tag, limit + 1);
	expect_done(from, large, 0);
}

MSG_TEST(small_max_divides_small_sends_from_large)
{
	with_each_tune(check_small_max);
}

static void pass_pieces(struct node *from, struct node *to, struct pieces source,
			struct pieces sink)
{
	static uint64_t tag;
	const struct receive receive = {
		to, adv_recvv(to->ep, to->peer, ++tag, sink.iov, sink.count, sink.iov, NULL), sink
	};
	const uint64_t key = message_key(tag, source.length);

	pieces_fill(source, key);
	expect_done(from,
		    adv_sendv(from->ep, from->peer, tag, source.iov, source.count, NULL,
			      FLAGS(ADV_QUEUE)),
		    0);
	expect_message(receive, tag, source.length);
	expect_pieces(source, source.length, key);
}

static void put_and_get_pieces(struct node *from, struct node *to, struct pieces source,
			       struct pieces sink, uint64_t key)
{
	const size_t offset = key % 100, length = source.length;
	const struct region region =
		region_make(to, memory_kinds[key / 100 % 2], offset + length + 1, READ_WRITE);

	pieces_fill(source, key);
	expect_done(from,
		    adv_put(from->ep, from->peer, &region.key, offset, source.iov, source.count,
			    NULL, NULL),
		    0);
	expect_done(from,
		    adv_get(from->ep, from->peer, &region.key, offset, sink.iov, sink.count, NULL,
			    NULL),
		    0);
	expect_pieces(sink, length, key);
	pass_message(from, to, 0);
	assert_pattern(region.bytes + offset, length, key, 0);
	assert_true(buffer_is_blank(region.bytes, offset));
	assert_int_equal(region.bytes[offset + length], BLANK);
	must(adv_mem_release(region.mem));
}

static void move_even_pieces(struct node *from, struct node *to, struct prng *prng)
{
	static const size_t counts[][2] = { { 100, 1 }, { 1, 100 }, { 33, 32 }, { 2000, 1500 } };

	for_each(count, counts) {
		for_each(length, small_and_large) {
			const struct pieces source = pieces_even(*length, (*count)[0]);

			pass_pieces(from, to, source, pieces_even(*length, (*count)[1]));
			put_and_get_pieces(from, to, source, pieces_even(*length, (*count)[1]),
					   prng_next(prng));
		}
		buffers_free();
	}
}

MSG_TEST(many_pieces_go_into_few_and_few_into_many)
{
	with_each_tune(move_even_pieces);
}

static struct pieces any_shape(struct prng *prng, size_t length)
{
	return pieces_random(prng, length, prng_between(prng, 1, 1U << prng_below(prng, 9)));
}

static void move_random_pieces(struct node *from, struct node *to, struct prng *prng)
{
	for (int round = 0; round < 40; round++) {
		const size_t length = prng_below(prng, UINT64_C(1) << prng_between(prng, 4, 19));
		const size_t room =
			prng_one_in(prng, 2) ? length : prng_below(prng, 2 * length + 1);
		const struct pieces source = any_shape(prng, length);

		pass_pieces(from, to, source, any_shape(prng, room));
		put_and_get_pieces(from, to, source, any_shape(prng, length), prng_next(prng));
		buffers_free();
	}
}

MSG_TEST(random_shapes_arrive_whole)
{
	with_each_tune(move_random_pieces);
}

PAIR_TEST(empty_pieces_may_be_anywhere_and_point_nowhere)
{
	for_each(length, small_and_large) {
		uint8_t *source = buffer_patterned(*length, 1), *sink = buffer_blank(*length);
		const struct iovec out[] = {
			{ NULL, 0 }, { source, 7 }, { NULL, 0 }, { source + 7, *length - 7 }, { 0 }
		};
		const struct iovec in[] = { { NULL, 0 }, { NULL, 0 }, { sink, *length }, { 0 } };
		const adv_op receive = adv_recvv(b->ep, b->peer, 1, in, ARRAY_SIZE(in), NULL, NULL);

		expect_done(a, adv_sendv(a->ep, a->peer, 1, out, ARRAY_SIZE(out), NULL, NULL), 0);
		assert_int_equal(expect_done(b, receive, 0).len, *length);
		assert_pattern(sink, *length, 1, 0);
	}
}

PAIR_TEST(an_array_may_have_iov_max_pieces_and_no_more)
{
	const struct pieces too_many = pieces_even(LARGE, ADV_IOV_MAX + 1);

	pass_pieces(a, b, pieces_even(LARGE, ADV_IOV_MAX), pieces_even(LARGE, 1));
	pass_pieces(a, b, pieces_even(LARGE, 1), pieces_even(LARGE, ADV_IOV_MAX));
	expect_refusal(adv_sendv(a->ep, a->peer, 1, too_many.iov, too_many.count, NULL, NULL),
		       -EINVAL, "65536");
	expect_refusal(adv_recvv(b->ep, b->peer, 1, too_many.iov, too_many.count, NULL, NULL),
		       -EINVAL, "65536");
}

PAIR_TEST(lengths_whose_sum_wraps_are_refused)
{
	uint8_t byte = 0;
	const struct iovec wrapping[] = { { &byte, SIZE_MAX }, { &byte, 2 } };

	assert_true(adv_sendv(a->ep, a->peer, 1, wrapping, 2, NULL, NULL) < 0);
	assert_true(adv_recvv(b->ep, b->peer, 1, wrapping, 2, NULL, NULL) < 0);
	expect_connected(a, b);
}
