#include "support/shortage.h"

#include "support/harness.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

enum { LIMIT = 512 };

static struct rlimit original;
static int taken[LIMIT];
static unsigned taken_count;

void shortage_begin(unsigned spare)
{
	require(getrlimit(RLIMIT_NOFILE, &original) == 0, "getrlimit: %m");
	require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ LIMIT, original.rlim_max }) == 0,
		"setrlimit: %m");
	for (int fd; (fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)) >= 0;)
		taken[taken_count++] = fd;
	require(taken_count > spare, "fewer than %u descriptors are free", spare);
	for (unsigned i = 0; i < spare; i++)
		close(taken[--taken_count]);
}

void shortage_end(void)
{
	const int code = errno;

	require(setrlimit(RLIMIT_NOFILE, &original) == 0, "setrlimit: %m");
	while (taken_count > 0)
		close(taken[--taken_count]);
	errno = code;
}
