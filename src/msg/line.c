#include "msg/line.h"

#include "msg/endpoint.h"
#include "util/fd.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>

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
	} else if (!conn->nic) {
		dial_take_answer(conn, record);
	} else if (record->type == RECORD_OFFER) {
		lane_take_offer(&conn->lanes[record->offer.lane], &record->offer);
	} else if (record->type == RECORD_READY) {
		lane_take_ready(&conn->lanes[record->offer.lane], record->offer.epoch);
	} else if (record->type == RECORD_GOODBYE) {
		take_last_packets(conn);
		conn_take_goodbye(conn, &record->goodbye);
	} else {
		conn_violation(conn, "it said hello twice");
	}
}

static void take_nonsense(struct line *line, int error)
{
	bool other_version = error == -EPROTONOSUPPORT;

	if (!line->conn)
		listen_refuse(line, other_version ? FAREWELL_VERSION : FAREWELL_PROTOCOL);
	else if (other_version)
		conn_end(line->conn, -EPROTO, FAREWELL_VERSION,
			 "the peer speaks another protocol version");
	else if (!line->conn->nic)
		conn_end(line->conn, -EPROTO, FAREWELL_PROTOCOL,
			 "what listens there is not an adverb endpoint");
	else
		conn_violation(line->conn, "a set-up record is malformed");
}

static void hung_up(struct line *line)
{
	struct conn *conn = line->conn;

	line_close(line);
	if (!conn)
		return;
	take_last_packets(conn);
	if (conn->announced)
		conn_end(conn, -ECONNRESET, FAREWELL_FAILED, "the peer died or was cut off");
	else
		conn_end(conn, -ECONNABORTED, FAREWELL_FAILED, "the peer hung up during set-up");
}

static void readable(struct watch *watch)
{
	struct line *line = container_of(watch, struct line, watch);
	struct adv_ep *ep = line->ep;
	ssize_t got = recv(watch->fd, line->bytes + line->filled, RECORD_MAX - line->filled, 0);

	if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
		hung_up(line);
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

void line_send(struct line *line, const struct record *record)
{
	uint8_t bytes[RECORD_MAX];
	size_t size = record_encode(bytes, record);

	/* Records answer each other, so the socket fills only if the peer asks and never reads. */
	if (send(line->watch.fd, bytes, size, MSG_NOSIGNAL) != (ssize_t)size)
		shutdown(line->watch.fd, SHUT_RDWR);
}
