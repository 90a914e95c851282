#include "link/roce/net/socket.h"

#include "util/error.h"
#include "util/fd.h"

int udp_open(int family)
{
	int fd = fd_own(socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0));

	return fd >= 0 ? fd : fail(errno, "cannot open a UDP socket: %m");
}

bool option_set(int socket, int level, int name, int value)
{
	return setsockopt(socket, level, name, &value, sizeof(value)) == 0;
}
