#include "rig/tcp.h"

#include "rig/rig.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { DESCRIPTORS_SEARCHED = 200 };

static struct sockaddr_in loopback_port(uint16_t port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

static int open_socket(void)
{
	const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;

	require(fd >= 0, "socket: %m");
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	return fd;
}

struct tcp_port tcp_reserve(void)
{
	struct tcp_port port = { .fd = open_socket() };
	struct sockaddr_in address = loopback_port(0);
	socklen_t length = sizeof(address);

	require(bind(port.fd, &address, length) == 0, "bind: %m");
	require(getsockname(port.fd, &address, &length) == 0, "getsockname: %m");
	snprintf(port.address, sizeof(port.address), "127.0.0.1:%u", ntohs(address.sin_port));
	return port;
}

struct tcp_port tcp_listen(void)
{
	const struct tcp_port port = tcp_reserve();

	require(listen(port.fd, SOMAXCONN) == 0, "listen: %m");
	return port;
}

static uint16_t port_of(struct node *node)
{
	return (uint16_t)strtoul(strrchr(node_address(node), ':') + 1, NULL, 10);
}

/* A raw system call, since TSan takes connect() for a race with the library's use of the socket. */
bool tcp_reset(int fd)
{
	return syscall(SYS_connect, fd, &(struct sockaddr){ .sa_family = AF_UNSPEC },
		       sizeof(struct sockaddr)) == 0;
}

unsigned tcp_cut(struct node *server, enum cut_end end, enum cut how)
{
	const uint16_t port = htons(port_of(server));
	int found[DESCRIPTORS_SEARCHED];
	unsigned count = 0, cut = 0;

	for (int fd = 0; fd < DESCRIPTORS_SEARCHED; fd++) {
		struct sockaddr_in ends[2] = { 0 };

		if (getsockname(fd, &ends[CUT_AT_SERVER], &(socklen_t){ sizeof(ends[0]) }) ||
		    getpeername(fd, &ends[CUT_AT_CLIENT], &(socklen_t){ sizeof(ends[0]) }) ||
		    ends[end].sin_family != AF_INET || ends[end].sin_port != port)
			continue;
		found[count++] = fd;
	}
	/* Only now, or the search might also find the socket of a redial. */
	for (unsigned i = 0; i < count; i++)
		cut += how == CUT_BY_RESET ? tcp_reset(found[i])
					   : shutdown(found[i], SHUT_RDWR) == 0;
	return cut;
}

int tcp_dial(struct node *node)
{
	const struct sockaddr_in address = loopback_port(port_of(node));
	const int fd = open_socket();

	require(connect(fd, &address, sizeof(address)) == 0, "connect: %m");
	return fd;
}

void tcp_write(int fd, const void *bytes, size_t length)
{
	require(send(fd, bytes, length, MSG_NOSIGNAL) == (ssize_t)length, "send: %m");
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) > 0;
}

int tcp_accept(struct tcp_port port)
{
	poll_until(is_readable(port.fd));

	const int fd = accept4(port.fd, NULL, NULL, SOCK_CLOEXEC);

	require(fd >= 0, "accept: %m");
	return fd;
}

size_t tcp_read(int fd, void *bytes, size_t length)
{
	size_t done = 0;

	while (done < length) {
		poll_until(is_readable(fd));

		ssize_t got = recv(fd, (char *)bytes + done, length - done, 0);

		if (got <= 0)
			break;
		done += (size_t)got;
	}
	return done;
}

void tcp_await_hang_up(int fd)
{
	char discarded[256];

	while (tcp_read(fd, discarded, sizeof(discarded)) == sizeof(discarded))
		;
}
