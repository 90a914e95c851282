#include "msg/connect/outage.h"

#include "msg/transport/upcalls.h"
#include "util/error.h"

#include <stdio.h>

/* Time is counted in steps, so a while in which this process was stopped counts as just one. */
#define STEP (250 * MILLISECOND)

static int64_t timeout_of(const struct conn *conn)
{
	const int64_t span = conn->timeout ? conn->timeout : conn_loop(conn)->tune.peer_timeout;

	return span < 0 ? NEVER : span;
}

static int64_t time_left(const struct conn *conn)
{
	const struct outage *outage = &conn->outage;

	return min_i64(timeout_of(conn), outage->limit ? outage->limit : NEVER) - outage->length;
}

static const char *what_is_late(const struct conn *conn)
{
	if (conn->phase == PHASE_ESTABLISHED)
		return "a broken link was not replaced in time";
	if (conn->pipe && conn->transport->ops->rdma)
		return "the peer answers over TCP, but its verbs device does not (RoCEv2 needs UDP "
		       "port 4791 open)";
	if (!control_socket_is_open(&conn->socket) && conn->dial.error == ECONNREFUSED)
		return "nobody was listening before the time ran out";
	if (conn->peer.reason[0])
		return "no link came up in time";
	return address_is_wildcard(&conn->seen)
		       ? "its host did not answer in time: it is down, or a firewall drops the port"
		       : "the peer did not answer in time: it is stopped, or has progress=off and "
			 "does not poll";
}

static void give_up(struct conn *conn)
{
	struct peer *peer = &conn->peer;

	if (conn->outage.limit && conn->outage.length < timeout_of(conn)) {
		peer_end(peer, -ECONNRESET, FAREWELL_FAILED, "the peer died or was cut off");
		return;
	}
	error_describe(ETIMEDOUT, "%s%s%s", what_is_late(conn), peer->reason[0] ? ": " : "",
		       peer->reason);
	peer_end(peer, -ETIMEDOUT, FAREWELL_TIMEOUT, error_sentence());
}

static void count_step(struct timer *timer);

static void take_next_step(struct conn *conn)
{
	struct outage *outage = &conn->outage;
	const int64_t step =
		outage->is_relinked ? STEP : max_i64(min_i64(time_left(conn), STEP), 0);

	timer_start(&conn_loop(conn)->timers, &outage->timer, outage->counted_at + step,
		    count_step);
}

static void count_step(struct timer *timer)
{
	struct conn *conn = container_of(timer, struct conn, outage.timer);
	struct outage *outage = &conn->outage;
	const int64_t now = clock_now();
	const bool was_stopped = now - timer->due > STEP;

	outage->length += (was_stopped ? timer->due : now) - outage->counted_at;
	outage->counted_at = now;
	if (was_stopped && time_left(conn) <= 0) /* the peer's answer may be waiting for us */
		timer_start(&conn_loop(conn)->timers, timer, now + STEP, count_step);
	else if (time_left(conn) <= 0 && !outage->is_relinked)
		give_up(conn);
	else
		take_next_step(conn);
}

void outage_begin(struct conn *conn)
{
	if (conn->outage.timer.running || conn_is_ending(conn))
		return;
	conn->outage = (struct outage){ .counted_at = clock_now() };
	take_next_step(conn);
}

void outage_retune(struct conn *conn)
{
	if (conn->outage.timer.running)
		take_next_step(conn);
}

void outage_limit(struct conn *conn, int64_t span)
{
	struct outage *outage = &conn->outage;

	outage->limit = span ? outage->length + span : 0;
	outage_retune(conn);
}

static void report(struct conn *conn, struct event *event)
{
	conn->latest_event = event->body.type;
	event_raise(&conn->peer.core->events, event);
}

void pipe_up(struct peer *peer)
{
	struct conn *conn = conn_of(peer);

	timer_stop(&conn_loop(conn)->timers, &conn->outage.timer);
	if (conn->phase != PHASE_ESTABLISHED) {
		conn->phase = PHASE_ESTABLISHED;
		conn->is_known = true;
		if (!conn_is_ending(conn))
			peer->reason[0] = '\0';
		peer_open(peer, conn->pipe, &conn->terms);
		report(conn, &conn->up);
		return;
	}
	stopwatch_stop(&peer->stalled, &peer->counters[COUNT_STALLED_NS]);
	if (conn->latest_event == ADV_EV_PEER_STALLED && peer->state == PEER_OPEN)
		report(conn, &conn->resumed);
	peer_schedule(peer);
}

void pipe_stalled(struct peer *peer, const char *cause)
{
	struct conn *conn = conn_of(peer);
	const bool was_up = !conn->outage.timer.running;

	if (conn_is_ending(conn))
		return;
	if (cause || was_up)
		snprintf(peer->reason, sizeof(peer->reason), "%s", cause ? cause : "");
	outage_begin(conn);
	conn->outage.is_relinked = false;
	outage_retune(conn);
	if (!was_up || conn->phase != PHASE_ESTABLISHED || peer->state != PEER_OPEN)
		return;
	peer->counters[COUNT_STALLS]++;
	stopwatch_start(&peer->stalled);
	if (!conn->resumed.queued.listed) {
		report(conn, &conn->stalled);
		return;
	}
	/* The program has not heard that the last stall ended, so it sees one long one. */
	event_withdraw(&peer->core->events, &conn->resumed);
	conn->latest_event = ADV_EV_PEER_STALLED;
}

void pipe_relinked(struct peer *peer)
{
	conn_of(peer)->outage.is_relinked = true;
}
