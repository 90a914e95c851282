#include "msg/connect/control_socket.h"

#include "util/fd.h"
#include "util/number.h"

#include <errno.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <stdlib.h>

enum { KEEPALIVE_PROBES = 3, KEEPALIVE_SECONDS_MAX = 32767 };

static void set_option(const struct control_socket *socket, int level, int name, int value)
{
	setsockopt(socket->watch.fd, level, name, &value, sizeof(value));
}

/* The peer's kernel answers, so a peer that is stopped is spared and a dead host is not. */
void control_socket_keep_alive(const struct control_socket *socket, const struct tune *tune,
			       bool carries_frames)
{
	const int idle =
		(int)min_i64((tune->keepalive + SECOND - 1) / SECOND, KEEPALIVE_SECONDS_MAX);
	const int interval = (idle + KEEPALIVE_PROBES - 1) / KEEPALIVE_PROBES;

	set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, idle);
	set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
	set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
	set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT,
		   carries_frames ? 0 : (idle + KEEPALIVE_PROBES * interval) * 1000);
	set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

void control_socket_adopt(struct control_socket *socket, int fd, const struct tune *tune)
{
	*socket = (struct control_socket){ .watch.fd = fd };
	set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
	control_socket_keep_alive(socket, tune, false);
}

static void forget_partial(struct control_socket *socket)
{
	free(socket->partial);
	socket->partial = NULL;
	socket->filled = 0;
}

static enum control_result keep_partial(struct control_socket *socket, const uint8_t *bytes,
					uint32_t filled)
{
	if (filled == 0)
		return CONTROL_NOTHING;
	socket->partial = malloc(filled);
	if (!socket->partial) {
		socket->error = ENOMEM;
		return CONTROL_LOST;
	}
	memcpy(socket->partial, bytes, filled);
	socket->filled = filled;
	return CONTROL_NOTHING;
}

enum control_result control_socket_read(struct control_socket *socket, struct record *record)
{
	uint8_t bytes[RECORD_MAX] = { 0 };
	uint32_t filled = socket->filled;
	int size;

	if (socket->partial)
		memcpy(bytes, socket->partial, filled);
	forget_partial(socket);
	while ((size = record_size(bytes, filled)) > (int)filled) {
		const ssize_t got =
			recv(socket->watch.fd, bytes + filled, (size_t)size - filled, 0);

		if (got < 0 && (errno == EAGAIN || errno == EINTR))
			return keep_partial(socket, bytes, filled);
		if (got < 0)
			socket->error = errno;
		if (got <= 0)
			return CONTROL_LOST;
		filled += (uint32_t)got;
	}
	if (size == -EPROTONOSUPPORT) {
		socket->error = bytes[4];
		return CONTROL_OTHER_VERSION;
	}
	return size > 0 && record_decode(bytes, record) ? CONTROL_RECORD : CONTROL_MALFORMED;
}

void control_socket_send(struct control_socket *socket, const struct record *record)
{
	uint8_t bytes[RECORD_MAX];
	const size_t size = record_encode(bytes, record);
	/* Records answer each other, so the socket fills only if the peer asks and never reads. */
	const ssize_t sent = send(socket->watch.fd, bytes, size, MSG_NOSIGNAL);

	if (sent == (ssize_t)size)
		return;
	if (sent < 0 && errno != EAGAIN && errno != EPIPE)
		socket->error = errno;
	shutdown(socket->watch.fd, SHUT_RDWR);
}

int control_socket_detach(struct control_socket *socket, struct loop *loop)
{
	const int fd = socket->watch.fd;

	reactor_forget(&loop->reactor, &socket->watch);
	forget_partial(socket);
	socket->watch.fd = -1;
	return fd;
}

void control_socket_close(struct control_socket *socket, struct loop *loop)
{
	int fd = control_socket_detach(socket, loop);

	fd_close(&fd);
}

void control_socket_abandon(struct control_socket *socket, struct loop *loop)
{
	const struct linger reset = { .l_onoff = 1 };

	if (control_socket_is_open(socket))
		setsockopt(socket->watch.fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	control_socket_close(socket, loop);
}

void control_socket_say_goodbye(struct control_socket *socket, struct loop *loop,
				const struct goodbye *goodbye)
{
	uint8_t unread[RECORD_MAX];

	if (!control_socket_is_open(socket))
		return;
	set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, INT_MAX);
	control_socket_send(socket,
			    &(struct record){ .type = RECORD_GOODBYE, .goodbye = *goodbye });
	/* Unread bytes would make the close a reset, and a lost goodbye would not be sent again. */
	for (int i = 0; i < 64 && recv(socket->watch.fd, unread, sizeof(unread), 0) > 0; i++)
		continue;
	control_socket_close(socket, loop);
}
