#include "msg/connect/resume.h"

#include "msg/connect/dial.h"
#include "msg/connect/hello.h"
#include "msg/connect/liveness.h"
#include "msg/connect/outage.h"
#include "msg/connect/records.h"
#include "msg/transport/upcalls.h"
#include "util/error.h"

/*
 * A dialler on another host that hangs up has died, unless a relay between us did it. One that
 * resets has died too if it left our frames unread. A living dialler calls again within these.
 */
#define GRACE_AFTER_HANG_UP SECOND
#define GRACE_AFTER_RESET (3 * SECOND)

bool resume_is_hopeless(const struct conn *conn)
{
	return conn->is_neighbour && liveness_look(conn->peer.incarnation) == LIVENESS_ABSENT;
}

static void end_with_peer(struct conn *conn)
{
	peer_end(&conn->peer, -ECONNRESET, FAREWELL_FAILED, "the peer died or was cut off");
}

/* A dying process closes its descriptors one by one, so one look is not enough. */
static void look_for_dialler(struct timer *timer)
{
	struct conn *conn = container_of(timer, struct conn, dial.retry);

	if (resume_is_hopeless(conn))
		end_with_peer(conn);
	else
		conn_back_off(conn, look_for_dialler);
}

static void stall(struct conn *conn, int error)
{
	error_describe(error, error ? "its socket failed: %m" : "its socket was closed");
	pipe_stalled(&conn->peer, error_sentence());
	conn->pipe->ops->socket_changed(conn->pipe, -1);
}

/* On verbs the dialler comes up first, and its CONFIRM may be lost with the socket. */
static bool awaits_confirmation(const struct conn *conn)
{
	return conn->phase == PHASE_STARTING && conn->has_said_ready && !conn->pipe_is_unfit &&
	       !conn_dials(conn);
}

static void await_dialler(struct conn *conn, int error)
{
	struct pipe *pipe = conn->pipe;

	list_mark(&conn->connector->socketless, &conn->socketless);
	if (conn->is_neighbour)
		conn_back_off(conn, look_for_dialler);
	if (!conn->is_neighbour && error == 0)
		outage_limit(conn, GRACE_AFTER_HANG_UP);
	else if (awaits_confirmation(conn) ||
		 (!conn->is_neighbour && error == ECONNRESET && pipe->ops->reads_socket &&
		  !pipe->ops->has_delivered(pipe, SCOPE_ALL)))
		outage_limit(conn, GRACE_AFTER_RESET);
}

void resume_after_loss(struct conn *conn)
{
	const int error = conn->socket.error;
	const bool dials = conn_dials(conn);

	conn->has_lost_socket = false;
	if (conn->pipe)
		conn->pipe->ops->drain(conn->pipe);
	if (conn_is_ending(conn))
		return;
	if (conn->phase == PHASE_MEETING && conn->dial.is_persistent) {
		dial_again(conn);
		return;
	}
	if (conn->phase != PHASE_ESTABLISHED && !awaits_confirmation(conn))
		peer_end(&conn->peer, -ECONNABORTED, FAREWELL_FAILED,
			 "the peer hung up during set-up");
	else if (!dials && resume_is_hopeless(conn))
		end_with_peer(conn);
	else
		stall(conn, error);
	control_socket_abandon(&conn->socket, conn_loop(conn));
	if (conn_is_ending(conn))
		return;
	if (dials)
		dial_again(conn);
	else
		await_dialler(conn, error);
}

void resume_on_new_socket(struct conn *conn)
{
	struct loop *loop = conn_loop(conn);

	conn_stop_dialling(conn);
	outage_limit(conn, 0);
	list_unmark(&conn->connector->socketless, &conn->socketless);
	conn->connector->redials++;
	conn->is_greeted = true;
	if (conn->pipe->ops->reads_socket) {
		reactor_forget(&loop->reactor, &conn->socket.watch);
		control_socket_keep_alive(&conn->socket, &loop->tune, true);
	}
	conn->pipe->ops->socket_changed(conn->pipe, conn->socket.watch.fd);
}

/* Only the dialler has been told the secret. */
static struct conn *find_resumed(const struct connector *connector, const struct hello *hello)
{
	struct peer *peer = peer_at(&connector->core->peers, hello->peer_token & TOKEN_INDEX_MASK);
	struct conn *conn = peer ? conn_of(peer) : NULL;

	return conn && conn->pipe && !conn_is_ending(conn) && !conn_dials(conn) &&
			       conn->secret == hello->secret && conn->token == hello->peer_token &&
			       conn->peer_token == hello->token &&
			       peer->incarnation == hello->incarnation
		       ? conn
		       : NULL;
}

void resume_take_hello(struct connector *connector, struct caller *caller,
		       const struct hello *hello)
{
	struct conn *conn = find_resumed(connector, hello);

	/* The old socket may hold the last step of set-up, or a goodbye. */
	if (conn && conn->socket.watch.ready)
		conn->socket.watch.ready(&conn->socket.watch);
	/* Only a dialler that has come up resumes. */
	if (conn && !conn_is_ending(conn) && awaits_confirmation(conn))
		conn->pipe->ops->take_record(conn->pipe,
					     &(struct record){ .type = RECORD_CONFIRM });
	if (!conn || conn->phase != PHASE_ESTABLISHED || conn_is_ending(conn)) {
		error_point_at("it tried to resume a connection that has ended, or is not its own");
		listener_refuse(caller, REFUSED_RESUME);
		return;
	}
	if (!serial_before(conn->attempt, hello->attempt)) { /* a later one has overtaken it */
		control_socket_abandon(&caller->socket, connector->loop);
		return;
	}
	if (control_socket_is_open(&conn->socket)) { /* the dialler noticed first */
		stall(conn, ECONNRESET);
		control_socket_abandon(&conn->socket, connector->loop);
	}
	conn->has_lost_socket = false;
	conn->attempt = hello->attempt;
	conn->seen = caller->seen;
	conn->socket = (struct control_socket){ .watch.fd = control_socket_detach(
							&caller->socket, connector->loop) };
	if (records_await(conn))
		return;

	const struct record welcome = hello_make(conn, RECORD_WELCOME);

	control_socket_send(&conn->socket, &welcome);
	resume_on_new_socket(conn);
}

void resume_forget_predecessors(struct connector *connector, const struct caller *caller,
				const struct hello *hello)
{
	list_for_each(struct conn, conn, &connector->socketless, socketless.node) {
		if (conn->peer.incarnation == hello->incarnation) {
			if (conn->is_symmetric && hello->flags & HELLO_SYMMETRIC)
				peer_end(&conn->peer, -ECONNRESET, FAREWELL_FAILED,
					 "the peer ended it while the link was broken");
		} else if (!conn->is_neighbour && strcmp(conn->address, hello->address) == 0 &&
			   address_has_same_host(&conn->seen, &caller->seen)) {
			peer_end(&conn->peer, -ESTALE, FAREWELL_STALE,
				 "another run of the peer has called from its address");
		}
	}
}
