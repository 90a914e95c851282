#include "msg/connect/records.h"

#include "msg/connect/dial.h"
#include "msg/connect/ending.h"
#include "msg/connect/fallback.h"
#include "msg/transport/upcalls.h"
#include "util/error.h"

enum { RECORDS_PER_TURN = 16 };

void pipe_send_record(struct peer *peer, const struct record *record)
{
	struct conn *conn = conn_of(peer);

	conn->has_said_ready |= record->type == RECORD_READY;
	if (conn->is_greeted && control_socket_is_open(&conn->socket))
		control_socket_send(&conn->socket, record);
}

void pipe_took_record(struct peer *peer, const struct record *record)
{
	if (record->type == RECORD_GOODBYE)
		ending_take_goodbye(conn_of(peer), &record->goodbye);
	else
		pipe_violated(peer, "a record is out of place");
}

void pipe_lost_socket(struct peer *peer, int error)
{
	struct conn *conn = conn_of(peer);

	reactor_forget(&conn_loop(conn)->reactor, &conn->socket.watch);
	conn->socket.error = error;
	conn->has_lost_socket = true;
	peer_change(peer);
}

static void take_record(struct conn *conn, const struct record *record)
{
	const bool dials = conn_dials(conn);

	if (!conn->is_greeted) {
		dial_take_answer(conn, record);
	} else if (record->type == RECORD_GOODBYE) {
		if (conn->pipe)
			conn->pipe->ops->drain(conn->pipe);
		ending_take_goodbye(conn, &record->goodbye);
	} else if (record->type == RECORD_HELLO && !dials) {
		fallback_take_hello(conn, &record->hello);
	} else if (record->type == RECORD_UNFIT && dials) {
		fallback_take_unfit(conn, &record->goodbye);
	} else if (conn->phase == PHASE_FALLING_BACK || conn->pipe_is_unfit) {
		/* Any other record is for the pipe that has been given up. */
		if (record->type == RECORD_WELCOME && dials && !conn->pipe_is_unfit)
			dial_take_answer(conn, record);
	} else if (record->type == RECORD_HELLO || record->type == RECORD_WELCOME ||
		   record->type == RECORD_UNFIT || !conn->pipe->ops->take_record) {
		pipe_violated(&conn->peer, "a record is out of place");
	} else {
		conn->pipe->ops->take_record(conn->pipe, record);
	}
}

static void take_nonsense(struct conn *conn, enum control_result result)
{
	struct peer *peer = &conn->peer;

	if (conn->is_greeted) {
		pipe_violated(peer, "a record is malformed");
	} else if (conn->phase == PHASE_ESTABLISHED) {
		peer_end(peer, -ECONNRESET, FAREWELL_FAILED,
			 "the peer has gone, and something else has its address");
	} else if (result == CONTROL_OTHER_VERSION) {
		error_describe(EPROTO,
			       "the peer speaks protocol version %d, and this library version %d: "
			       "run one release of adverb at both ends",
			       conn->socket.error, WIRE_VERSION);
		peer_end(peer, -EPROTO, FAREWELL_VERSION, error_sentence());
	} else {
		peer_end(peer, -EPROTO, FAREWELL_PROTOCOL,
			 "what listens there is not an adverb endpoint");
	}
}

static void socket_is_readable(struct watch *watch)
{
	struct conn *conn = container_of(watch, struct conn, socket.watch);
	struct record record;

	/* A record may close the socket, replace it, or give it to the pipe. */
	for (int i = 0;
	     i < RECORDS_PER_TURN && watch->ready == socket_is_readable && !conn_is_ending(conn);
	     i++) {
		const enum control_result result = control_socket_read(&conn->socket, &record);

		if (result == CONTROL_NOTHING)
			break;
		if (result == CONTROL_RECORD)
			take_record(conn, &record);
		else if (result == CONTROL_LOST)
			pipe_lost_socket(&conn->peer, conn->socket.error);
		else
			take_nonsense(conn, result);
	}
}

int records_await(struct conn *conn)
{
	struct loop *loop = conn_loop(conn);
	const int ret =
		reactor_watch(&loop->reactor, &conn->socket.watch, EPOLLIN, socket_is_readable);

	if (ret)
		control_socket_close(&conn->socket, loop);
	return ret ? fail(-ret, "cannot watch a socket: %m") : 0;
}
