/* Puts and gets of many ranges as one operation. */
#include "rig/rig.h"

enum { PAGE = 4096, PAGES = 512 };

/* Ranges that do not overlap, in a random order: some are empty, and one in eight is long. */
static size_t scatter_ranges(struct prng *prng, struct adv_range *ranges, size_t count)
{
	size_t end = 0;

	for (size_t i = 0; i < count; i++) {
		const size_t length = prng_one_in(prng, 8) ? prng_below(prng, (size_t)9 * PAGE)
							   : prng_below(prng, 3) * 50;
		const size_t place = prng_below(prng, i + 1);

		ranges[i] = ranges[place];
		ranges[place] = (struct adv_range){ end + 1, buffer_blank(length), length };
		end += 1 + length;
	}
	return end;
}

static void put_and_get_back(struct node *user, const struct region *region,
			     struct adv_range *ranges, size_t count)
{
	uint64_t total = 0;

	for (size_t i = 0; i < count; i++) {
		pattern_fill(ranges[i].buf, ranges[i].len, count, ranges[i].offset);
		total += ranges[i].len;
	}
	const adv_op put =
		adv_put_batch(user->ep, user->peer, &region->key, ranges, count, ranges, NULL);
	const struct adv_event done = expect_done(user, put, 0);
	assert_int_equal(done.len, total);
	assert_ptr_equal(done.user, ranges);

	for (size_t i = 0; i < count; i++)
		memset(ranges[i].buf, 0, ranges[i].len);
	const adv_op get =
		adv_get_batch(user->ep, user->peer, &region->key, ranges, count, NULL, NULL);
	assert_int_equal(expect_done(user, get, 0).len, total);
	for (size_t i = 0; i < count; i++)
		assert_pattern(ranges[i].buf, ranges[i].len, count, ranges[i].offset);
}

PAIR_TEST(a_batch_moves_its_ranges_and_no_byte_between_them)
{
	static const size_t counts[] = { 0, 1, 2, 63, 64, 1500 };
	struct prng prng = prng_seeded();

	for_each(kind, memory_kinds) {
		for_each(count, counts) {
			struct adv_range *ranges = buffer_blank(*count * sizeof(*ranges));
			const size_t length = scatter_ranges(&prng, ranges, *count);
			const struct region region = region_make(b, *kind, length + 1, READ_WRITE);

			put_and_get_back(a, &region, ranges, *count);
			pass_message(a, b, 0);
			for (size_t i = 0; i < *count; i++) {
				const uint8_t *bytes = region.bytes + ranges[i].offset;

				assert_pattern(bytes, ranges[i].len, *count, ranges[i].offset);
				assert_int_equal(bytes[-1], BLANK);
				assert_int_equal(bytes[ranges[i].len], BLANK);
			}
		}
	}
}

static struct adv_range *ranges_in_reverse(void *bytes, size_t count, size_t length)
{
	struct adv_range *ranges = buffer_blank(count * sizeof(*ranges));

	for (size_t i = 0; i < count; i++)
		ranges[i] = (struct adv_range){ (count - 1 - i) * length,
						(uint8_t *)bytes + i * length, length };
	return ranges;
}

PAIR_TEST(a_batch_may_have_iov_max_ranges_and_no_more)
{
	const struct region region = region_make(b, REGISTERED, ADV_IOV_MAX + 1, READ_WRITE);
	struct adv_range *ranges =
		ranges_in_reverse(buffer_blank(ADV_IOV_MAX + 1), ADV_IOV_MAX + 1, 1);

	put_and_get_back(a, &region, ranges, ADV_IOV_MAX);
	expect_refusal(
		adv_get_batch(a->ep, a->peer, &region.key, ranges, ADV_IOV_MAX + 1, NULL, NULL),
		-EINVAL, "65536");
}

PAIR_TEST(a_batch_with_one_bad_range_is_refused_whole)
{
	const struct region region = region_make(b, REGISTERED, SMALL, READ_WRITE);
	char bytes[] = "ab";
	const struct adv_range outside[] = { { 0, bytes, 2 }, { SMALL - 1, bytes, 2 } };
	const struct adv_range nowhere[] = { { 0, bytes, 2 }, { 2, NULL, 2 } };

	expect_refusal(adv_put_batch(a->ep, a->peer, &region.key, outside, 2, NULL, NULL), -ERANGE,
		       "offset 99");
	expect_refusal(adv_put_batch(a->ep, a->peer, &region.key, nowhere, 2, NULL, NULL), -EINVAL,
		       "NULL");
	expect_refusal(adv_put_batch(a->ep, a->peer, &region.key, NULL, 2, NULL, NULL), -EINVAL,
		       "array");
	pass_message(a, b, 0);
	assert_true(buffer_is_blank(region.bytes, SMALL));
}

PAIR_TEST(a_batch_with_a_released_key_fails_once)
{
	const struct region region = region_make(b, REGISTERED, (size_t)PAGES * PAGE, READ_WRITE);
	struct adv_range *ranges =
		ranges_in_reverse(buffer_patterned((size_t)PAGES * PAGE, 1), PAGES, PAGE);

	must(adv_mem_release(region.mem));
	expect_done(a, adv_put_batch(a->ep, a->peer, &region.key, ranges, PAGES, NULL, NULL),
		    -EACCES);
	expect_done(a, adv_get_batch(a->ep, a->peer, &region.key, ranges, PAGES, NULL, NULL),
		    -EACCES);
	expect_connected(a, b);
	assert_true(buffer_is_blank(region.bytes, (size_t)PAGES * PAGE));
}

PAIR_TEST(a_cancelled_batch_leaves_its_buffers_alone_and_spares_the_next)
{
	const struct region region = region_make(b, REGISTERED, (size_t)PAGES * PAGE, READ_WRITE);
	uint8_t *bytes = buffer_blank((size_t)PAGES * PAGE), *other = buffer_blank(LARGE);
	struct adv_range *ranges = ranges_in_reverse(bytes, PAGES, PAGE);

	pattern_fill(region.bytes, (size_t)PAGES * PAGE, 1, 0);
	for (int steps = 0; steps < 8; steps++) {
		const adv_op get =
			adv_get_batch(a->ep, a->peer, &region.key, ranges, PAGES, NULL, NULL);
		const adv_op next = get_bytes(a, &region.key, 0, other, LARGE);

		poll_by_turns(a, b, steps);
		adv_cancel(a->ep, get);
		const int status = await_done(a, get).status;
		assert_true(status == 0 || status == -ECANCELED);
		memset(bytes, BLANK, (size_t)PAGES * PAGE);
		expect_done(a, next, 0);
		pass_message(b, a, LARGE);
		assert_pattern(other, LARGE, 1, 0);
		assert_true(buffer_is_blank(bytes, (size_t)PAGES * PAGE));
	}
}
