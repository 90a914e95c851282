/* What the library registers with a device, and what it does when the device refuses. */
#include "faults/spy.h"
#include "rig/rig.h"

static void put_and_get(struct node *user, const struct region *region, uint64_t key)
{
	void *copy = buffer_blank(LARGE);

	expect_done(user, put_bytes(user, &region->key, 0, buffer_patterned(LARGE, key), LARGE), 0);
	expect_done(user, get_bytes(user, &region->key, 0, copy, LARGE), 0);
	assert_pattern(copy, LARGE, key, 0);
}

MSG_TEST(by_default_no_key_outlives_its_transfer_or_has_relaxed_ordering)
{
	spy_start_on_verbs();

	struct node *a = node_open(NULL), *b = node_join(a, NULL);
	const struct region region = region_make(a, REGISTERED, LARGE, READ_WRITE);

	expect_connected(a, b);
	assert_int_equal(spy.remote_keys, 0);
	put_and_get(b, &region, 1);
	assert_int_equal(spy.remote_keys, 1);
	must(adv_mem_release(region.mem));
	assert_int_equal(spy.remote_keys, 0);
	assert_true(spy.rdma_bytes >= (uint64_t)4 * LARGE);
	assert_false(spy.all_access & IBV_ACCESS_RELAXED_ORDERING);
}

MSG_TEST(without_locked_memory_everything_goes_as_pieces)
{
	spy_start_on_verbs();

	struct node *a = node_open(NULL), *b = node_join(a, NULL);

	spy.faults.no_locked_memory = true;

	const struct region region = region_make(a, REGISTERED, LARGE, READ_WRITE);

	expect_connected(a, b);
	put_and_get(b, &region, 1);
	assert_int_equal(spy.rdma_bytes, 0);
	assert_true(node_counter(b, "transfers_bounced") >= 4);
	spy.faults.no_locked_memory = false;
	expect_connected(a, b);
	assert_true(spy.rdma_bytes > 0);
}

MSG_TEST(a_buffer_that_the_device_refuses_is_copied_at_either_end)
{
	spy_start_on_verbs();

	struct node *a = node_open(NULL), *b = node_join(a, NULL);
	void *buffers[] = { buffer_patterned(LARGE, 1), buffer_blank(LARGE) };

	for_each(refused, buffers) {
		spy.faults.unpinnable = *refused;
		memset(buffers[1], BLANK, LARGE);

		const adv_op send = adv_send(a->ep, a->peer, 1, buffers[0], LARGE, NULL, NULL);

		expect_done(b, adv_recv(b->ep, b->peer, 1, buffers[1], LARGE, NULL, NULL), 0);
		expect_done(a, send, 0);
		assert_pattern(buffers[1], LARGE, 1, 0);
		assert_true(node_counter(refused == buffers ? a : b, "transfers_bounced") > 0);
	}
}

MSG_TEST(read_only_memory_is_registered_for_reading_alone)
{
	spy_start_on_verbs();

	struct node *owner = node_open(NULL), *reader = node_join(owner, NULL);
	const struct region region = region_make(owner, REGISTERED, LARGE, ADV_REMOTE_READ);
	void *copy = buffer_blank(LARGE);

	pattern_fill(region.bytes, LARGE, 1, 0);
	spy.faults.read_only = region.bytes;
	expect_done(reader, get_bytes(reader, &region.key, 0, copy, LARGE), 0);
	assert_pattern(copy, LARGE, 1, 0);
	assert_int_equal(spy.rdma_bytes, LARGE);
}
