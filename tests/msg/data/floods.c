/* Both ends send, put and get at once, with as little credit as can be. */
#include "rig/rig.h"
#include "rig/traffic.h"

#define TIGHTEST "depth=1,slots=1,eager=1k,fragments=1"

/* Fewer where slots are scarce: each packet that finds none waits out the RNR timer. */
enum { MANY = THREAD_SANITIZER ? 400 : 2000, FEW = 100 };

static void flood(const struct adv_ep_opts *first, const struct adv_ep_opts *second,
		  uint64_t messages)
{
	struct node *a = node_open(first), *b = node_join(a, second);

	traffic_flood(a, b,
		      (struct traffic_plan){ .messages = messages, .largest = (size_t)200 * KIB });
	assert_int_equal(node_counter(a, "links_replaced") + node_counter(b, "links_replaced"), 0);
	assert_int_equal(node_counter(a, "held_bytes") + node_counter(b, "held_bytes"), 0);
	nodes_close();
	buffers_free();
}

MSG_TEST(a_flood_passes_with_the_defaults)
{
	flood(NULL, NULL, MANY);
}

MSG_TEST(a_flood_passes_with_one_credit_and_one_slot)
{
	flood(TUNE(TIGHTEST), TUNE(TIGHTEST), FEW);
	flood(TUNE(TIGHTEST), NULL, FEW);
	flood(TUNE("depth=1"), TUNE("depth=1"), MANY);
}

MSG_TEST(a_flood_passes_with_no_room_to_hold_messages)
{
	const struct adv_ep_opts *opts = ADV_OPTS(ep, .max_held = 1, .tune = "depth=2");

	flood(opts, opts, MANY);
}

static const char *random_tune(struct prng *prng)
{
	char *tune = buffer_blank(128);
	const uint64_t eager = prng_between(prng, KIB, (uint64_t)64 * KIB);
	const unsigned depth = 1U << prng_below(prng, 11), slots = 1U << prng_below(prng, 7);
	const unsigned split = KIB << prng_below(prng, 9);

	snprintf(tune, 128, "eager=%" PRIu64 ",depth=%u,slots=%u,split=%u,checksum=%s", eager,
		 depth, slots, split, prng_one_in(prng, 2) ? "on" : "off");
	return tune;
}

MSG_TEST(a_flood_passes_between_any_two_tunes)
{
	struct prng prng = prng_seeded();

	for (int round = 0; round < 4; round++) {
		const char *first = random_tune(&prng), *second = random_tune(&prng);

		printf("%s against %s\n", first, second);
		flood(TUNE(first), TUNE(second), FEW);
	}
}

MSG_TEST(both_ends_may_flood_before_either_receives)
{
	enum { COUNT = FEW };
	struct node *a = node_open(TUNE(TIGHTEST)), *b = node_join(a, TUNE(TIGHTEST));
	struct node *const ends[] = { a, b };
	adv_op sends[2][COUNT];

	for (size_t end = 0; end < 2; end++) {
		for (uint64_t tag = 0; tag < COUNT; tag++)
			sends[end][tag] = send_message(ends[end], tag, SMALL);
	}
	for (size_t end = 0; end < 2; end++) {
		for_each(send, sends[end])
			expect_done(ends[end], *send, 0);
	}
	expect_sequence(a, 0, COUNT);
	expect_sequence(b, 0, COUNT);
}

MSG_TEST(many_peers_share_one_receive_slot)
{
	enum { CLIENTS = 8, EACH = 20 };
	struct node *server = node_open(TUNE("slots=1")), *clients[CLIENTS];
	adv_peer peers[CLIENTS];
	adv_op sends[CLIENTS][EACH];

	for (size_t i = 0; i < CLIENTS; i++) {
		clients[i] = node_join(server, NULL);
		peers[i] = server->peer;
	}
	for (size_t i = 0; i < CLIENTS; i++) {
		for (uint64_t n = 0; n < EACH; n++)
			sends[i][n] = send_message(clients[i], i * EACH + n, SMALL);
	}
	for (size_t i = 0; i < CLIENTS; i++) {
		server->peer = peers[i];
		expect_sequence(server, i * EACH, (i + 1) * EACH);
		for_each(send, sends[i])
			expect_done(clients[i], *send, 0);
	}
}
