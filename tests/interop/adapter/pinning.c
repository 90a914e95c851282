/* An adapter takes locked memory only for its own peers, and running out harms no other. */
#include "adapter.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { OVER_THE_LIMIT = 9 * MIB };

MSG_TEST(an_adapter_pins_nothing_until_a_peer_needs_it)
{
	adapter_begin();

	struct node *server = node_open(TUNE("slots=64")), *local = node_join(server, NULL);

	assert_string_equal(node_peer_info(local).transport, "shm");
	for_each(kind, memory_kinds)
	{
		const struct region region = region_make(server, *kind, OVER_THE_LIMIT, READ_WRITE);

		expect_done(local, put_bytes(local, &region.key, 0, buffer_blank(LARGE), LARGE), 0);
	}
	expect_connected(server, local);
	assert_int_equal(pinned_bytes(), 0);

	struct node *far = node_open(ON_ADAPTER(""));
	const uint64_t one_end = pinned_bytes();

	node_connect(far, server);
	assert_string_equal(node_peer_info(server).device, node_peer_info(far).device);
	expect_connected(server, far);
	assert_true(one_end > 0 && pinned_bytes() >= 2 * one_end);
}

MSG_TEST(small_sends_to_many_stopped_local_peers_need_no_locked_memory)
{
	static const char page[4 * KIB];
	adv_peer peers[24];

	adapter_begin();

	struct node *server = node_open(NULL), *client = node_open(NULL);

	for_each(peer, peers)
	{
		node_connect(client, server);
		*peer = client->peer;
	}
	node_pause(server);
	for_each(peer, peers)
	{
		adv_op result;

		do
			result = adv_send(client->ep, *peer, 1, page, sizeof(page), NULL, NULL);
		while (result == 0);
		assert_int_equal(result, -EAGAIN);
	}
	assert_int_equal(pinned_bytes(), 0);
}

/* The slots of one endpoint take over half of the limit, so the server's cannot be pinned. */
MSG_TEST(an_adapter_that_gets_no_memory_fails_only_the_peers_that_have_no_other_way)
{
	adapter_begin();

	struct node *server = node_open(NULL), *local = node_join(server, NULL);
	struct node *far = node_open(ADV_OPTS(ep, .device = "system"));

	node_dial(far, node_address(server), NULL);

	const struct adv_event down = await_event(far, ADV_EV_PEER_DOWN);

	assert_true(down.status < 0);
	assert_non_null(strstr(adv_explain(far->ep, &down), "ulimit -l"));
	expect_connected(server, local);

	struct node *other =
		node_join(server, ADV_OPTS(ep, .device = "system,tcp", .tune = "slots=64"));

	assert_string_equal(node_peer_info(other).transport, "tcp");
	assert_non_null(strstr(node_peer_info(other).why, "ulimit -l"));
	expect_connected(server, other);
}

MSG_TEST(what_exceeds_the_limit_is_copied)
{
	adapter_begin();

	struct node *a = node_open(ON_ADAPTER("")), *b = node_join(a, ON_ADAPTER(""));
	const struct region region = region_make(a, REGISTERED, OVER_THE_LIMIT, READ_WRITE);

	pass_message(b, a, OVER_THE_LIMIT);
	expect_done(b, put_bytes(b, &region.key, 0, buffer_patterned(LARGE, 1), LARGE), 0);
	pass_message(b, a, SMALL);
	assert_pattern(region.bytes, LARGE, 1, 0);
	assert_true(node_counter(b, "transfers_bounced") >= 2);
}

/* Whether a file's pages can be pinned depends on its file system. Secret memory never can. */
MSG_TEST(mapped_files_and_secret_memory_carry_messages)
{
	adapter_begin();

	struct node *a = node_open(ON_ADAPTER("")), *b = node_join(a, ON_ADAPTER(""));
	const int files[] = { open(".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600),
			      (int)syscall(SYS_memfd_secret, 0) };
	void *plain = buffer_blank(LARGE);

	for_each(file, files)
	{
		require(*file >= 0 && ftruncate(*file, LARGE) == 0, "cannot make a file: %m");

		void *mapped = mmap(NULL, LARGE, PROT_READ | PROT_WRITE, MAP_SHARED, *file, 0);

		require(mapped != MAP_FAILED, "mmap: %m");
		pass_between(a, plain, b, mapped, LARGE);
		pass_between(b, mapped, a, plain, LARGE);
		munmap(mapped, LARGE);
		close(*file);
	}
	assert_true(node_counter(b, "transfers_bounced") >= 2);
}

MSG_TEST(a_cache_keeps_a_quarter_of_the_limit_and_gives_that_up_for_a_new_endpoint)
{
	adapter_begin();

	struct node *to = node_open(ON_ADAPTER(""));
	struct node *from = node_join(to, ON_ADAPTER("registration=cache"));
	const uint64_t idle = pinned_bytes();

	for (int i = 0; i < 12; i++)
		pass_message(from, to, LARGE);
	assert_in_range(node_counter(from, "cached_bytes"), MIB, 2 * MIB);
	assert_in_range(pinned_bytes() - idle, MIB, 2 * MIB + 128 * KIB);
	node_open(ADV_OPTS(ep, .device = "system", .tune = "slots=750"));
	assert_int_equal(node_counter(from, "cached_bytes"), 0);
	expect_connected(to, from);
}
