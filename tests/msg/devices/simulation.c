/*
 * The whole library, on one thread. A seed chooses the settings, who polls next, and when QPs
 * break, the port flaps, packets are lost and sockets are cut. ADVERB_TEST_RUNS sets how many.
 */
#include "rig/rig.h"
#include "rig/tcp.h"
#include "rig/traffic.h"

#include <adverb/device.h>

enum {
	SPOKES = 2,
	FLOODS = 2 * SPOKES,
	STORM_STEPS = 1500,
	USUAL_RUNS = THREAD_SANITIZER ? 5 : 25
};

struct world {
	struct prng prng;
	struct node *nodes[1 + SPOKES]; /* the first is the hub */
	struct traffic *floods[FLOODS];
};

#define ANY_OF(prng, array) ((array)[prng_below(prng, ARRAY_SIZE(array))])

static void clear_faults(void)
{
	adv_device_fault("clear");
}

static void build(struct world *world)
{
	static const char *const ways[] = { "each", "cache", "bounce" };
	static const unsigned depths[] = { 1, 4, 256 };
	const struct traffic_plan plan = { 40, .largest = LARGE };
	const bool shares = prng_one_in(&world->prng, 2);

	for_each(node, world->nodes) {
		char tune[128];

		snprintf(tune, sizeof(tune), "backoff=1ms,depth=%u,registration=%s,sharing=%s",
			 ANY_OF(&world->prng, depths), ANY_OF(&world->prng, ways),
			 shares ? "xrc" : "none");
		*node = node_open(TUNE(tune));
	}
	for (size_t i = 0; i < SPOKES; i++) {
		node_connect(world->nodes[1 + i], world->nodes[0]);
		world->floods[2 * i] = traffic_start(world->nodes[0], plan);
		world->floods[2 * i + 1] = traffic_start(world->nodes[1 + i], plan);
	}
}

static void strike(struct world *world)
{
	static const char *const faults[] = {
		"event=qp-fatal",
		"event=port-down",
		"clear",
		"completion=RETRY_EXC_ERR,nth=3",
		"completion=RETRY_EXC_ERR,nth=1",
		"call=ibv_post_send,nth=2",
		"loss=10%,for=2ms",
	};

	if (prng_one_in(&world->prng, 5))
		tcp_cut(world->nodes[0],
			prng_one_in(&world->prng, 2) ? CUT_AT_CLIENT : CUT_AT_SERVER, CUT_BY_RESET);
	else
		assert_int_equal(adv_device_fault(ANY_OF(&world->prng, faults)), 0);
}

static bool step_all(const struct world *world)
{
	bool finished = true;

	for_each(flood, world->floods) {
		traffic_step(*flood);
		finished &= traffic_finished(*flood);
	}
	return finished;
}

static uint64_t run(uint64_t seed)
{
	struct world world = { .prng.state = seed };

	adv_device_seed(seed);
	build(&world);
	for (int step = 0; step < STORM_STEPS; step++) {
		if (prng_one_in(&world.prng, 100))
			strike(&world);
		else if (prng_one_in(&world.prng, 50))
			adv_device_fault("event=port-up");
		traffic_step(ANY_OF(&world.prng, world.floods));
		node_poll(ANY_OF(&world.prng, world.nodes));
	}
	clear_faults();
	poll_until(step_all(&world));

	const uint64_t replaced = node_counter(world.nodes[0], "links_replaced");

	nodes_close();
	buffers_free();
	return replaced;
}

MSG_TEST(nothing_is_lost_repeated_or_reordered_in_any_storm)
{
	const char *given = getenv("ADVERB_TEST_RUNS");
	const uint64_t runs = given ? strtoull(given, NULL, 10) : USUAL_RUNS;
	struct prng seeds = prng_seeded();
	uint64_t replaced = 0;

	at_test_end(clear_faults);
	for (uint64_t i = 0; i < runs; i++)
		replaced += run(prng_next(&seeds));
	printf("%" PRIu64 " links were replaced in %" PRIu64 " runs\n", replaced, runs);
	assert_true(replaced >= runs);
}
