/* Bytes go by the best path that the transport, the link, ADVERB_COPY and the kernel leave. */
#include "rig/rig.h"

static bool is_allowed(const char *path)
{
	const char *allowed = getenv("ADVERB_COPY");

	return !on_udp() && (!allowed || strstr(allowed, path));
}

static bool has_process_vm(void)
{
	char from = 0, to;

	return on_verbs() && is_allowed("process_vm") &&
	       process_vm_readv(getpid(), IOV(&to, 1), 1, IOV(&from, 1), 1, 0) == 1;
}

/* Through libibverbs the library uses nothing but standard verbs. */
static bool has_mapped(void)
{
	return is_allowed("mapped") && strcmp(run_device(), "system") != 0;
}

static uint64_t bytes_of_both(struct node *a, struct node *b, const char *counter)
{
	return node_counter(a, counter) + node_counter(b, counter);
}

static void expect_no_forbidden_path(struct node *a, struct node *b)
{
	if (on_verbs())
		assert_int_equal(bytes_of_both(a, b, on_udp() ? "bytes_ring" : "bytes_udp"), 0);
	if (!has_process_vm())
		assert_int_equal(bytes_of_both(a, b, "bytes_process_vm"), 0);
	if (!has_mapped())
		assert_int_equal(bytes_of_both(a, b, "bytes_mapped"), 0);
}

static bool move_and_count(struct node *a, struct node *b, const struct region *region,
			   const char *counter)
{
	static uint8_t bytes[LARGE];
	const uint64_t before = bytes_of_both(a, b, counter);

	expect_done(a, put_bytes(a, &region->key, 0, bytes, LARGE), 0);
	expect_done(a, get_bytes(a, &region->key, 0, bytes, LARGE), 0);
	return bytes_of_both(a, b, counter) - before >= (size_t)2 * LARGE;
}

static const char *counter_for_plain_memory(void)
{
	if (on_udp())
		return "bytes_udp";
	return has_process_vm() ? "bytes_process_vm" : "bytes_ring";
}

static void skip_without_copy_paths(struct node *node)
{
	const char *tune = getenv("ADVERB_TUNE");

	skip_unless(!tune || !strstr(tune, "bounce"), "registration=bounce uses no RDMA");
	skip_unless(on_shm() || strstr(node_peer_info(node).device, "adverb"),
		    "only shared memory and the software device have several paths");
}

PAIR_TEST(plain_memory_takes_the_best_path_allowed)
{
	const struct region region = region_make(b, REGISTERED, LARGE, READ_WRITE);
	const char *counter = counter_for_plain_memory();

	skip_without_copy_paths(a);
	/* The first transfers may go before the device has tried the faster path. */
	poll_until(move_and_count(a, b, &region, counter));

	const uint64_t before = bytes_of_both(a, b, counter);

	pass_message(b, a, LARGE);
	assert_true(bytes_of_both(a, b, counter) - before >= LARGE / 4);
	expect_no_forbidden_path(a, b);
}

PAIR_TEST(allocated_memory_takes_the_best_path_allowed)
{
	const struct region region = region_make(b, ALLOCATED, LARGE, READ_WRITE);
	const char *counter = has_mapped() ? "bytes_mapped" : counter_for_plain_memory();

	skip_without_copy_paths(a);
	poll_until(move_and_count(a, b, &region, counter));
	expect_connected(a, b);
	expect_no_forbidden_path(a, b);
}
