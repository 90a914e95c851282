/* adverb fault: inject faults into a running process. */
#include "cli/command.h"
#include "cli/control.h"
#include "cli/status/status.h"
#include "diagnose/settings.h"
#include "util/error.h"
#include "util/words.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ANCESTORS_MAX = 64 };

static bool descends_from(pid_t pid, pid_t ancestor)
{
	for (int i = 0; i < ANCESTORS_MAX && pid > 0 && pid != ancestor; i++)
		pid = process_facts(pid).parent;
	return pid == ancestor;
}

/* The fault would be taken, and then meet no traffic. */
static bool messages_without_device(pid_t pid)
{
	json_t *status = status_sample(pid);
	const json_t *process = json_array_get(json_object_get(status, "processes"), 0);
	const bool without = json_array_size(json_object_get(process, "endpoints")) > 0 &&
			     json_array_size(json_object_get(process, "contexts")) == 0;

	json_decref(status);
	return without;
}

static void inject(pid_t pid, const char *request)
{
	if (messages_without_device(pid))
		die(EXIT_FAILURE,
		    "the messaging of process %d does not use the software device, where faults "
		    "happen; start it and its peers with ADVERB_DEVICE=adverb0",
		    pid);

	struct processes asked = processes_ask(request, pid);

	/* A fault can end a program before it has answered. */
	if (asked.count == 0 || !asked.each->has_hung_up)
		die(EXIT_FAILURE, "process %d %s, so it has not taken the fault", pid,
		    asked.count && asked.each->is_stopped ? "is stopped" : "does not answer");
	if (asked.each->has_answered && strcmp(asked.each->answer, "ok") != 0)
		die(EXIT_FAILURE, "process %d refuses: %s", pid, asked.each->answer);
	processes_free(&asked);
}

/* A shell's $! may be a launcher or a script, which stands for the processes under it. */
static void inject_at_or_below(pid_t pid, const char *request)
{
	struct processes all = processes_ask("", 0);
	bool is_itself = false, found = false;

	for (size_t i = 0; i < all.count; i++)
		is_itself |= all.each[i].pid == pid;
	for (size_t i = 0; i < all.count; i++) {
		if (is_itself ? all.each[i].pid == pid : descends_from(all.each[i].pid, pid)) {
			inject(all.each[i].pid, request);
			found = true;
		}
	}
	processes_free(&all);
	if (!found && !process_facts(pid).state)
		die(EXIT_FAILURE, "there is no process %d", pid);
	if (!found)
		die(EXIT_FAILURE,
		    "process %d does not have the device open, as this user and in this network "
		    "namespace; 'adverb status' lists those that do",
		    pid);
}

static int fault_main(int argc, char **argv)
{
	static const struct option options[] = { { "help", no_argument, NULL, 'h' },
						 { "seed", required_argument, NULL, 's' },
						 { 0 } };
	char request[FAULT_TEXT_MAX], seed_text[24] = "-";
	struct fault_list list;
	uint64_t pid, seed;

	while (next_option(argc, argv, options, OPTIONS_ANYWHERE) != -1) {
		if (word_number(optarg, 0, UINT64_MAX, &seed))
			die(EXIT_USAGE, "--seed: %s", error_sentence());
		snprintf(seed_text, sizeof(seed_text), "%" PRIu64, seed);
	}
	if (argc - optind < 2)
		die(EXIT_USAGE, "a process and a fault are needed; try 'adverb fault --help'");
	if (word_number(argv[optind], 1, INT32_MAX, &pid))
		die(EXIT_USAGE, "the process: %s", error_sentence());

	size_t used = (size_t)snprintf(request, sizeof(request), "fault %s ", seed_text);

	for (int i = optind + 1; i < argc; i++) {
		if (fault_list_parse(argv[i], DEVICES_MAX, &list))
			die(EXIT_USAGE, "%s", error_sentence());
		used += (size_t)snprintf(request + used, sizeof(request) - used, "%s;", argv[i]);
		if (used >= sizeof(request))
			die(EXIT_USAGE, "the faults take more than %d bytes", FAULT_TEXT_MAX - 1);
	}
	inject_at_or_below((pid_t)pid, request);
	return EXIT_SUCCESS;
}

const struct command fault_command = {
	.name = "fault",
	.summary = "inject faults into a running process",
	.help = "Usage: adverb fault [--seed N] PID SPEC...\n"
		"Inject faults into process PID or, if it does not use the device, into those "
		"under\n"
		"it. 'adverb run --fault SPEC' takes the same. A SPEC is KEY=VALUE,KEY=VALUE...\n"
		"Faults reach messaging only on the software device: set ADVERB_DEVICE=adverb0.\n\n"
		"One of these says what happens:\n"
		"  loss=2%  duplicate=1%  reorder=1%  corrupt=0.1%  delay=5ms\n"
		"                       to the packets that the process sends\n"
		"  call=ibv_reg_mr      a verb or rdma_* step fails; 'any' for whichever comes\n"
		"    errno=ENOMEM       with this error\n"
		"  completion=RETRY_EXC_ERR\n"
		"                       a work request ends with this status, and its QP fails\n"
		"    queue=receive      a receive does, not a send\n"
		"  cm=REJECTED          a connection step ends with this event; also ADDR_ERROR,\n"
		"                       ROUTE_ERROR and UNREACHABLE\n"
		"  event=port-down      also port-up, qp-fatal, cq-error, device-fatal, unplug, "
		"replug\n"
		"  clear                every fault ends\n\n"
		"These say when and where:\n"
		"  nth=3                only the third call, work request or step\n"
		"  count=2              only so many, from the nth on\n"
		"  rate=10%             each with this chance\n"
		"  after=2s  for=500ms  every=5s\n"
		"  device=adverb1  qp=0x1a2b03\n\n"
		"Example:\n"
		"  adverb fault 812 event=port-down,for=500ms\n",
	.run = fault_main,
};
