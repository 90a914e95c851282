#include "msg/witness.h"

#include "util/fd.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

static socklen_t name_of(uint64_t incarnation, struct sockaddr_un *name)
{
	*name = (struct sockaddr_un){ .sun_family = AF_UNIX };

	const int length = snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1,
				    "adverb-endpoint-%016" PRIx64, incarnation);

	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

int witness_open(uint64_t incarnation)
{
	struct sockaddr_un name;
	const socklen_t size = name_of(incarnation, &name);
	int fd = fd_own(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));

	if (fd >= 0 && (bind(fd, (struct sockaddr *)&name, size) || shutdown(fd, SHUT_RD)))
		fd_close(&fd);
	return fd;
}

enum witness witness_look(uint64_t incarnation)
{
	struct sockaddr_un name;
	const socklen_t size = name_of(incarnation, &name);
	int fd = fd_own(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
	enum witness seen = WITNESS_ALIVE;

	if (fd < 0 || connect(fd, (struct sockaddr *)&name, size))
		seen = errno == ECONNREFUSED ? WITNESS_ABSENT : WITNESS_UNKNOWN;
	fd_close(&fd);
	return seen;
}
