/* A connection whose socket is lost waits for another, and then replaces its QPs. */
#include "msg/endpoint.h"
#include "msg/line.h"
#include "msg/witness.h"

bool resume_is_hopeless(const struct conn *conn)
{
	return conn->is_neighbour && witness_look(conn->incarnation) == WITNESS_ABSENT;
}

static void end_with_peer(struct conn *conn)
{
	conn_end(conn, -ECONNRESET, FAREWELL_FAILED, "the peer died or was cut off");
}

/* A dying process closes its descriptors one by one, so one look is not enough. */
static void look_for_dialler(struct timer *timer)
{
	struct conn *conn = container_of(timer, struct conn, dial.retry);

	if (resume_is_hopeless(conn))
		end_with_peer(conn);
	else
		dial_pause(conn, look_for_dialler);
}

static void break_lanes(struct conn *conn, int error)
{
	error_describe(error, error ? "its socket failed: %m" : "its socket was closed");
	lane_fail(&conn->lanes[LANE_CONTROL], error_sentence());
	lane_break(&conn->lanes[LANE_BULK]);
}

void resume_after_loss(struct conn *conn, int error)
{
	const bool dials = conn->dial.addresses != NULL;

	if (conn->state >= CONN_ENDING)
		return;
	if (!conn->nic && conn->dial.persistent) {
		dial_again(conn);
	} else if (!conn->announced) {
		conn_end(conn, -ECONNABORTED, FAREWELL_FAILED, "the peer hung up during set-up");
	} else if (!dials && (conn->is_neighbour ? resume_is_hopeless(conn) : error == 0)) {
		end_with_peer(conn);
	} else {
		list_mark(&conn->ep->lineless, &conn->lineless);
		break_lanes(conn, error);
		if (dials)
			dial_again(conn);
		else if (conn->is_neighbour)
			dial_pause(conn, look_for_dialler);
	}
}

void resume_on_new_line(struct conn *conn)
{
	dial_stop(conn);
	list_unmark(&conn->ep->lineless, &conn->lineless);
	conn->ep->counters.redials++;
	conn->line->greeted = true;
	lane_restart(&conn->lanes[LANE_BULK]);
	lane_restart(&conn->lanes[LANE_CONTROL]);
}

void resume_take_hello(struct line *line, const struct hello *hello)
{
	struct conn *conn = conn_at(line->ep, hello->peer_token & TOKEN_INDEX_MASK);

	if (!conn || !conn->nic || conn->state >= CONN_ENDING || conn->dial.addresses ||
	    conn->token != hello->peer_token || conn->peer_token != hello->token ||
	    conn->incarnation != hello->incarnation) {
		listen_refuse(line, FAREWELL_FORGOTTEN);
		return;
	}
	if (!serial_before(conn->dial.attempt, hello->attempt)) { /* a later one has overtaken it */
		line_abandon(line);
		return;
	}
	if (conn->line) { /* the dialler noticed first */
		line_abandon(conn->line);
		break_lanes(conn, ECONNRESET);
	}
	conn->dial.attempt = hello->attempt;
	listen_welcome(line, conn,
		       &(struct choice){ conn->peer_nic_index, conn->nic_index, conn->path });
	resume_on_new_line(conn);
}

void resume_forget_predecessors(const struct line *line, const struct hello *hello)
{
	if (list_empty(&line->ep->lineless))
		return;

	const struct socket_ends ends = gids_of_socket(line->watch.fd);

	list_for_each(struct conn, conn, &line->ep->lineless, lineless.node) {
		if (conn->incarnation == hello->incarnation) {
			if (conn->symmetric && hello->flags & HELLO_SYMMETRIC)
				conn_end(conn, -ECONNRESET, FAREWELL_FAILED,
					 "the peer ended it while the link was broken");
		} else if (!conn->dial.addresses && !conn->is_neighbour &&
			   strcmp(conn->address, hello->address) == 0 &&
			   memcmp(conn->path.peer_gid.raw, ends.theirs.raw, GID_SIZE) == 0) {
			conn_end(conn, -ESTALE, FAREWELL_STALE,
				 "another run of the peer has called from its address");
		}
	}
}
