#include "cli/bench/options.h"

#include "cli/bench/mixed.h"
#include "cli/command.h"
#include "util/number.h"
#include "util/words.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>

#define DEFAULT_DURATION (500 * ADV_MS)

enum { ALLTOALL_ITERATIONS = 10 };

static void read_cpus(struct bench_options *options, const char *text)
{
	const char *comma = strchr(text, ',');
	uint64_t first, second;
	char before[32];

	if (!comma ||
	    snprintf(before, sizeof(before), "%.*s", (int)(comma - text), text) >=
		    (int)sizeof(before) ||
	    word_number(before, 0, CPU_SETSIZE - 1, &first) ||
	    word_number(comma + 1, 0, CPU_SETSIZE - 1, &second))
		die(EXIT_USAGE, "--cpus takes two CPU numbers below %d, such as 0,1, not '%s'",
		    CPU_SETSIZE, text);
	options->connecting_cpu = (int)first;
	options->listening_cpu = (int)second;
}

static enum operation read_operation(const char *text)
{
	const int operation = word_choose(text, operation_names);

	if (operation < 0)
		die(EXIT_USAGE, "--op takes send, put or get, not '%s'", text);
	return (enum operation)operation;
}

static uint64_t read_count(const char *option, const char *text)
{
	uint64_t count;

	if ((word_count(text, &count) && word_number(text, 1, UINT64_MAX, &count)) || count == 0)
		die(EXIT_USAGE, "--%s takes a whole number from 1 up, such as 500 or 1k, not '%s'",
		    option, text);
	return count;
}

static void take_option(struct bench_options *options, int option)
{
	struct plan *plan = &options->plan;

	switch (option) {
	case 'o':
		plan->operation = read_operation(optarg);
		break;
	case 's':
		if (word_size(optarg, &plan->size))
			die(EXIT_USAGE, "--size takes bytes, such as 8, 4k or 1MiB, not '%s'",
			    optarg);
		break;
	case 'n':
		options->iterations = read_count("iterations", optarg);
		break;
	case 'a':
		plan->batch = (uint32_t)min_u64(read_count("batch", optarg), UINT32_MAX);
		break;
	case 't':
		if (word_duration(optarg, &options->duration) || options->duration == 0)
			die(EXIT_USAGE, "--duration takes a time such as 200ms or 5s, not '%s'",
			    optarg);
		break;
	case 'f':
		plan->fresh = true;
		break;
	case 'd':
		plan->deadline = true;
		break;
	case 'p':
		read_cpus(options, optarg);
		break;
	case 'v':
		plan->verify = true;
		break;
	case 'm':
		plan->shared_memory = true;
		break;
	case 'b':
		plan->blocking = true;
		break;
	case 'j':
		options->json = true;
		break;
	case 'l':
		options->listen = optarg;
		break;
	case 'c':
		options->connect = optarg;
		break;
	}
}

/* `name` is NULL if none was given. */
static void choose_test(struct bench_options *options, const char *name)
{
	const int test = name ? word_choose(name, test_names) : TEST_LATENCY;

	if (options->listen && options->connect)
		die(EXIT_USAGE, "--listen and --connect cannot be given together");
	if (!name && !options->listen)
		die(EXIT_USAGE, "no test given; choose latency, stream, mixed or alltoall");
	if (test < 0)
		die(EXIT_USAGE, "unknown test '%s'; choose latency, stream, mixed or alltoall",
		    name);
	options->plan.test = (enum test)test;
	options->plan.fresh |= test == TEST_MIXED;
}

static uint64_t default_size(const struct bench_options *options)
{
	static const uint64_t sizes[TEST_COUNT] = {
		[TEST_LATENCY] = 8, [TEST_STREAM] = MIB, [TEST_MIXED] = MIXED_REPLY_MAX
	};

	if (options->plan.batch)
		return 4 * KIB;
	return options->is_alltoall ? KIB : sizes[options->plan.test];
}

struct bench_options bench_options_read(int argc, char **argv)
{
	static const struct option known[] = {
		{ "op", required_argument, NULL, 'o' },
		{ "size", required_argument, NULL, 's' },
		{ "iterations", required_argument, NULL, 'n' },
		{ "duration", required_argument, NULL, 't' },
		{ "batch", required_argument, NULL, 'a' },
		{ "fresh", no_argument, NULL, 'f' },
		{ "deadline", no_argument, NULL, 'd' },
		{ "cpus", required_argument, NULL, 'p' },
		{ "verify", no_argument, NULL, 'v' },
		{ "shared-memory", no_argument, NULL, 'm' },
		{ "blocking", no_argument, NULL, 'b' },
		{ "json", no_argument, NULL, 'j' },
		{ "listen", required_argument, NULL, 'l' },
		{ "connect", required_argument, NULL, 'c' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct bench_options options = { .duration = DEFAULT_DURATION,
					 .connecting_cpu = ANY_CPU,
					 .listening_cpu = ANY_CPU };
	const char *for_two_ends = NULL;
	bool has_size = false;

	for (int option; (option = next_option(argc, argv, known, OPTIONS_AS_NETCAT)) != -1;) {
		take_option(&options, option);
		has_size |= option == 's';
		if (strchr("opmbctfda", option))
			for_two_ends = option_name(known, option);
	}
	refuse_arguments_from(optind + 1, argc, argv);
	options.is_alltoall = optind < argc && word_is(argv[optind], "alltoall");
	if (!options.is_alltoall)
		choose_test(&options, argv[optind]);
	else if (for_two_ends)
		die(EXIT_USAGE, "--%s does not go with alltoall", for_two_ends);
	else if (options.iterations == 0)
		options.iterations = ALLTOALL_ITERATIONS;
	if (!has_size)
		options.plan.size = default_size(&options);
	if (plan_conflict(&options.plan))
		die(EXIT_USAGE, "%s", plan_conflict(&options.plan));
	return options;
}
