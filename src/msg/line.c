#include "msg/line.h"

#include "msg/endpoint.h"
#include "util/fd.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>

enum { KEEPALIVE_PROBES = 3, KEEPALIVE_SECONDS_MAX = 32767 };

/* The connection ends next, and what the peer sent before that must not be flushed with it. */
static void take_last_packets(struct conn *conn)
{
	if (conn->nic)
		progress_drain(conn->ep, conn->nic);
}

static void take_record(struct line *line, const struct record *record)
{
	struct conn *conn = line->conn;

	if (!conn) {
		listen_take_hello(line, record);
	} else if (!line->greeted) {
		dial_take_answer(conn, record);
	} else if (record->type == RECORD_OFFER) {
		lane_take_offer(&conn->lanes[record->offer.lane], &record->offer);
	} else if (record->type == RECORD_READY) {
		lane_take_ready(&conn->lanes[record->offer.lane], record->offer.epoch);
	} else if (record->type == RECORD_TRUNK || record->type == RECORD_TARGET) {
		trunk_take_record(conn, record);
	} else if (record->type == RECORD_GOODBYE) {
		take_last_packets(conn);
		conn_take_goodbye(conn, &record->goodbye);
	} else {
		conn_violation(conn, "a set-up record is out of place");
	}
}

static void take_nonsense(struct line *line, int error)
{
	bool other_version = error == -EPROTONOSUPPORT;

	if (!line->conn)
		listen_refuse(line, other_version ? FAREWELL_VERSION : FAREWELL_PROTOCOL);
	else if (line->conn->nic && !line->greeted)
		conn_end(line->conn, -ECONNRESET, FAREWELL_FAILED,
			 "the peer has gone, and something else has its address");
	else if (other_version)
		conn_end(line->conn, -EPROTO, FAREWELL_VERSION,
			 "the peer speaks another protocol version");
	else if (!line->conn->nic)
		conn_end(line->conn, -EPROTO, FAREWELL_PROTOCOL,
			 "what listens there is not an adverb endpoint");
	else
		conn_violation(line->conn, "a set-up record is malformed");
}

static void hung_up(struct line *line, int error)
{
	struct conn *conn = line->conn;

	line_close(line);
	if (!conn)
		return;
	take_last_packets(conn);
	resume_after_loss(conn, error);
}

static void readable(struct watch *watch)
{
	struct line *line = container_of(watch, struct line, watch);
	struct adv_ep *ep = line->ep;
	ssize_t got = recv(watch->fd, line->bytes + line->filled, RECORD_MAX - line->filled, 0);

	if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
		hung_up(line, got == 0 ? line->error : errno);
	if (got <= 0)
		return;
	line->filled += (size_t)got;
	ep->line_in_hand = line; /* closing it clears this */
	while (ep->line_in_hand) {
		struct record record;
		int size = record_decode(line->bytes, line->filled, &record);

		if (size < 0)
			take_nonsense(line, size);
		if (size <= 0)
			break;
		line->filled -= (size_t)size;
		memmove(line->bytes, line->bytes + size, line->filled);
		take_record(line, &record);
	}
	ep->line_in_hand = NULL;
}

static int await(struct line *line, uint32_t events, void (*ready)(struct watch *watch))
{
	int ret = reactor_watch(&line->ep->reactor, &line->watch, events, ready);

	return ret ? fail(-ret, "cannot watch a socket: %m") : 0;
}

int line_await_connect(struct line *line, void (*connected)(struct watch *watch))
{
	return await(line, EPOLLOUT, connected);
}

int line_await_records(struct line *line)
{
	return await(line, EPOLLIN, readable);
}

/* The peer's kernel answers, so one that is not polling is spared and a dead host is not. */
void line_keep_alive(const struct line *line)
{
	const int fd = line->watch.fd, on = 1;
	const int idle = (int)min_i64((line->ep->tune.keepalive + SECOND - 1) / SECOND,
				      KEEPALIVE_SECONDS_MAX);
	const int interval = (idle + KEEPALIVE_PROBES - 1) / KEEPALIVE_PROBES;
	const int milliseconds = (idle + KEEPALIVE_PROBES * interval) * 1000;

	setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle, sizeof(idle));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &interval, sizeof(interval));
	setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof(milliseconds));
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
}

struct line *line_open(struct adv_ep *ep, int socket, struct conn *conn)
{
	struct line *line = calloc(1, sizeof(*line));
	const int on = 1;

	if (!line) {
		fd_close(&socket);
		return fail_null(ENOMEM, "no memory for a connection");
	}
	line->watch.fd = socket;
	line->ep = ep;
	setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	line_keep_alive(line);
	if (line_await_records(line)) {
		line_close(line);
		return NULL;
	}
	line->conn = conn;
	if (conn)
		conn->line = line;
	return line;
}

void line_close(struct line *line)
{
	struct adv_ep *ep = line->ep;

	if (line->conn)
		line->conn->line = NULL;
	if (ep->line_in_hand == line)
		ep->line_in_hand = NULL;
	ep->caller_count -= line->caller.listed;
	list_unmark(&ep->callers, &line->caller);
	timer_stop(&ep->timers, &line->caller_timeout);
	reactor_discard(&ep->reactor, &line->watch);
	free(line);
}

void line_abandon(struct line *line)
{
	const struct linger reset = { .l_onoff = 1 };

	setsockopt(line->watch.fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	line_close(line);
}

void line_send(struct line *line, const struct record *record)
{
	uint8_t bytes[RECORD_MAX];
	size_t size = record_encode(bytes, record);

	/* Records answer each other, so the socket fills only if the peer asks and never reads. */
	const ssize_t sent = send(line->watch.fd, bytes, size, MSG_NOSIGNAL);

	if (sent == (ssize_t)size)
		return;
	if (sent < 0 && errno != EAGAIN && errno != EPIPE)
		line->error = errno;
	shutdown(line->watch.fd, SHUT_RDWR);
}

void line_send_last(struct line *line, const struct record *record)
{
	line_send(line, record);
	/* Unread bytes would make the close a reset, and a lost goodbye would not be sent again. */
	recv(line->watch.fd, line->bytes, sizeof(line->bytes), 0);
	line_close(line);
}
