#include "cli/bench/alltoall.h"

#include "cli/bench/job.h"
#include "cli/bench/pattern.h"
#include "cli/command.h"
#include "cli/quantity.h"
#include "cli/session.h"
#include "util/bytes.h"
#include "util/number.h"
#include "util/resident.h"

#include <adverb.h>
#include <inttypes.h>
#include <stdlib.h>

#define TAG_FIGURES UINT64_MAX
#define TAG_END (UINT64_MAX - 1)

enum figure {
	CONNECT_NS,
	EXCHANGE_NS,
	QUEUE_PAIRS,
	RESIDENT_BYTES,
	OVER_SHM,
	OVER_TCP,
	OVER_VERBS,
	FIGURES
};

struct other {
	adv_peer peer;
	uint8_t *out, *in;
	adv_op send, receive;
};

struct rank {
	struct job job;
	struct adv_ep *ep;
	struct other *others; /* by rank */
	uint64_t size;
};

static int64_t must(const struct rank *rank, int64_t result)
{
	if (result < 0)
		die(EXIT_FAILURE, "rank %u: %s", rank->job.rank, adv_last_error());
	return result;
}

static void *allocate(uint64_t count, uint64_t size)
{
	void *memory = calloc(count, max_u64(size, 1));

	if (!memory)
		die(EXIT_FAILURE, "no memory for messages of %" PRIu64 " bytes", size);
	return memory;
}

/* The other ranks, from the next one round, so that not all start with the same. */
static uint32_t nth_other(const struct rank *rank, uint32_t n)
{
	return (rank->job.rank + n) % rank->job.size;
}

static void open_and_publish(struct rank *rank, const char *listen)
{
	const uint32_t room = max_u32(rank->job.size, 4096);
	char blob[ADV_ADDR_MAX];

	if (!listen)
		listen = rank->job.is_on_one_host ? "127.0.0.1:0" : "0.0.0.0:0";
	rank->ep = endpoint_open(listen, ADV_OPTS(ep, .max_peers = room, .max_ops = 4 * room));
	job_publish(blob, (size_t)must(rank, adv_address_blob(rank->ep, blob, sizeof(blob))));
}

static void connect_all(struct rank *rank)
{
	rank->others = allocate(rank->job.size, sizeof(*rank->others));
	for (uint32_t n = 1; n < rank->job.size; n++) {
		struct other *other = &rank->others[nth_other(rank, n)];
		size_t length;
		const void *blob = job_fetch(nth_other(rank, n), &length);

		must(rank, adv_connect_blob(rank->ep, blob, length, NULL, &other->peer));
		other->out = allocate(1, rank->size);
		other->in = allocate(1, rank->size);
	}
}

static uint64_t seed_of(const struct rank *rank, uint64_t round, uint32_t from, uint32_t to)
{
	return (round * rank->job.size + from) * rank->job.size + to;
}

static void exchange(const struct rank *rank, uint64_t round)
{
	const uint32_t self = rank->job.rank;
	struct adv_event event;

	for (uint32_t n = 1; n < rank->job.size; n++) {
		struct other *other = &rank->others[nth_other(rank, n)];

		pattern_fill(other->out, rank->size,
			     seed_of(rank, round, self, nth_other(rank, n)));
		other->receive = must(rank, adv_recv(rank->ep, other->peer, round, other->in,
						     rank->size, NULL, NULL));
		other->send =
			must(rank, adv_send(rank->ep, other->peer, round, other->out, rank->size,
					    NULL, ADV_OPTS(op, .flags = ADV_QUEUE)));
	}
	for (uint32_t n = 1; n < rank->job.size; n++) {
		const uint32_t from = nth_other(rank, n);
		const struct other *other = &rank->others[from];

		must(rank, adv_wait(rank->ep, other->send, NULL));
		must(rank, adv_wait(rank->ep, other->receive, &event));
		if (event.len != rank->size ||
		    pattern_match(other->in, rank->size, seed_of(rank, round, from, self)) !=
			    rank->size)
			die(EXIT_FAILURE,
			    "rank %u: the message of round %" PRIu64 " from rank %u is wrong", self,
			    round, from);
	}
}

static uint64_t queue_pairs(const struct rank *rank)
{
	const char *name = "";
	uint64_t value = 0;

	for (unsigned i = 0; strcmp(name, "queue_pairs") != 0; i++)
		must(rank, adv_counter(rank->ep, i, &name, &value));
	return value;
}

/* Each connection counts at its end with the lower rank. */
static void count_transports(const struct rank *rank, uint64_t figures[FIGURES])
{
	for (uint32_t other = rank->job.rank + 1; other < rank->job.size; other++) {
		struct adv_peer_info info = { .size = sizeof(info) };

		must(rank, adv_peer_query(rank->ep, rank->others[other].peer, &info));
		figures[OVER_SHM] += strcmp(info.transport, "shm") == 0;
		figures[OVER_TCP] += strcmp(info.transport, "tcp") == 0;
		figures[OVER_VERBS] += strcmp(info.transport, "verbs") == 0;
	}
}

static void pass(const struct rank *rank, uint32_t to, uint64_t tag, const void *bytes,
		 size_t length)
{
	must(rank, adv_wait(rank->ep,
			    adv_send(rank->ep, rank->others[to].peer, tag, bytes, length, NULL,
				     ADV_OPTS(op, .flags = ADV_QUEUE)),
			    NULL));
}

static void take(const struct rank *rank, uint32_t from, uint64_t tag, void *bytes, size_t length)
{
	must(rank,
	     adv_wait(rank->ep,
		      adv_recv(rank->ep, rank->others[from].peer, tag, bytes, length, NULL, NULL),
		      NULL));
}

/* Rank 0 gets the longest times and the sums of the rest. Nobody leaves before all have finished.
 */
static void gather(const struct rank *rank, uint64_t figures[FIGURES])
{
	uint8_t bytes[FIGURES][sizeof(uint64_t)];

	if (rank->job.rank != 0) {
		for (size_t i = 0; i < FIGURES; i++)
			put_le64(bytes[i], figures[i]);
		pass(rank, 0, TAG_FIGURES, bytes, sizeof(bytes));
		take(rank, 0, TAG_END, NULL, 0);
		return;
	}
	for (uint32_t from = 1; from < rank->job.size; from++) {
		take(rank, from, TAG_FIGURES, bytes, sizeof(bytes));
		for (size_t i = 0; i < FIGURES; i++)
			figures[i] = i <= EXCHANGE_NS ? max_u64(figures[i], get_le64(bytes[i]))
						      : figures[i] + get_le64(bytes[i]);
	}
	for (uint32_t to = 1; to < rank->job.size; to++)
		pass(rank, to, TAG_END, NULL, 0);
}

static void report(const struct alltoall *plan, uint32_t ranks, const uint64_t figures[FIGURES])
{
	const double connecting = (double)figures[CONNECT_NS] / ADV_SEC;
	const double seconds = (double)figures[EXCHANGE_NS] / ADV_SEC;
	const double qps = (double)figures[QUEUE_PAIRS] / ranks;
	const uint64_t resident = figures[RESIDENT_BYTES] / ranks;

	if (plan->json)
		printf("{\"test\": \"alltoall\", \"ranks\": %u, \"size\": %" PRIu64
		       ", \"iterations\": %" PRIu64 ", \"verified\": true, "
		       "\"connect_seconds\": %.6f, \"seconds\": %.9f, "
		       "\"queue_pairs_per_process\": %.2f, \"resident_bytes_per_process\": %" PRIu64
		       ", \"connections\": {\"shm\": %" PRIu64 ", \"tcp\": %" PRIu64
		       ", \"verbs\": %" PRIu64 "}}\n",
		       ranks, plan->size, plan->iterations, connecting, seconds, qps, resident,
		       figures[OVER_SHM], figures[OVER_TCP], figures[OVER_VERBS]);
	else
		printf("alltoall of %" PRIu64
		       " B on %u ranks: %.3f ms a round, after %.3f s to connect; "
		       "%.1f QPs and %s in each process (%" PRIu64
		       " iterations, every byte checked); connections: %" PRIu64
		       " over shm, %" PRIu64 " over tcp, %" PRIu64 " over verbs\n",
		       plan->size, ranks, seconds * 1e3 / (double)plan->iterations, connecting, qps,
		       quantity_of((double)resident, "B").text, plan->iterations, figures[OVER_SHM],
		       figures[OVER_TCP], figures[OVER_VERBS]);
}

void alltoall_run(const struct alltoall *plan)
{
	struct rank rank = { job_join(), .size = plan->size };

	open_and_publish(&rank, plan->listen);

	const int64_t start = adv_now();

	connect_all(&rank);
	exchange(&rank, 0);

	const int64_t connected = adv_now();

	for (uint64_t round = 1; round <= plan->iterations; round++)
		exchange(&rank, round);

	uint64_t figures[FIGURES] = { (uint64_t)(connected - start),
				      (uint64_t)(adv_now() - connected), queue_pairs(&rank),
				      resident_bytes() };

	count_transports(&rank, figures);
	gather(&rank, figures);
	must(&rank, adv_close(rank.ep, 30 * ADV_SEC));
	for (uint32_t i = 0; i < rank.job.size; i++) {
		free(rank.others[i].out);
		free(rank.others[i].in);
	}
	free(rank.others);
	if (rank.job.rank == 0)
		report(plan, rank.job.size, figures);
	job_leave();
}
