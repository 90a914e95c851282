/* adverb run: become a program that finds the software device through its own libibverbs. */
#include "cli/command.h"

#include <adverb/device.h>
#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PRELOAD_NAME "libadverb-preload.so"

/* As env(1) and the shells have them, apart from the statuses that programs use. */
enum { EXIT_LAUNCHER_FAILED = 125, EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 };

/* Verbs has only errno to report a bad ADVERB_* variable with, so find that out here. */
static void check_device_opens(void)
{
	const struct adv_verbs *verbs = adv_device_verbs();
	struct ibv_device **devices = verbs->get_device_list(NULL);
	struct ibv_context *context = devices && devices[0] ? verbs->open_device(devices[0]) : NULL;

	if (!context)
		die(EXIT_LAUNCHER_FAILED, "%s", adv_device_last_error());
	verbs->close_device(context);
	verbs->free_device_list(devices);
}

static bool list_has(const char *list, const char *item)
{
	size_t length = strlen(item);

	for (const char *at = strstr(list, item); at; at = strstr(at + 1, item)) {
		if ((at == list || at[-1] == ':') && (at[length] == '\0' || at[length] == ':'))
			return true;
	}
	return false;
}

/* Adds to a colon-separated variable: last, since some preloads must come first. */
static void append_to_variable(const char *name, const char *item)
{
	const char *list = getenv(name);
	char *longer;

	if (!list)
		list = "";
	if (list_has(list, item))
		return;
	if (asprintf(&longer, "%s%s%s", list, *list ? ":" : "", item) < 0 ||
	    setenv(name, longer, 1) < 0)
		die(EXIT_LAUNCHER_FAILED, "cannot set %s: %m", name);
	free(longer);
}

static void add_preload(void)
{
	char device[PATH_MAX], preload[PATH_MAX + sizeof(PRELOAD_NAME)];
	Dl_info loaded;

	if (!dladdr(adv_device_verbs(), &loaded) || !realpath(loaded.dli_fname, device))
		die(EXIT_LAUNCHER_FAILED, "cannot find the folder of libadverb-device.so");

	const char *folder = dirname(device);

	snprintf(preload, sizeof(preload), "%s/" PRELOAD_NAME, folder);
	if (access(preload, R_OK) < 0)
		die(EXIT_LAUNCHER_FAILED, "cannot read %s: %m", preload);
	if (strchr(folder, ':'))
		die(EXIT_LAUNCHER_FAILED, "cannot preload %s: its path has a colon", preload);
	if (strchr(folder, ' ')) {
		/* The loader cuts LD_PRELOAD at spaces, but not its search path. */
		append_to_variable("LD_LIBRARY_PATH", folder);
		append_to_variable("LD_PRELOAD", PRELOAD_NAME);
	} else {
		append_to_variable("LD_PRELOAD", preload);
	}
	/* Or a program built with AddressSanitizer refuses to start behind a preload. */
	append_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
}

static int run_main(int argc, char **argv)
{
	static const struct option options[] = { { "help", no_argument, NULL, 'h' }, { 0 } };

	next_option(argc, argv, options, OPTIONS_FIRST);
	if (optind == argc)
		die(EXIT_USAGE, "no program given; try 'adverb run --help'");
	check_device_opens();
	add_preload();
	execvp(argv[optind], argv + optind);
	die(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE, "cannot run '%s': %m",
	    argv[optind]);
}

const struct command run_command = {
	.name = "run",
	.summary = "run an unmodified verbs program on the software device",
	.help = "Usage: adverb run [--] PROGRAM [ARGUMENT]...\n"
		"Run PROGRAM so that it, and what it starts, find the RDMA device adverb0.\n\n"
		"Environment:\n"
		"  ADVERB_FABRIC=NAME      reach only processes that give the same NAME\n"
		"  ADVERB_COPY=LIST        allow only these copy paths: mapped, process_vm, ring\n"
		"  ADVERB_ALLOW_PTRACE=on  let peers use process_vm where Yama would forbid it\n\n"
		"The exit status is PROGRAM's; or 125 if the device cannot be set up, 126 if\n"
		"PROGRAM cannot be run, 127 if it is not found.\n",
	.run = run_main,
};
