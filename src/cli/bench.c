/* adverb bench: runs what the options ask for, and reports it. The measuring is in bench/. */
#include "cli/bench/alltoall.h"
#include "cli/bench/mixed.h"
#include "cli/bench/options.h"
#include "cli/bench/processes.h"
#include "cli/bench/rounds.h"
#include "cli/command.h"
#include "cli/quantity.h"
#include "util/number.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

struct figures {
	double seconds, latency_us, rate, bandwidth;
};

static struct figures figures_of(const struct plan *plan, const struct result *result)
{
	const double seconds = (double)max_i64(result->nanoseconds, 1) / ADV_SEC;
	const double rate =
		(double)result->iterations * (plan->test == TEST_LATENCY ? 2 : 1) / seconds;
	const uint64_t bytes =
		plan->test == TEST_MIXED ? MIXED_REPLY_MEAN : plan_operation_bytes(plan);

	return (struct figures){ seconds, 1e6 / rate, rate, rate * (double)bytes };
}

static void report_json(const struct plan *plan, const struct result *result)
{
	const struct figures figures = figures_of(plan, result);
	json_t *object =
		json_pack("{ss ss sI si sI sb sb sb sb sb ss ss ss sf sf sf sf}", "test",
			  test_names[plan->test], "op", operation_names[plan->operation], "size",
			  (json_int_t)plan->size, "batch", (int)plan->batch, "iterations",
			  (json_int_t)result->iterations, "verified", plan->verify, "shared_memory",
			  plan->shared_memory, "blocking", plan->blocking, "fresh", plan->fresh,
			  "deadline", plan->deadline, "transport", result->peer.transport, "device",
			  result->peer.device, "why", result->peer.why, "seconds", figures.seconds,
			  "latency_us", figures.latency_us, "messages_per_second", figures.rate,
			  "bytes_per_second", figures.bandwidth);

	if (!object)
		die(EXIT_FAILURE, "cannot put the result in JSON");
	json_dumpf(object, stdout, JSON_REAL_PRECISION(12));
	putchar('\n');
	json_decref(object);
}

static void report_plainly(const struct plan *plan, const struct result *result)
{
	const struct figures figures = figures_of(plan, result);

	printf("%s, ", test_names[plan->test]);
	if (plan->test == TEST_MIXED) {
		printf("replies of %d B to %d KiB: ", MIXED_REPLY_MIN, MIXED_REPLY_MAX / KIB);
	} else {
		printf("%s of ", operation_names[plan->operation]);
		if (plan->batch)
			printf("%" PRIu32 " times ", plan->batch);
		printf("%" PRIu64 " B%s: ", plan->size, plan->fresh ? ", fresh" : "");
	}
	if (plan->test == TEST_LATENCY)
		printf("%.3f us, half a round trip", figures.latency_us);
	else
		printf("%.0f messages/s, %s", figures.rate,
		       quantity_of(figures.bandwidth, "B/s").text);
	printf(" (%" PRIu64 " iterations%s), over %s", result->iterations,
	       plan->verify ? ", every byte checked" : "", result->peer.transport);
	if (strcmp(result->peer.device, result->peer.transport) != 0)
		printf(" on %s", result->peer.device);
	printf(": %s\n", result->peer.why);
}

static int bench_main(int argc, char **argv)
{
	const struct bench_options options = bench_options_read(argc, argv);
	struct session session = { .purpose = "bench" };
	char own_address[ADV_ADDR_MAX];

	if (options.is_alltoall) {
		alltoall_run(&(struct alltoall){ options.plan.size, options.iterations,
						 options.listen, options.json });
		exit_after_output();
	}
	if (options.listen) {
		move_to_cpu(options.listening_cpu);
		session.other = "the connecting end";
		session_serve(&session, options.listen);
		rounds_follow(&session);
		return EXIT_SUCCESS;
	}
	if (!options.connect)
		start_own_listener(&session, options.listening_cpu, own_address);
	move_to_cpu(options.connecting_cpu);
	session.other = "the listening end";
	session_connect(&session, options.connect ? options.connect : own_address);

	struct result result =
		rounds_lead(&session, &options.plan, options.iterations, options.duration);

	if (!options.connect)
		await_own_listener();
	(options.json ? report_json : report_plainly)(&options.plan, &result);
	exit_after_output();
}

const struct command bench_command = {
	.name = "bench",
	.summary = "measure latency, message rate and bandwidth between two processes",
	.help = "Usage: adverb bench latency|stream|mixed [OPTION]...\n"
		"   or: mpirun -n N adverb bench alltoall [--size N] [--iterations N] [--json]\n"
		"Time a ping-pong, a one-way stream, or requests with replies of mixed sizes\n"
		"between two processes; or an exchange between all the ranks of a job.\n\n"
		"  --op send|put|get    the operation (send)\n"
		"  --size N             bytes in a message: 8, 4k, 1MiB (latency 8, stream 1M)\n"
		"  --iterations N       round trips or messages (as many as fill the duration)\n"
		"  --duration TIME      about how long to measure (500ms)\n"
		"  --batch N            move N scattered pieces of --size (4k) in each put or get\n"
		"  --fresh              write each message before it goes, and read it on arrival\n"
		"  --deadline           give each receive a deadline, and wait with adv_wait()\n"
		"  --cpus A,B           run the connecting end on CPU A, the listening end on B\n"
		"  --verify             check every byte of every message\n"
		"  --shared-memory      take the buffers from adv_mem_alloc(), not malloc()\n"
		"  --blocking           sleep on adv_fd() for each event, instead of spinning\n"
		"  --json               print the result as one JSON object\n"
		"  --listen HOST:PORT   be one end only, and do what the other asks for; also -l\n"
		"  --connect HOST:PORT  be the other end, which chooses the test and reports\n",
	.run = bench_main,
};
