/* How a connection ends: say why, drain the QPs, finish each operation once, report DOWN. */
#include "msg/endpoint.h"
#include "msg/line.h"
#include "msg/send.h"

#include <stdio.h>

/* Whether a send that the program saw complete is still only here, as far as we know. */
static bool has_unconfirmed_sends(const struct conn *conn)
{
	return conn->outbox.messages != conn->outbox.credit && !outbox_has_arrived(conn);
}

COLD void conn_end(struct conn *conn, int status, enum farewell farewell, const char *reason)
{
	conn_close_bundle(conn);
	if (conn->state >= CONN_ENDING)
		return;
	conn->sends_lost = has_unconfirmed_sends(conn);
	conn->state = CONN_ENDING;
	conn->outbox.express = 0;
	conn->down.body.status = status;
	snprintf(conn->reason, sizeof(conn->reason), "%s", reason);
	timer_stop(&conn->ep->timers, &conn->timer);
	timer_stop(&conn->ep->timers, &conn->linger);
	dial_stop(conn);
	if (conn->line) {
		line_send(conn->line, &(struct record){ .type = RECORD_GOODBYE,
							.goodbye = { farewell, conn->inbox.received,
								     conn->inbox.credit } });
		line_close(conn->line);
	}
	lane_break(&conn->lanes[LANE_CONTROL]);
	lane_break(&conn->lanes[LANE_BULK]);
	conn_attend(conn);
}

COLD void conn_fail(struct conn *conn, int status)
{
	conn_end(conn, status, FAREWELL_FAILED, error_sentence());
}

COLD void conn_violation(struct conn *conn, const char *fault)
{
	char reason[REASON_MAX];

	snprintf(reason, sizeof(reason), "the peer broke the protocol: %s", fault);
	conn->deaf = true;
	conn_end(conn, -EPROTO, FAREWELL_PROTOCOL, reason);
}

void conn_take_goodbye(struct conn *conn, const struct goodbye *goodbye)
{
	static const struct {
		int code;
		const char *reason;
	} meanings[FAREWELL_KINDS] = {
		[FAREWELL_ORDERLY] = { 0, "the peer closed it" },
		[FAREWELL_PROTOCOL] = { EPROTO, "the peer says that we broke the protocol" },
		[FAREWELL_VERSION] = { EPROTO, "the peer speaks another protocol version" },
		[FAREWELL_FULL] = { ECONNREFUSED, "the peer has its limit of connections" },
		[FAREWELL_STALE] = { ESTALE, "another run of the endpoint is at that address" },
		[FAREWELL_CROSSED] = { EPROTO, "the peer says that two connections crossed" },
		[FAREWELL_UNREACHABLE] = { EHOSTUNREACH,
					   "no device of ours reaches the peer: it is on another "
					   "host, or in another network namespace or "
					   "ADVERB_FABRIC" },
		[FAREWELL_OTHER_USER] = { EACCES, "the peer runs as another user, and shared "
						  "memory serves one user" },
		[FAREWELL_TIMEOUT] = { ETIMEDOUT, "the peer gave up waiting for us" },
		[FAREWELL_FAILED] = { ECONNRESET, "the peer's device or memory failed it" },
	};
	int status = -meanings[goodbye->reason].code;

	if (conn->state >= CONN_ENDING)
		return;
	line_close(conn->line);
	conn->heard_goodbye = true;
	conn->goodbye = *goodbye;
	if (!conn->announced && (status == 0 || status == -ECONNRESET))
		status = -ECONNABORTED;
	conn_end(conn, status, FAREWELL_ORDERLY, meanings[goodbye->reason].reason);
	if (goodbye->received == conn->outbox.next_sequence ||
	    goodbye->credit == conn->outbox.messages)
		conn->sends_lost = false;
}

static void stop_lingering(struct conn *conn, int status)
{
	if (!conn->announced)
		conn_end(conn, status, FAREWELL_ORDERLY, "it was disconnected during set-up");
	else if (has_unconfirmed_sends(conn))
		conn_end(conn, status, FAREWELL_ORDERLY,
			 "it was disconnected before every send was known to have arrived");
	else
		conn_end(conn, 0, FAREWELL_ORDERLY, "it was disconnected");
}

static void lingered(struct timer *timer)
{
	stop_lingering(container_of(timer, struct conn, linger), -ETIMEDOUT);
}

void conn_disconnect(struct conn *conn, int64_t linger)
{
	int64_t due = clock_after(linger);

	conn_close_bundle(conn);
	conn->discards = true;
	messages_discard_waiting(conn);
	if (conn->state >= CONN_ENDING)
		return;
	if (linger == 0 || outbox_has_arrived(conn)) {
		stop_lingering(conn, -ECONNABORTED);
		return;
	}
	conn->state = CONN_CLOSING;
	conn->outbox.express = 0;
	conn->hungry = true;
	if (!conn->linger.running || due < conn->linger.due)
		timer_start(&conn->ep->timers, &conn->linger, due, lingered);
	/* Its completion shows that all before it has been placed, even if the peer is not polling.
	 */
	conn->inbox.ack_due = true;
	outbox_push(conn);
}

void conn_finalise(struct conn *conn)
{
	struct adv_ep *ep = conn->ep;

	/* A goodbye is the last acknowledgement, and what has arrived has been flushed. */
	if (conn->heard_goodbye)
		outbox_take_progress(conn, (uint16_t)conn->goodbye.received,
				     (uint16_t)conn->goodbye.credit);
	sends_advance(conn);
	conn->state = CONN_ENDED;
	conn->hungry = false;
	for (struct op_search search = { 0 };
	     op_table_next_from(&ep->receives, conn->handle, &search);)
		op_stop(search.found, -ECONNRESET, false);
	while (!list_empty(&conn->ops))
		op_stop(list_first(&conn->ops, struct op, in_conn), -ECONNRESET, false);
	conn->down.body.len = messages_orphan(conn);
	outbox_free(conn);
	if (conn->nic)
		nic_release_completions(conn->nic, lanes_completions(conn->depth));
	list_unmark(&ep->active, &conn->active);
	list_unmark(&ep->ops.starved, &conn->starved);
	ep->counters.peers--;
	if (!conn->known) {
		conn_free(conn);
		return;
	}
	conn->latest_event = ADV_EV_PEER_DOWN;
	event_raise(&ep->events, &conn->down);
}
