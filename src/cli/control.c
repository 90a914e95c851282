#include "cli/control.h"

#include "cli/command.h"
#include "util/error.h"

#include <stdlib.h>
#include <sys/resource.h>

/* Each process takes a descriptor. */
static void allow_many_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

struct processes processes_ask(const char *request, pid_t pid)
{
	struct processes asked;

	allow_many_descriptors();
	if (control_ask(request, pid, &asked))
		die(EXIT_FAILURE, "%s", error_sentence());
	return asked;
}
