/* Many peers, many operations, and the memory that they take. */
#include "rig/rig.h"
#include "support/census.h"

#include <malloc.h>

enum { PEERS = 100, BURST = 20, MANY = 60000 };

static void connect_many(struct node *client, struct node *server, adv_peer peers[PEERS])
{
	for (size_t i = 0; i < PEERS; i++) {
		node_connect(client, server);
		peers[i] = client->peer;
	}
}

MSG_TEST(bursts_to_a_hundred_peers_arrive_while_the_sender_computes)
{
	struct node *server = node_open(NULL), *client = node_open(NULL);
	adv_peer peers[PEERS];

	connect_many(client, server, peers);
	node_compute(client);
	for_each(peer, peers)
		for (int i = 0; i < BURST; i++)
			assert_int_equal(adv_send(client->ep, *peer, 1, "x", 1, NULL, NULL), 0);
	poll_until(node_counter(server, "messages_received") == (uint64_t)PEERS * BURST);
}

MSG_TEST(a_connection_takes_few_descriptors)
{
	struct node *server = node_open(NULL), *client = node_join(server, NULL);
	const unsigned before = census_take().descriptors, each_end = on_shm() ? 2 : 1;
	adv_peer peers[PEERS];

	connect_many(client, server, peers);
	poll_until(census_take().descriptors <= before + 2 * each_end * PEERS);
}

static size_t heap_in_use(void)
{
	const struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

MSG_TEST(held_messages_keep_near_max_held_and_their_memory_goes_back)
{
	enum { MAX_HELD = 8 * MIB };
	skip_unless(!ANY_SANITIZER, "a sanitizer has its own heap");
	struct node *server = node_open(ADV_OPTS(ep, .max_held = MAX_HELD));
	struct node *client = node_join(server, NULL);
	static const uint8_t bytes[129];

	expect_connected(server, client);
	const size_t before = heap_in_use();
	do {
		while (adv_send(client->ep, client->peer, 1, bytes, sizeof(bytes), NULL, NULL) == 0)
			continue;
		expect_done(client, adv_flush(client->ep, client->peer, NULL, NULL), 0);
		require(heap_in_use() < before + MAX_HELD * 3 / 2 + MIB,
			"the heap has grown too far");
	} while (adv_send(client->ep, client->peer, 1, NULL, 0, NULL, NULL) == 0);
	assert_true(node_counter(server, "held_bytes") > MAX_HELD);

	must(adv_disconnect(server->ep, server->peer, 0));
	poll_until(heap_in_use() < before + MIB);
}

/* The rig's own search for an event is linear, so these count events instead. */
static void expect_many_done(struct node *node, int status)
{
	for (size_t done = 0; done < MANY; node->event_count = 0) {
		poll_until(node->event_count > 0);
		for (size_t i = 0; i < node->event_count; i++, done++)
			assert_int_equal(node->events[i].status, status);
	}
}

/* Work that grew with the square of these numbers would outlast any patience. */
MSG_TEST(many_receives_are_cancelled_newest_first)
{
	struct node *a = node_open(NULL);
	static adv_op ops[MANY];

	for (uint64_t i = 0; i < MANY; i++)
		ops[i] = must(adv_recv(a->ep, ADV_ANY_PEER, i, NULL, 0, NULL,
				       ADV_OPTS(op, .deadline = adv_now() + 1000 * ADV_SEC)));
	for (size_t i = MANY; i-- > 0;)
		must(adv_cancel(a->ep, ops[i]));
	expect_many_done(a, -ECANCELED);
}

PAIR_TEST(many_masked_receives_are_matched_newest_first)
{
	for (uint64_t i = 0; i < MANY; i++)
		must(adv_recv(a->ep, ADV_ANY_PEER, i << 8, NULL, 0, NULL,
			      ADV_OPTS(op, .ignore = 0xff)));
	for (uint64_t i = MANY; i-- > 0;)
		while (adv_send(b->ep, b->peer, i << 8 | 1, NULL, 0, NULL, NULL) == -EAGAIN)
			await_event(b, ADV_EV_READY);
	expect_many_done(a, 0);
}
