#include "msg/connect/fallback.h"

#include "msg/connect/hello.h"
#include "msg/transport/upcalls.h"
#include "util/error.h"

#include <stdio.h>

void pipe_failed(struct peer *peer, int status)
{
	struct conn *conn = conn_of(peer);

	if (conn->phase != PHASE_STARTING || !conn->has_next) {
		peer_fail(peer, status);
	} else if (!conn->pipe_is_unfit) {
		snprintf(conn->fallback_cause, sizeof(conn->fallback_cause), "%s",
			 error_sentence());
		conn->pipe_is_unfit = true;
		peer_change(peer);
	}
}

static void drop_pipe(struct conn *conn)
{
	conn->pipe_is_unfit = false;
	if (conn->phase == PHASE_STARTING)
		conn->connector->fallbacks++;
	conn->phase = PHASE_FALLING_BACK;
	if (conn->pipe)
		conn->pipe->ops->close(conn->pipe);
}

void fallback_begin(struct conn *conn)
{
	struct record record = { .type = RECORD_UNFIT, .goodbye.reason = FAREWELL_FAILED };

	if (conn->phase == PHASE_ESTABLISHED) { /* it came up as it failed */
		peer_end(&conn->peer, -ECONNRESET, FAREWELL_FAILED, conn->fallback_cause);
		return;
	}
	drop_pipe(conn);
	if (conn_dials(conn)) {
		conn->unfit |= (uint8_t)(1U << conn->transport->index);
		record = hello_make(conn, RECORD_HELLO);
	} else {
		memcpy(record.goodbye.cause, conn->fallback_cause, REASON_MAX);
	}
	control_socket_send(&conn->socket, &record);
}

void fallback_take_unfit(struct conn *conn, const struct goodbye *unfit)
{
	if (conn->phase != PHASE_FALLING_BACK)
		pipe_failed(&conn->peer, fail(EHOSTUNREACH, "the peer cannot use %s: %s",
					      conn->transport->ops->name, unfit->cause));
}

void fallback_take_hello(struct conn *conn, const struct hello *hello)
{
	struct choice choice;

	if (conn->phase == PHASE_ESTABLISHED || !conn->has_next ||
	    hello->token != conn->peer_token || hello->incarnation != conn->peer.incarnation ||
	    ++conn->fallbacks >= REACHES_MAX) {
		pipe_violated(&conn->peer, "a hello is out of place");
		return;
	}
	drop_pipe(conn);
	if (!conn->fallback_cause[0])
		memcpy(conn->fallback_cause, hello->cause, REASON_MAX);
	if (hello_choose(&conn->connector->transports, conn->socket.watch.fd, hello, &choice))
		hello_accept(conn, hello, &choice);
	else
		peer_end(&conn->peer, -EHOSTUNREACH, FAREWELL_UNREACHABLE, error_sentence());
}
