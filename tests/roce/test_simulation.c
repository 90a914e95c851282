/*
 * Usage: test_simulation [FIRST_SEED [COUNT]]
 * Each seed makes hosts, connections, work and weather of its own.
 */
#include "roce/rig/stream.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define TIME_LIMIT (120 * SECOND)
#define LONGEST_OUTAGE (150 * MILLISECOND)

enum { USUAL_SEEDS = THREAD_SANITIZER ? 10 : 300, CONNECTIONS_MAX = 4, MANY_SEEDS = 100 };

static uint64_t seed, seeds_left = USUAL_SEEDS;
static struct roce_counters totals;
static uint64_t refusals, wraps;

static uint32_t between(uint32_t low, uint32_t high)
{
	return (uint32_t)prng_between(&network.prng, low, high);
}

static unsigned perhaps_up_to(uint32_t most)
{
	return between(0, 2) ? between(0, most) >> between(0, 3) : 0;
}

static struct network_options choose_network(void)
{
	struct network_options options = { .hosts = between(2, 3) };
	struct weather *weather = &options.weather;

	options.window_limit = 32 * KIB << between(0, 5);
	options.ipv6 = between(0, 1);
	options.segments = between(0, 3);
	weather->loss = perhaps_up_to(150);
	weather->repeats = perhaps_up_to(200);
	weather->damage = perhaps_up_to(20);
	weather->detours = perhaps_up_to(300);
	weather->stalls = perhaps_up_to(4);
	weather->latency = MICROSECOND << between(0, 12);
	weather->longest_detour = MICROSECOND << between(2, 15);
	weather->longest_stall = MICROSECOND << between(6, 15);
	weather->cuts_bursts = between(0, 1);
	weather->bytes_per_microsecond = 125U << between(0, 5);
	weather->queue_size = 128 * KIB << between(0, 4);
	weather->marking_queue = perhaps_up_to(weather->queue_size);
	return options;
}

static uint32_t choose_psn(void)
{
	return between(0, 1) ? QPN_MASK - between(0, 300) : between(0, QPN_MASK);
}

static void connect_pair(struct stream streams[2], uint32_t hosts)
{
	const uint32_t first = between(0, hosts - 1);
	const uint32_t second = (first + between(1, hosts - 1)) % hosts;
	struct qp_options options = { .transport = between(0, 4) ? IBV_QPT_RC : IBV_QPT_XRC_SEND };
	struct qp *qps[2];

	options.mtu = mtu_bytes(between(IBV_MTU_256, IBV_MTU_4096));
	options.read_depth = (uint8_t)(1 << between(0, 4));
	options.psn = choose_psn();
	options.expected_psn = choose_psn();
	/* As after a long life: the core's own counts are about to wrap too. */
	if (between(0, 3) == 0)
		options.psn |= ~(uint32_t)QPN_MASK;
	network_connect(first, second, options, qps);
	streams_start(streams, qps);
}

static void darken(struct timer *timer)
{
	(void)timer;
	network.dark_until = network.now + between(0, LONGEST_OUTAGE);
}

static void add_to_totals(const struct shard *host)
{
#define ADD(name) totals.name += host->core.counters.name;
	ROCE_COUNTERS(ADD)
#undef ADD
	for (uint32_t i = 0; i < host->qp_count; i++) {
		const struct qp *qp = &host->qps[i];

		refusals += qp->refusals;
		wraps += qp->sq.roce->sending.newest >> PSN_BITS == 1;
	}
}

static void run_world(void)
{
	static struct stream streams[CONNECTIONS_MAX][2];
	struct timer outage = { 0 };

	network.prng = (struct prng){ prng_scramble(seed) };

	const struct network_options options = choose_network();
	const uint32_t connections = between(1, CONNECTIONS_MAX);

	network_open(options);
	streams_reset();
	for (uint32_t i = 0; i < connections; i++)
		connect_pair(streams[i], options.hosts);
	if (between(0, 7) == 0)
		timer_start(&network.timers, &outage, network.now + between(0, 5 * MILLISECOND),
			    darken);
	while (network_step())
		require(network.now < TIME_LIMIT, "the network does not fall silent");
	for (uint32_t i = 0; i < 2 * connections; i++)
		stream_check_end(&streams[i / 2][i % 2]);
	for (uint32_t i = 0; i < options.hosts; i++)
		add_to_totals(network_host(i));
	network_close();
}

TEST(all_wqe_is_carried_out_once_and_completes_in_order)
{
	const uint64_t count = seeds_left;

	for (; seeds_left > 0; seed++, seeds_left--)
		run_world();
	printf("%" PRIu64 " seeds: %" PRIu64 " packets, %" PRIu64 " resent, %" PRIu64
	       " duplicates, %" PRIu64 " RNR NAKs, %" PRIu64 " PSN wraps\n",
	       count, totals.packets_sent, totals.retransmits, totals.duplicates, refusals, wraps);
	if (count >= MANY_SEEDS)
		assert_true(totals.retransmits && totals.duplicates && totals.dropped_bad_icrc &&
			    totals.dropped_out_of_sequence && totals.packets_held &&
			    totals.congestion_notifications && refusals && wraps);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(all_wqe_is_carried_out_once_and_completes_in_order),
	};

	seed = argc > 1 ? strtoull(argv[1], NULL, 0) : prng_seeded().state;
	if (argc > 1)
		seeds_left = argc > 2 ? strtoull(argv[2], NULL, 0) : 1;

	const int failures = run_test_program(1, argv, tests);

	if (failures)
		fprintf(stderr, "To replay the failure: %s %" PRIu64 "\n", argv[0], seed);
	return failures;
}
