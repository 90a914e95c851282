/* The registration cache and the bounce buffers. */
#include "devices/device_test.h"
#include "rig/traffic.h"

#include <adverb/device.h>
#include <sys/mman.h>

enum { SIZE = 256 * KIB };

static uint8_t *map_at(void *address, int flags)
{
	void *bytes = mmap(address, SIZE, PROT_READ | PROT_WRITE,
			   flags | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);

	require(bytes != MAP_FAILED, "mmap: %m");
	return bytes;
}

/* Returns whether the sender's cache had the buffer. */
static bool send_from(struct node *from, struct node *to, uint8_t *bytes, size_t length)
{
	static uint64_t tag;
	const uint64_t hits = node_counter(from, "cache_hits");

	pattern_fill(bytes, length, message_key(++tag, length), 0);

	const adv_op send = adv_send(from->ep, from->peer, tag, bytes, length, NULL, NULL);

	expect_message(receive_next(to, length), tag, length);
	expect_done(from, send, 0);
	return node_counter(from, "cache_hits") > hits;
}

static struct node *join_with_cache(struct node *server, const char *tune)
{
	struct node *node = node_join(server, TUNE(tune));

	pass_message(node, server, SIZE);
	skip_unless(node_counter(node, "cache_misses") > 0, "the kernel allows no userfaultfd");
	return node;
}

DEVICE_TEST(the_cache_serves_a_buffer_until_its_pages_go)
{
	struct node *to = node_open(NULL), *from = join_with_cache(to, "registration=cache");
	uint8_t *bytes = map_at(NULL, MAP_PRIVATE), *elsewhere = map_at(NULL, MAP_PRIVATE);

	assert_false(send_from(from, to, bytes, SIZE));
	assert_true(send_from(from, to, bytes, SIZE));
	assert_true(send_from(from, to, bytes + 1000, SIZE / 2));
	map_at(bytes, MAP_PRIVATE);
	assert_false(send_from(from, to, bytes, SIZE));
	assert_int_equal(madvise(bytes + SIZE / 2, 1, MADV_DONTNEED), 0);
	assert_false(send_from(from, to, bytes, SIZE));
	assert_ptr_equal(mremap(elsewhere, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, bytes),
			 bytes);
	assert_false(send_from(from, to, bytes, SIZE));
	assert_true(send_from(from, to, bytes, SIZE));

	/* Its pages could go with no event. */
	map_at(bytes, MAP_SHARED);
	assert_false(send_from(from, to, bytes, SIZE));
	assert_false(send_from(from, to, bytes, SIZE));
	munmap(bytes, SIZE);
}

DEVICE_TEST(the_cache_is_bounded_and_evicts_the_oldest)
{
	struct node *to = node_open(NULL);
	struct node *from = join_with_cache(to, "registration=cache,cache=512k");
	uint8_t *buffers[3];

	for_each(bytes, buffers) {
		*bytes = map_at(NULL, MAP_PRIVATE);
		assert_false(send_from(from, to, *bytes, SIZE));
	}
	assert_int_equal(node_counter(from, "cached_bytes"), 2 * SIZE);
	assert_true(send_from(from, to, buffers[1], SIZE));
	assert_false(send_from(from, to, buffers[0], SIZE));
	assert_true(send_from(from, to, buffers[1], SIZE));
	for_each(bytes, buffers)
		munmap(*bytes, SIZE);
}

DEVICE_TEST(a_cancel_takes_the_key_out_of_the_cache)
{
	struct node *to = node_open(NULL), *from = join_with_cache(to, "registration=cache");
	uint8_t *bytes = map_at(NULL, MAP_PRIVATE);

	assert_false(send_from(from, to, bytes, SIZE));
	expect_cancel(from, adv_send(from->ep, from->peer, 0, bytes, SIZE, NULL, NULL));
	settle();
	assert_false(send_from(from, to, bytes, SIZE));
	munmap(bytes, SIZE);
}

DEVICE_TEST(a_cache_gives_way_to_another_endpoint_that_needs_the_memory)
{
	struct node *to = node_open(NULL), *from = join_with_cache(to, "registration=cache");

	assert_true(node_counter(from, "cached_bytes") >= SIZE);
	assert_int_equal(adv_device_fault("call=ibv_reg_mr,nth=1,errno=ENOMEM"), 0);
	node_open(NULL);
	assert_int_equal(node_counter(from, "cached_bytes"), 0);
	expect_connected(to, from);
}

DEVICE_TEST(any_two_ways_of_registering_work_together)
{
	static const char *const tunes[] = { "registration=each", "registration=cache",
					     "registration=bounce" };

	for_each(one, tunes) {
		struct node *a = node_open(TUNE(*one)), *b = node_join(a, TUNE(tunes[2]));

		traffic_flood(a, b, (struct traffic_plan){ 60, .largest = MIB + 1 });
		assert_true(node_counter(b, "transfers_bounced") > 0);
		nodes_close();
		buffers_free();
	}
}
