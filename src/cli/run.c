/* adverb run: become a program that finds the software device through its own libibverbs. */
#include "cli/command.h"
#include "cli/run/launch.h"
#include "util/error.h"
#include "util/words.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Like the flag, it is about this run as a whole, so runs within it do not inherit it. */
static bool take_traffic_variable(void)
{
	static const char name[] = "ADVERB_REQUIRE_TRAFFIC";
	bool required = false;

	if (variable_switch(name, &required))
		die(EXIT_LAUNCHER_FAILED, "%s", error_sentence());
	unsetenv(name);
	return required;
}

static int run_main(int argc, char **argv)
{
	take_launch_options(argc, argv, LAUNCH_RUN);
	if (optind == argc)
		die(EXIT_USAGE, "no program given; try 'adverb run --help'");

	const char *program = argv[optind];
	const bool require_traffic = take_traffic_variable();

	const bool may_be_told = settle_variables();

	prepare_environment();
	warn_if_unreachable(program);
	if (require_traffic || may_be_told)
		supervise(program, require_traffic);
	execvp(program, argv + optind);
	die(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE, "cannot run '%s': %m", program);
}

const struct command run_command = {
	.name = "run",
	.summary = "run an unmodified verbs program on the software device",
	.help = "Usage: adverb run [OPTION]... [--] PROGRAM [ARGUMENT]...\n"
		"Run PROGRAM so that it, and what it starts, find the RDMA device adverb0.\n\n"
		"Options:\n" DEVICE_OPTIONS_HELP
		"  --require-traffic  fail if no process of the run moves data on the device\n\n"
		"Environment:\n"
		"  Each option has a variable, such as ADVERB_UDP_PORT for --udp-port. Also:\n"
		"  ADVERB_COPY=LIST           allow only these copy paths: mapped, process_vm, "
		"ring\n"
		"  ADVERB_ALLOW_PTRACE=on     let peers use process_vm where Yama would forbid "
		"it\n\n"
		"The exit status is PROGRAM's. If that is 0, it is 122 for findings of --check "
		"and\n"
		"123 without the required traffic. It is 125 if the device or the capture fails,\n"
		"126 if PROGRAM cannot be run, and 127 if it is not found.\n",
	.run = run_main,
};
