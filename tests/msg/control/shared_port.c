/* Several endpoints of one process on one port, and memory that they share. */
#include "rig/rig.h"
#include "rig/tcp.h"

#define SHARING ADV_OPTS(ep, .flags = ADV_EP_SHARE_PORT)

enum { SERVERS = 3, PART = 512 * KIB };

static void open_servers(struct node *servers[SERVERS])
{
	servers[0] = node_open(SHARING);
	for (size_t i = 1; i < SERVERS; i++)
		servers[i] = node_listen(node_address(servers[0]), SHARING);
}

/* Returns the server that has taken the client. */
static struct node *dial_any(struct node *client, struct node **servers, size_t count)
{
	struct adv_event up;

	node_dial(client, node_address(servers[0]), NULL);
	expect_up(client);
	for (size_t i = 0;; i++) {
		struct node *server = servers[i % count];

		require(i < 100 * count, "no server has the client");
		if (node_claim(server, EVENT(.type = ADV_EV_PEER_UP), &up)) {
			server->peer = up.peer;
			return server;
		}
		settle();
	}
}

MSG_TEST(endpoints_that_share_a_port_take_callers_in_turn)
{
	struct node *servers[SERVERS], *client = node_open(NULL);

	open_servers(servers);
	for (size_t i = 0; i < (size_t)2 * SERVERS; i++)
		expect_connected(dial_any(client, servers, SERVERS), client);
	for_each(server, servers)
		assert_int_equal(node_counter(*server, "peers"), 2);
}

MSG_TEST(a_port_is_shared_only_by_those_who_ask)
{
	struct node *sharing = node_open(SHARING), *plain = node_open(NULL);
	struct adv_ep *ep;

	assert_int_equal(adv_open(node_address(sharing), NULL, &ep), -EADDRINUSE);
	assert_int_equal(adv_open(node_address(plain), SHARING, &ep), -EADDRINUSE);
	expect_refusal(adv_open(NULL, SHARING, &ep), -EINVAL, "address");
}

MSG_TEST(a_shared_port_outlives_the_endpoint_that_opened_it)
{
	struct node *servers[SERVERS], *client = node_open(NULL);

	open_servers(servers);
	node_close(servers[0], 0);
	for (size_t i = 0; i < SERVERS; i++)
		expect_connected(dial_any(client, servers + 1, SERVERS - 1), client);
}

MSG_TEST(a_blob_and_a_redial_reach_their_own_endpoint_of_a_shared_port)
{
	struct node *servers[SERVERS], *client = node_open(NULL);
	uint8_t blob[ADV_ADDR_MAX];

	open_servers(servers);
	for (size_t i = SERVERS; i-- > 0;) {
		struct node *server = servers[i];
		const size_t length =
			(size_t)must(adv_address_blob(server->ep, blob, sizeof(blob)));

		must(adv_connect_blob(client->ep, blob, length, NULL, &client->peer));
		expect_up(client);
		server->peer = await_event(server, ADV_EV_PEER_UP).peer;
		assert_true(tcp_cut(server, CUT_AT_CLIENT, CUT_BY_RESET) > 0);
		expect_up(client);
		expect_up(server);
		expect_connected(server, client);
		must(adv_disconnect(client->ep, client->peer, ADV_FOREVER));
		expect_down(client, 0);
		expect_down(server, 0);
	}
}

PAIR_TEST(allocated_memory_serves_another_endpoint_by_the_same_path_and_outlives_the_first)
{
	struct node *first = node_open(NULL);
	const struct region region = region_make(first, ALLOCATED, (size_t)2 * PART, READ_WRITE);
	const void *bytes = buffer_patterned(LARGE, 1);
	struct adv_mem *part;
	struct adv_key key;

	must(adv_mem_register(b->ep, region.bytes + PART, PART, READ_WRITE, &part));
	must(adv_mem_key(part, &key));
	node_close(first, 0);
	expect_done(a, put_bytes(a, &key, 0, bytes, LARGE), 0);
	pass_message(a, b, 0);
	assert_pattern(region.bytes + PART, LARGE, 1, 0);
	assert_true(buffer_is_blank(region.bytes, PART));
	if (on_shm() && !getenv("ADVERB_COPY"))
		poll_until((expect_done(a, put_bytes(a, &key, 0, bytes, LARGE), 0),
			    node_counter(a, "bytes_mapped") > 0));
	must(adv_mem_release(part));
	expect_done(a, put_bytes(a, &key, 0, bytes, LARGE), -EACCES);
}
