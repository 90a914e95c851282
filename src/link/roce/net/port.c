#include "link/roce/net/port.h"

#include "link/roce/net/reuseport_group.h"
#include "link/roce/net/socket.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/fd_passing.h"

#include <fcntl.h>
#include <poll.h>

/* A port outlives its last holder by a moment. */
#define PATIENCE_WHILE_TAKEN (250 * MILLISECOND)
#define PATIENCE_WITH_HOLDERS (5 * SECOND)

enum { ANSWER_PATIENCE_MS = 200, RECEIVE_BUFFER = 4 * MIB };

static void welcome(struct watch *listener)
{
	const struct port *port = container_of(listener, struct port, listener);
	int newcomer;
	pid_t pid;

	while ((newcomer = fd_own(
			accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK))) >= 0) {
		if (local_check_user(newcomer, &pid) == 0)
			fds_send(newcomer, "", 1, &port->port_group, 1);
		fd_close(&newcomer);
	}
}

static int receive_port_group(int socket)
{
	char byte;
	int port_group;

	if (fds_receive(socket, &byte, 1, &port_group, 1, 0) < 0)
		return -EAGAIN;
	return port_group >= 0 ? port_group
			       : fail(EMFILE, "sharing the UDP port needs more free descriptors");
}

/* -EAGAIN if no holder has answered. */
static int ask_holders(const struct link_settings *settings, const struct name *name)
{
	struct pollfd answer = { .fd = local_connect(name), .events = POLLIN };
	int port_group = -EAGAIN;
	pid_t pid;

	if (answer.fd >= 0 && local_check_user(answer.fd, &pid))
		port_group =
			fail(EADDRINUSE, "another user has UDP port %u: choose one with --udp-port",
			     settings->udp_port);
	else if (answer.fd >= 0 && poll(&answer, 1, ANSWER_PATIENCE_MS) > 0)
		port_group = receive_port_group(answer.fd);
	else if (answer.fd != -ECONNREFUSED) /* they may all be stopped */
		port_group = reuseport_group_seize(settings);
	fd_close(&answer.fd);
	return port_group;
}

static int found_port(const struct link_settings *settings, int listener)
{
	int port_group = listen(listener, SOMAXCONN)
				 ? fail(errno, "cannot listen on a Unix socket: %m")
				 : reuseport_group_create(settings, listener);

	if (port_group != -EADDRINUSE)
		return port_group;
	return fail(EADDRINUSE,
		    "another user, another fabric or the kernel's Soft-RoCE has UDP port %u: "
		    "choose one with --udp-port",
		    settings->udp_port);
}

static int get_port_group(const struct link_settings *settings, enum port_need need)
{
	const struct name name = names_for(settings->fabric, "udp", NULL, settings->udp_port);
	const struct timespec nap = clock_timespec(MILLISECOND);

	for (const int64_t start = clock_now();; nanosleep(&nap, NULL)) {
		int listener = local_bind(&name, SOCK_SEQPACKET), port_group = listener;

		if (listener >= 0)
			port_group = found_port(settings, listener);
		else if (listener == -EADDRINUSE)
			port_group = ask_holders(settings, &name);
		fd_close(&listener);

		const int64_t waited = clock_now() - start;

		if (port_group == -EAGAIN &&
		    waited > (need == PORT_NEEDED ? PATIENCE_WITH_HOLDERS : SECOND))
			return fail(ETIMEDOUT,
				    "every process that has UDP port %u is stopped: continue one, "
				    "or choose another port with --udp-port",
				    settings->udp_port);
		if (port_group != -EAGAIN && (port_group != -EADDRINUSE || need == PORT_WANTED ||
					      waited > PATIENCE_WHILE_TAKEN))
			return port_group;
	}
}

static int take_place(struct port *port, uint32_t qpn)
{
	socklen_t size = sizeof(port->buffer);
	int socket = reuseport_group_socket_for(port->port_group, qpn, &port->listener.fd);

	if (socket < 0)
		return socket;
	port->packets.fd = socket;
	option_set(socket, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER); /* as far as rmem_max lets it */
	/* Edge-triggered, or a holder that is out of descriptors would spin. */
	if (getsockopt(socket, SOL_SOCKET, SO_RCVBUF, &port->buffer, &size) ||
	    reactor_watch(port->reactor, &port->listener, EPOLLIN | EPOLLET, welcome))
		return fail(errno, "cannot watch the sockets of the UDP port: %m");
	return 0;
}

static int copy_port_group(int port_group)
{
	const int copy = fd_own(fcntl(port_group, F_DUPFD_CLOEXEC, 0));

	return copy >= 0 ? copy : fail(errno, "cannot share the UDP port: %m");
}

int port_join(struct port *port, const struct link_settings *settings, struct reactor *reactor,
	      uint32_t qpn, enum port_need need, int held_port_group)
{
	*port = (struct port){ reactor,
			       held_port_group < 0 ? get_port_group(settings, need)
						   : copy_port_group(held_port_group),
			       .listener.fd = -1, .packets.fd = -1 };

	int ret = port->port_group < 0 ? port->port_group : take_place(port, qpn);

	if (ret)
		port_leave(port);
	return ret;
}

void port_leave(struct port *port)
{
	reactor_discard(port->reactor, &port->packets);
	fd_close(&port->port_group);
	reactor_discard(port->reactor, &port->listener);
}
