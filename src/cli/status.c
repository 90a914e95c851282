/* adverb status: what this user's processes are doing on the device. */
#include "cli/status/status.h"
#include "cli/command.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/words.h"

#include <stdlib.h>
#include <unistd.h>

#define FIRST_INTERVAL (200 * MILLISECOND)
#define WATCH_INTERVAL SECOND

static void print(const json_t *status, bool as_json, bool watches)
{
	if (as_json) {
		json_dumpf(status, stdout,
			   JSON_REAL_PRECISION(6) | (watches ? JSON_COMPACT : JSON_INDENT(2)));
		putchar('\n');
	} else {
		if (watches)
			fputs(isatty(STDOUT_FILENO) ? "\033[H\033[J" : "\n", stdout);
		status_print(status);
	}
	if (fflush(stdout))
		exit_after_output();
}

static int status_main(int argc, char **argv)
{
	static const struct option options[] = { { "help", no_argument, NULL, 'h' },
						 { "json", no_argument, NULL, 'j' },
						 { "watch", no_argument, NULL, 'w' },
						 { 0 } };
	bool as_json = false, watches = false;
	uint64_t pid = 0;

	for (int option; (option = next_option(argc, argv, options, OPTIONS_ANYWHERE)) != -1;) {
		as_json |= option == 'j';
		watches |= option == 'w';
	}
	if (optind < argc && word_number(argv[optind++], 1, INT32_MAX, &pid))
		die(EXIT_USAGE, "the process: %s", error_sentence());
	refuse_arguments_from(optind, argc, argv);

	json_t *earlier = status_sample((pid_t)pid);

	for (int64_t interval = FIRST_INTERVAL;; interval = WATCH_INTERVAL) {
		const struct timespec pause = clock_timespec(interval);

		if (interval == WATCH_INTERVAL ||
		    json_array_size(json_object_get(earlier, "processes")))
			nanosleep(&pause, NULL);

		json_t *status = status_sample((pid_t)pid);

		status_compare(status, earlier);
		print(status, as_json, watches);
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
	.summary = "show what this user's processes are doing on the device",
	.help = "Usage: adverb status [--json] [--watch] [PID]\n"
		"List this user's processes that use the device in this network namespace: their\n"
		"QPs, queues, rates, drops and messaging connections, and what each waits for.\n\n"
		"Options:\n"
		"  --json   print one JSON object\n"
		"  --watch  print again every second; with --json, one line each time\n",
	.run = status_main,
};
