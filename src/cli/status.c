/* adverb status: what this user's processes are doing with messaging and the device. */
#include "cli/status/status.h"
#include "cli/command.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/words.h"

#include <stdlib.h>
#include <unistd.h>

#define FIRST_INTERVAL (200 * MILLISECOND)
#define WATCH_INTERVAL SECOND

static void print(const json_t *status, pid_t pid, bool as_json, bool watches)
{
	if (as_json) {
		json_dumpf(status, stdout,
			   JSON_REAL_PRECISION(6) | (watches ? JSON_COMPACT : JSON_INDENT(2)));
		putchar('\n');
	} else {
		if (watches)
			fputs(isatty(STDOUT_FILENO) ? "\033[H\033[J" : "\n", stdout);
		status_print(status, pid);
	}
	if (fflush(stdout))
		exit_after_output();
}

static int status_main(int argc, char **argv)
{
	static const struct option options[] = { { "help", no_argument, NULL, 'h' },
						 { "json", no_argument, NULL, 'j' },
						 { "prometheus", no_argument, NULL, 'p' },
						 { "watch", no_argument, NULL, 'w' },
						 { 0 } };
	bool as_json = false, as_prometheus = false, watches = false;
	uint64_t pid = 0;

	for (int option; (option = next_option(argc, argv, options, OPTIONS_ANYWHERE)) != -1;) {
		as_json |= option == 'j';
		as_prometheus |= option == 'p';
		watches |= option == 'w';
	}
	if (optind < argc && word_number(argv[optind++], 1, INT32_MAX, &pid))
		die(EXIT_USAGE, "the process: %s", error_sentence());
	refuse_arguments_from(optind, argc, argv);
	if (as_prometheus && (as_json || watches))
		die(EXIT_USAGE, "--prometheus does not go with --%s", as_json ? "json" : "watch");

	json_t *earlier = status_sample((pid_t)pid);

	if (as_prometheus) {
		status_print_prometheus(earlier);
		json_decref(earlier);
		exit_after_output();
	}
	for (int64_t interval = FIRST_INTERVAL;; interval = WATCH_INTERVAL) {
		const struct timespec pause = clock_timespec(interval);

		if (interval == WATCH_INTERVAL ||
		    json_array_size(json_object_get(earlier, "processes")))
			nanosleep(&pause, NULL);

		json_t *status = status_sample((pid_t)pid);

		status_compare(status, earlier);
		print(status, (pid_t)pid, as_json, watches);
		json_decref(earlier);
		earlier = status;
		if (!watches)
			break;
	}
	json_decref(earlier);
	exit_after_output();
}

const struct command status_command = {
	.name = "status",
	.summary = "show what this user's processes are doing, and waiting for",
	.help = "Usage: adverb status [--json] [--watch] [PID]\n"
		"       adverb status --prometheus [PID]\n"
		"List this user's processes that use adverb in this network namespace: their\n"
		"connections, transports, counters and failed callers, their QPs, queues, rates "
		"and\n"
		"drops, and what each waits for.\n\n"
		"Options:\n"
		"  --json        print one JSON object\n"
		"  --watch       print again every second; with --json, one line each time\n"
		"  --prometheus  print the counters in Prometheus's text format\n",
	.run = status_main,
};
