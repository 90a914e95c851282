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

static void say_goodbye(struct conn *conn, enum farewell farewell)
{
	struct record record = { .type = RECORD_GOODBYE,
				 .goodbye = { farewell, conn->inbox.received, conn->inbox.credit,
					      "" } };

	if (farewell != FAREWELL_ORDERLY)
		memcpy(record.goodbye.cause, conn->reason, REASON_MAX);
	line_send_last(conn->line, &record);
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
	list_unmark(&conn->ep->lineless, &conn->lineless);
	if (conn->line)
		say_goodbye(conn, farewell);
	for (enum lane_kind kind = 0; kind < LANE_KINDS; kind++) {
		if (conn->lanes[kind].state == LANE_EMPTY)
			timer_stop(&conn->ep->timers, &conn->lanes[kind].timer);
		lane_break(&conn->lanes[kind]);
	}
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
					   "no device of ours reaches one of the peer's: do the "
					   "two differ in ADVERB_FABRIC, ADVERB_LINK or "
					   "ADVERB_DEVICE?" },
		[FAREWELL_OTHER_USER] = { EACCES, "the peer runs as another user, and shared "
						  "memory serves one user" },
		[FAREWELL_TIMEOUT] = { ETIMEDOUT, "the peer gave up waiting for us" },
		[FAREWELL_FAILED] = { ECONNRESET, "the peer's device or memory failed it" },
		[FAREWELL_FORGOTTEN] = { ECONNRESET,
					 "the peer ended it while the link was broken" },
		[FAREWELL_NO_PATH] = { EHOSTUNREACH, "the peer's packets do not get through" },
	};
	int status = -meanings[goodbye->reason].code;

	if (conn->state >= CONN_ENDING)
		return;
	line_close(conn->line);
	conn->heard_goodbye = true;
	conn->last_received = goodbye->received;
	conn->last_credit = goodbye->credit;
	if (!conn->announced && (status == 0 || status == -ECONNRESET))
		status = -ECONNABORTED;
	error_describe(-status, "%s%s%s%s", meanings[goodbye->reason].reason,
		       goodbye->cause[0] ? " (it says: " : "", goodbye->cause,
		       goodbye->cause[0] ? ")" : "");
	conn_end(conn, status, FAREWELL_ORDERLY, error_sentence());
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
	uint32_t bucket = 0;

	/* A goodbye is the last acknowledgement, and what has arrived has been flushed. */
	if (conn->heard_goodbye)
		outbox_take_progress(conn, (uint16_t)conn->last_received,
				     (uint16_t)conn->last_credit);
	sends_advance(conn);
	conn->state = CONN_ENDED;
	conn->hungry = false;
	for (struct op *op; (op = op_table_next(&conn->receives, &bucket));)
		op_stop(op, -ECONNRESET, false);
	while (!list_empty(&conn->ops))
		op_stop(list_first(&conn->ops, struct op, in_conn), -ECONNRESET, false);
	conn->down.body.len = messages_orphan(conn);
	trunk_leave(conn);
	outbox_free(conn);
	bulk_free(conn);
	quota_close(conn);
	list_unmark(&ep->active, &conn->active);
	list_unmark(&ep->ops.starved, &conn->starved);
	ep->counters.peers--;
	if (!conn->known) {
		conn_free(conn);
		return;
	}
	if (conn->has_new_run && !conn->discards)
		dial_new_run(conn);
	conn->latest_event = conn->down.body.type;
	event_raise(&ep->events, &conn->down);
}
