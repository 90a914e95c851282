/* The variables that put a program on the software device. */
#include "cli/command.h"
#include "cli/run/launch.h"
#include "util/words.h"

#include <adverb/device.h>
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PRELOAD_NAME "libadverb-preload.so"
#define OPEN_MPI_PROGRESS "OMPI_MCA_btl_ofi_progress_mode"

void set_variable(const char *name, const char *value)
{
	if (setenv(name, value, 1) < 0)
		die(EXIT_LAUNCHER_FAILED, "cannot set %s: %m", name);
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
	if (asprintf(&longer, "%s%s%s", list, *list ? ":" : "", item) < 0)
		die(EXIT_LAUNCHER_FAILED, "no memory for %s", name);
	set_variable(name, longer);
	free(longer);
}

const char *const *prepare_environment(void)
{
	static const char *const names[] = { "LD_LIBRARY_PATH", "LD_PRELOAD", "ASAN_OPTIONS",
					     OPEN_MPI_PROGRESS, NULL };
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
	/* Or a program built with AddressSanitizer refuses to start behind a preload. */
	append_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
	/*
	 * Open MPI 5's btl ofi would pick ofi_rxd, on which its one-sided calls hang. That provider
	 * has only manual progress. To exclude it by name would change mtl ofi's choice too.
	 */
	if (!variable_value(OPEN_MPI_PROGRESS))
		set_variable(OPEN_MPI_PROGRESS, "auto");
	if (!strchr(folder, ' ')) {
		append_to_variable("LD_PRELOAD", preload);
		return names + 1;
	}
	/* The loader cuts LD_PRELOAD at spaces, but not its search path. */
	append_to_variable("LD_LIBRARY_PATH", folder);
	append_to_variable("LD_PRELOAD", PRELOAD_NAME);
	return names;
}
