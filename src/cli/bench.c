/* adverb bench: runs what the options ask for, and reports it. The measuring is in bench/. */
#include "cli/bench/alltoall.h"
#include "cli/bench/mixed.h"
#include "cli/bench/options.h"
#include "cli/bench/processes.h"
#include "cli/bench/rounds.h"
#include "cli/command.h"
#include "cli/quantity.h"

#include <inttypes.h>
#include <stdlib.h>

static void report(const struct bench_options *options, struct result result)
{
	const struct plan *plan = &options->plan;
	const char *test = test_names[plan->test], *operation = operation_names[plan->operation];
	double seconds = (double)(result.nanoseconds > 0 ? result.nanoseconds : 1) / ADV_SEC;
	double messages = (double)result.iterations * (plan->test == TEST_LATENCY ? 2 : 1);
	double latency_us = seconds / messages * 1e6;
	double rate = messages / seconds;
	double bandwidth =
		rate * (double)(plan->test == TEST_MIXED ? MIXED_REPLY_MEAN : plan->size);

	if (options->json) {
		printf("{\"test\": \"%s\", \"op\": \"%s\", \"size\": %" PRIu64
		       ", \"iterations\": %" PRIu64
		       ", \"verified\": %s, \"shared_memory\": %s, \"blocking\": %s, "
		       "\"fresh\": %s, \"deadline\": %s, "
		       "\"seconds\": %.9f, \"latency_us\": %.6f, \"messages_per_second\": %.3f, "
		       "\"bytes_per_second\": %.3f}\n",
		       test, operation, plan->size, result.iterations,
		       plan->verify ? "true" : "false", plan->shared_memory ? "true" : "false",
		       plan->blocking ? "true" : "false", plan->fresh ? "true" : "false",
		       plan->deadline ? "true" : "false", seconds, latency_us, rate, bandwidth);
		return;
	}
	if (plan->test == TEST_MIXED)
		printf("mixed, replies of %d B to %d KiB: ", MIXED_REPLY_MIN,
		       MIXED_REPLY_MAX >> 10);
	else
		printf("%s, %s of %" PRIu64 " B%s: ", test, operation, plan->size,
		       plan->fresh ? ", fresh" : "");
	if (plan->test == TEST_LATENCY)
		printf("%.3f us, half a round trip", latency_us);
	else
		printf("%.0f messages/s, %s", rate, quantity_of(bandwidth, "B/s").text);
	printf(" (%" PRIu64 " iterations%s)\n", result.iterations,
	       plan->verify ? ", every byte checked" : "");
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
	report(&options, result);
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
