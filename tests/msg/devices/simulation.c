/*
 * The whole library, on any transport. A seed chooses the settings, who polls next, and when
 * sockets are cut, between calls or at any byte. On verbs it also breaks QPs, flaps the port and
 * loses packets. ADVERB_TEST_RUNS sets the number of runs.
 */
#include "faults/socket_spy.h"
#include "rig/rig.h"
#include "rig/tcp.h"
#include "rig/traffic.h"

#include <adverb/device.h>

enum {
	SPOKES = 2,
	FLOODS = 2 * SPOKES,
	STORM_STEPS = 1500,
	RUNS_SURE_TO_TRUNCATE = 50,
	USUAL_RUNS = THREAD_SANITIZER ? 2 : 6
};

struct world {
	struct prng prng;
	struct node *nodes[1 + SPOKES]; /* the first is the hub */
	struct traffic *floods[FLOODS];
};

#define ANY_OF(prng, array) ((array)[prng_below(prng, ARRAY_SIZE(array))])

static void clear_faults(void)
{
	socket_spy_reset_after(0);
	if (on_verbs())
		adv_device_fault("clear");
}

static void build(struct world *world)
{
	static const char *const ways[] = { "each", "cache", "bounce" };
	static const unsigned depths[] = { 1, 4, 256 };
	const struct traffic_plan plan = { 40, .largest = LARGE };
	const bool shares = on_verbs() && prng_one_in(&world->prng, 2);
	const bool has_threads = prng_one_in(&world->prng, 4);

	for_each(node, world->nodes) {
		char tune[160];

		snprintf(tune, sizeof(tune),
			 "backoff=1ms,depth=%u,registration=%s,sharing=%s,checksum=%s,progress=%s",
			 ANY_OF(&world->prng, depths), ANY_OF(&world->prng, ways),
			 shares ? "xrc" : "none", prng_one_in(&world->prng, 6) ? "on" : "off",
			 has_threads ? "on" : "off");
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
	struct prng *prng = &world->prng;
	const unsigned most_bits = on_tcp() ? 19 : 10; /* only tcp sends more than records */

	if (on_verbs() && !prng_one_in(prng, 4))
		assert_int_equal(adv_device_fault(ANY_OF(prng, faults)), 0);
	else if (prng_one_in(prng, on_tcp() ? 4 : 2))
		tcp_cut(world->nodes[0], (enum cut_end)prng_below(prng, 2), CUT_BY_RESET);
	else
		socket_spy_reset_after(
			prng_between(prng, 1, UINT64_C(2) << prng_below(prng, most_bits)));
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

struct tally {
	uint64_t replaced, truncated;
};

static void run(uint64_t seed, struct tally *tally)
{
	struct world world = { .prng.state = seed };

	adv_device_seed(seed);
	build(&world);
	for (int step = 0; step < STORM_STEPS; step++) {
		if (prng_one_in(&world.prng, 100))
			strike(&world);
		else if (on_verbs() && prng_one_in(&world.prng, 50))
			adv_device_fault("event=port-up");
		traffic_step(ANY_OF(&world.prng, world.floods));
		node_poll(ANY_OF(&world.prng, world.nodes));
	}
	clear_faults();
	poll_until(step_all(&world));
	tally->replaced += node_counter(world.nodes[0], on_verbs() ? "links_replaced" : "redials");
	for_each(node, world.nodes)
		tally->truncated += node_counter(*node, "frames_truncated");
	nodes_close();
	buffers_free();
}

MSG_TEST(nothing_is_lost_repeated_or_reordered_in_any_storm)
{
	const char *given = getenv("ADVERB_TEST_RUNS");
	const uint64_t runs = given ? strtoull(given, NULL, 10) : USUAL_RUNS;
	struct prng seeds = prng_seeded();
	struct tally tally = { 0 };

	at_test_end(clear_faults);
	for (uint64_t i = 0; i < runs; i++)
		run(prng_next(&seeds), &tally);
	printf("%" PRIu64 " runs replaced %" PRIu64 " links and cut %" PRIu64 " frames short\n",
	       runs, tally.replaced, tally.truncated);
	assert_true(tally.replaced > 0);
	if (on_tcp() && runs >= RUNS_SURE_TO_TRUNCATE)
		assert_true(tally.truncated > 0);
}
