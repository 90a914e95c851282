#include "msg/connect/liveness.h"

#include "util/fd.h"
#include "util/local.h"

#include <errno.h>
#include <inttypes.h>

static struct name name_of(uint64_t incarnation)
{
	return local_name("adverb-endpoint-%016" PRIx64, incarnation);
}

int liveness_open(uint64_t incarnation)
{
	const struct name name = name_of(incarnation);
	int fd = local_bind(&name, SOCK_DGRAM);

	if (fd >= 0 && shutdown(fd, SHUT_RD))
		fd_close(&fd);
	return fd < 0 ? -1 : fd;
}

enum liveness liveness_look(uint64_t incarnation)
{
	const struct name name = name_of(incarnation);
	int fd = fd_own(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
	enum liveness seen = LIVENESS_ALIVE;

	if (fd < 0 || connect(fd, &name.any, name.length))
		seen = errno == ECONNREFUSED ? LIVENESS_ABSENT : LIVENESS_UNKNOWN;
	fd_close(&fd);
	return seen;
}
