/* adverb bench: its options, its two processes and its report. The measuring is in bench/. */
#include "cli/bench/alltoall.h"
#include "cli/bench/rounds.h"
#include "cli/command.h"
#include "cli/quantity.h"
#include "util/number.h"
#include "util/parse.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ANY_CPU = -1, ALLTOALL_ITERATIONS = 10 };

static const char *const test_names[TEST_COUNT] = { "latency", "stream" };
static const char *const operation_names[OPERATION_COUNT] = { "send", "put", "get" };
static const uint64_t default_sizes[TEST_COUNT] = { 8, MIB };

struct settings {
	struct plan plan;
	bool has_size, is_alltoall;
	const char *pair_option; /* one that was given, and is for two ends only */
	uint64_t iterations;	 /* 0: as many as fill the default time */
	int connecting_cpu, listening_cpu;
	bool json;
	const char *listen, *connect;
};

/* ---- Options ---- */

/* Returns `count` if `word` is none of them. */
static unsigned find_name(const char *word, const char *const *names, unsigned count)
{
	unsigned i = 0;

	while (i < count && strcasecmp(word, names[i]) != 0)
		i++;
	return i;
}

/* Reads decimal digits and returns what follows them; NULL if there are none, or too many. */
static const char *read_number(const char *text, uint64_t *number)
{
	char *rest;

	errno = 0;
	*number = strtoull(text, &rest, 10);
	return isdigit((unsigned char)*text) && errno == 0 ? rest : NULL;
}

static uint64_t parse_iterations(const char *text)
{
	uint64_t iterations;
	const char *rest = read_number(text, &iterations);

	if (!rest || *rest || iterations == 0)
		die(EXIT_USAGE, "--iterations takes a whole number from 1 up, not '%s'", text);
	return iterations;
}

static void parse_cpus(struct settings *settings, const char *text)
{
	uint64_t first, second = 0;
	const char *rest = read_number(text, &first);

	rest = rest && *rest == ',' ? read_number(rest + 1, &second) : NULL;
	if (!rest || *rest || first >= CPU_SETSIZE || second >= CPU_SETSIZE)
		die(EXIT_USAGE, "--cpus takes two CPU numbers below %d, such as 0,1, not '%s'",
		    CPU_SETSIZE, text);
	settings->connecting_cpu = (int)first;
	settings->listening_cpu = (int)second;
}

static void take_option(struct settings *settings, int option)
{
	struct plan *plan = &settings->plan;

	switch (option) {
	case 'o':
		plan->operation = find_name(optarg, operation_names, OPERATION_COUNT);
		if (plan->operation == OPERATION_COUNT)
			die(EXIT_USAGE, "--op takes send, put or get, not '%s'", optarg);
		break;
	case 's':
		settings->has_size = parse_size(optarg, &plan->size);
		if (!settings->has_size)
			die(EXIT_USAGE, "--size takes bytes, such as 8, 4k or 1MiB, not '%s'",
			    optarg);
		break;
	case 'n':
		settings->iterations = parse_iterations(optarg);
		break;
	case 'p':
		parse_cpus(settings, optarg);
		break;
	case 'v':
		plan->verify = true;
		break;
	case 'm':
		plan->shared_memory = true;
		break;
	case 'j':
		settings->json = true;
		break;
	case 'l':
		settings->listen = optarg;
		break;
	case 'c':
		settings->connect = optarg;
		break;
	}
}

static struct settings parse_settings(int argc, char **argv)
{
	static const struct option options[] = {
		{ "op", required_argument, NULL, 'o' },
		{ "size", required_argument, NULL, 's' },
		{ "iterations", required_argument, NULL, 'n' },
		{ "cpus", required_argument, NULL, 'p' },
		{ "verify", no_argument, NULL, 'v' },
		{ "shared-memory", no_argument, NULL, 'm' },
		{ "json", no_argument, NULL, 'j' },
		{ "listen", required_argument, NULL, 'l' },
		{ "connect", required_argument, NULL, 'c' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct settings settings = { .connecting_cpu = ANY_CPU, .listening_cpu = ANY_CPU };
	int option;

	while ((option = next_option(argc, argv, options, OPTIONS_ANYWHERE)) != -1) {
		take_option(&settings, option);
		for (const struct option *each = options; each->name; each++)
			if (each->val == option && strchr("opmc", option))
				settings.pair_option = each->name;
	}
	refuse_arguments_from(optind + 1, argc, argv);
	settings.is_alltoall = optind < argc && strcasecmp(argv[optind], "alltoall") == 0;
	if (settings.is_alltoall && settings.pair_option)
		die(EXIT_USAGE, "--%s does not go with alltoall", settings.pair_option);
	if (settings.is_alltoall)
		return settings;
	if (settings.listen && settings.connect)
		die(EXIT_USAGE, "--listen and --connect cannot be given together");
	if (optind < argc)
		settings.plan.test = find_name(argv[optind], test_names, TEST_COUNT);
	else if (!settings.listen)
		die(EXIT_USAGE, "no test given; choose latency, stream or alltoall");
	if (settings.plan.test == TEST_COUNT)
		die(EXIT_USAGE, "unknown test '%s'; choose latency, stream or alltoall",
		    argv[optind]);
	if (!settings.has_size)
		settings.plan.size = default_sizes[settings.plan.test];
	return settings;
}

/* ---- Processes ---- */

static pid_t own_listener;

/* Before the endpoint opens, so that the library's threads and memory follow. */
static void move_to_cpu(int cpu)
{
	cpu_set_t set;

	if (cpu == ANY_CPU)
		return;
	CPU_ZERO(&set);
	CPU_SET((size_t)cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set) < 0)
		die(EXIT_FAILURE, "cannot run on CPU %d: %s", cpu,
		    errno == EINVAL ? "it does not exist or is not allowed" : strerror(errno));
}

static noreturn void be_own_listener(struct session *session, int cpu, pid_t parent, int to_parent)
{
	char address[ADV_ADDR_MAX] = "";

	/* Until there is a connection, nothing else would show that the parent has died. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		exit(EXIT_FAILURE);
	move_to_cpu(cpu);
	session->other = "the connecting end";
	session->other_reports = true;
	session_listen(session, "127.0.0.1:0", address);
	if (write(to_parent, address, sizeof(address)) < 0)
		die(EXIT_FAILURE, "cannot pass on the address: %m");
	close(to_parent);
	session_accept(session);
	prctl(PR_SET_PDEATHSIG, 0);
	rounds_follow(session);
	exit(EXIT_SUCCESS);
}

/* If it failed by itself, it has said why. */
static void await_own_listener(void)
{
	int status = 0;

	waitpid(own_listener, &status, 0);
	own_listener = 0;
	if (WIFSIGNALED(status))
		die(EXIT_FAILURE, "lost the listening end: %s", strsignal(WTERMSIG(status)));
	if (WEXITSTATUS(status) != EXIT_SUCCESS)
		exit(EXIT_FAILURE);
}

static void kill_own_listener(void)
{
	if (own_listener > 0) {
		kill(own_listener, SIGKILL);
		waitpid(own_listener, NULL, 0);
	}
}

static void start_own_listener(struct session *session, int cpu, char address[ADV_ADDR_MAX])
{
	pid_t parent = getpid();
	int channel[2];

	if (pipe(channel) < 0 || (own_listener = fork()) < 0)
		die(EXIT_FAILURE, "cannot start the listening end: %m");
	if (own_listener == 0) {
		close(channel[0]);
		be_own_listener(session, cpu, parent, channel[1]);
	}
	atexit(kill_own_listener);
	close(channel[1]);
	if (read(channel[0], address, ADV_ADDR_MAX) != ADV_ADDR_MAX) {
		await_own_listener();
		die(EXIT_FAILURE, "the listening end gave no address");
	}
	close(channel[0]);
}

/* ---- The report ---- */

static void report(const struct settings *settings, struct result result)
{
	const struct plan *plan = &settings->plan;
	const char *test = test_names[plan->test], *operation = operation_names[plan->operation];
	double seconds = (double)(result.nanoseconds > 0 ? result.nanoseconds : 1) / ADV_SEC;
	double messages = (double)result.iterations * (plan->test == TEST_LATENCY ? 2 : 1);
	double latency_us = seconds / messages * 1e6;
	double rate = messages / seconds;
	double bandwidth = rate * (double)plan->size;

	if (settings->json) {
		printf("{\"test\": \"%s\", \"op\": \"%s\", \"size\": %" PRIu64
		       ", \"iterations\": %" PRIu64 ", \"verified\": %s, \"shared_memory\": %s, "
		       "\"seconds\": %.9f, \"latency_us\": %.6f, \"messages_per_second\": %.3f, "
		       "\"bytes_per_second\": %.3f}\n",
		       test, operation, plan->size, result.iterations,
		       plan->verify ? "true" : "false", plan->shared_memory ? "true" : "false",
		       seconds, latency_us, rate, bandwidth);
		return;
	}
	printf("%s, %s of %" PRIu64 " B: ", test, operation, plan->size);
	if (plan->test == TEST_LATENCY)
		printf("%.3f us, half a round trip", latency_us);
	else
		printf("%.0f messages/s, %s", rate, quantity_of(bandwidth, "B/s").text);
	printf(" (%" PRIu64 " iterations%s)\n", result.iterations,
	       plan->verify ? ", every byte checked" : "");
}

static int bench_main(int argc, char **argv)
{
	struct settings settings = parse_settings(argc, argv);
	struct session session = { .purpose = "bench" };
	char own_address[ADV_ADDR_MAX];

	if (settings.is_alltoall) {
		alltoall_run(&(struct alltoall){ settings.has_size ? settings.plan.size : KIB,
						 settings.iterations ? settings.iterations
								     : ALLTOALL_ITERATIONS,
						 settings.listen, settings.json });
		exit_after_output();
	}
	if (settings.listen) {
		move_to_cpu(settings.listening_cpu);
		session.other = "the connecting end";
		session_serve(&session, settings.listen);
		rounds_follow(&session);
		return EXIT_SUCCESS;
	}
	if (!settings.connect)
		start_own_listener(&session, settings.listening_cpu, own_address);
	move_to_cpu(settings.connecting_cpu);
	session.other = "the listening end";
	session_connect(&session, settings.connect ? settings.connect : own_address);

	struct result result = rounds_lead(&session, &settings.plan, settings.iterations);

	if (!settings.connect)
		await_own_listener();
	report(&settings, result);
	exit_after_output();
}

const struct command bench_command = {
	.name = "bench",
	.summary = "measure latency, message rate and bandwidth between two processes",
	.help = "Usage: adverb bench latency|stream [OPTION]...\n"
		"   or: mpirun -n N adverb bench alltoall [--size N] [--iterations N] [--json]\n"
		"Time a ping-pong or a one-way stream between two processes, or an exchange\n"
		"between all the ranks of a job.\n\n"
		"  --op send|put|get    the operation (send)\n"
		"  --size N             bytes in a message: 8, 4k, 1MiB (latency 8, stream 1M)\n"
		"  --iterations N       round trips or messages (as many as take half a second)\n"
		"  --cpus A,B           run the connecting end on CPU A, the listening end on B\n"
		"  --verify             check every byte of every message\n"
		"  --shared-memory      take the buffers from adv_mem_alloc(), not malloc()\n"
		"  --json               print the result as one JSON object\n"
		"  --listen HOST:PORT   be one end only, and do what the other asks for\n"
		"  --connect HOST:PORT  be the other end, which chooses the test and reports\n",
	.run = bench_main,
};
