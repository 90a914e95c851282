#include "msg/connect/ending.h"

#include "msg/connect/dial.h"
#include "msg/core/output.h"
#include "msg/transport/upcalls.h"
#include "util/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { SENTENCES_KEPT = 1024 };

/* ---- The peer ends it ---- */

void ending_take_refusal(struct conn *conn, enum farewell reason, const char *cause)
{
	static const struct {
		int code;
		const char *sentence;
	} meanings[FAREWELL_KINDS] = {
		[FAREWELL_ORDERLY] = { 0, "the peer closed it" },
		[FAREWELL_PROTOCOL] = { EPROTO, "the peer says that we broke the protocol" },
		[FAREWELL_VERSION] = { EPROTO, "the peer speaks another protocol version" },
		[FAREWELL_FULL] = { ECONNREFUSED, "the peer has its limit of connections" },
		[FAREWELL_STALE] = { ESTALE, "another run of the endpoint is at that address" },
		[FAREWELL_CROSSED] = { EPROTO, "the peer says that two connections crossed" },
		[FAREWELL_UNREACHABLE] = { EHOSTUNREACH,
					   "the two ends have no transport in common: see the "
					   "option device, or ADVERB_DEVICE" },
		[FAREWELL_OTHER_USER] = { EACCES, "the peer runs as another user: it must tune "
						  "users=any to let this one in" },
		[FAREWELL_TIMEOUT] = { ETIMEDOUT, "the peer gave up waiting for us" },
		[FAREWELL_FAILED] = { ECONNRESET, "the peer's device or memory failed it" },
		[FAREWELL_FORGOTTEN] = { ECONNRESET,
					 "the peer ended it while the link was broken" },
		[FAREWELL_NO_PATH] = { EHOSTUNREACH, "the peer's packets do not get through" },
		[FAREWELL_OTHER_FABRIC] = { EHOSTUNREACH, "the two ends differ in ADVERB_FABRIC" },
		[FAREWELL_NO_DESCRIPTORS] = { ECONNREFUSED, "the peer has no descriptors left: "
							    "raise its ulimit -n" },
	};
	int code = meanings[reason].code;

	if (conn->phase != PHASE_ESTABLISHED && (code == 0 || code == ECONNRESET))
		code = ECONNABORTED;
	error_describe(code, "%s%s%s%s", meanings[reason].sentence, *cause ? " (it says: " : "",
		       cause, *cause ? ")" : "");
	conn->peer_has_closed = true;
	peer_end(&conn->peer, -code, FAREWELL_ORDERLY, error_sentence());
}

void ending_take_goodbye(struct conn *conn, const struct goodbye *goodbye)
{
	struct credit *credit = &conn->peer.credit;

	if (goodbye->received <= credit->sent.messages)
		credit->confirmed = max_u64(credit->confirmed, goodbye->received);
	conn->peer_sent = conn_is_ending(conn) ? 0 : goodbye->sent;
	ending_take_refusal(conn, goodbye->reason, goodbye->cause);
}

/* ---- The program ends it ---- */

static void stop_lingering(struct conn *conn, int status)
{
	struct peer *peer = &conn->peer;

	if (conn->phase != PHASE_ESTABLISHED)
		peer_end(peer, status, FAREWELL_ORDERLY, "it was disconnected during set-up");
	else if (peer_has_unconfirmed_sends(peer))
		peer_end(peer, status, FAREWELL_ORDERLY,
			 "it was disconnected before every send was known to have arrived");
	else
		peer_end(peer, 0, FAREWELL_ORDERLY, "it was disconnected");
}

static void lingered(struct timer *timer)
{
	stop_lingering(container_of(timer, struct conn, linger), -ETIMEDOUT);
}

/* Replies count too: the peer's large send may wait for one. A goodbye stands in for credit. */
static bool has_delivered_all(const struct conn *conn)
{
	const struct peer *peer = &conn->peer;
	const enum packet_scope scope =
		control_socket_is_open(&conn->socket) ? SCOPE_ALL_BUT_FLOW_CONTROL : SCOPE_ALL;

	return (conn->closing_ping && peer->credit.pings_answered >= conn->closing_ping) ||
	       (backlog_is_empty(&peer->backlog) &&
		(!peer->pipe || peer->pipe->ops->has_delivered(peer->pipe, scope)));
}

void ending_disconnect(struct conn *conn, int64_t linger)
{
	struct peer *peer = &conn->peer;
	const int64_t due = clock_after(linger);

	peer->discards = true;
	held_discard_waiting(peer);
	if (conn_is_ending(conn))
		return;
	output_flush(peer);
	if (linger == 0 || has_delivered_all(conn)) {
		stop_lingering(conn, -ECONNABORTED);
		return;
	}
	peer->state = PEER_CLOSING;
	if (!conn->linger.running || due < conn->linger.due)
		timer_start(&conn_loop(conn)->timers, &conn->linger, due, lingered);
	if (!conn->closing_ping)
		conn->closing_ping = credit_ping(peer);
	output_flush(peer);
}

/* ---- The steps ---- */

static void say_goodbye(struct conn *conn)
{
	const struct peer *peer = &conn->peer;
	struct pipe *pipe = conn->pipe;
	const bool carries_frames = pipe && pipe->ops->reads_socket && conn->is_greeted;
	struct goodbye goodbye = { peer->farewell, peer->credit.received.messages,
				   peer->credit.sent.messages, "" };

	if (peer->farewell != FAREWELL_ORDERLY)
		memcpy(goodbye.cause, peer->reason, REASON_MAX);
	if ((!carries_frames || pipe->ops->release_socket(pipe)) && !conn->peer_has_closed)
		control_socket_say_goodbye(&conn->socket, conn_loop(conn), &goodbye);
	control_socket_close(&conn->socket, conn_loop(conn));
}

static void leave(struct conn *conn)
{
	struct peer *peer = &conn->peer;
	struct timers *timers = &conn_loop(conn)->timers;

	conn->has_left = true;
	if (peer->pipe && !peer->is_deaf)
		peer->pipe->ops->drain(peer->pipe);
	/* Bytes in a shared ring reach no one once the peer has gone. */
	conn->sends_lost = peer->status != 0 || conn->peer_has_closed
				   ? peer->credit.confirmed != peer->credit.sent.messages &&
					     (peer->send || peer_has_unconfirmed_sends(peer))
				   : peer_has_unconfirmed_sends(peer);
	timer_stop(timers, &conn->outage.timer);
	timer_stop(timers, &conn->linger);
	conn_stop_dialling(conn);
	list_unmark(&conn->connector->socketless, &conn->socketless);
	say_goodbye(conn);
	if (peer->pipe)
		peer_leave_pipe(peer);
	if (conn->pipe)
		conn->pipe->ops->close(conn->pipe);
}

void pipe_closed(struct peer *peer)
{
	struct conn *conn = conn_of(peer);

	conn->pipe = peer->pipe = NULL;
	transports_note_use(&conn->connector->transports);
	peer_change(peer);
}

static void note_failed_caller(const struct conn *conn)
{
	const bool broke_protocol = conn->peer.farewell == FAREWELL_PROTOCOL;

	if (!conn->is_known || (broke_protocol && !conn_dials(conn)))
		refusals_add(&conn->connector->listener.refusals,
			     broke_protocol ? REFUSED_PROTOCOL : REFUSED_SETUP, &conn->seen,
			     conn->peer.reason);
}

static void report_down(struct conn *conn)
{
	struct peer *peer = &conn->peer;
	struct connector *connector = conn->connector;
	const uint64_t received = peer->credit.received.messages;

	if (peer->status == 0 && !peer->discards && received < conn->peer_sent) {
		peer->status = -ECONNABORTED;
		snprintf(peer->reason, sizeof(peer->reason),
			 "the peer closed it before its last %" PRIu64 " messages had arrived",
			 conn->peer_sent - received);
	}
	conn->down.body.len = peer_finish(peer);
	conn->down.body.status = peer->status;
	connector->open_count--;
	note_failed_caller(conn);
	if (!conn->is_known) {
		conn_free(conn);
		return;
	}
	if (conn->has_new_run && !peer->discards)
		dial_new_run(conn);
	conn->latest_event = conn->down.body.type;
	event_raise(&peer->core->events, &conn->down);
}

void ending_advance(struct conn *conn)
{
	struct peer *peer = &conn->peer;

	if (peer->state == PEER_CLOSING && has_delivered_all(conn))
		stop_lingering(conn, -ECONNABORTED);
	if (peer->state == PEER_ENDING && !conn->has_left)
		leave(conn);
	if (peer->state == PEER_ENDING && !conn->pipe)
		report_down(conn);
	else if (peer->state == PEER_FORGOTTEN && list_empty(&peer->messages))
		conn_free(conn);
}

/* ---- Afterwards ---- */

struct kept_sentence {
	struct list_node node;
	adv_peer handle;
	char letters[];
};

static void write_sentence(const struct conn *conn, struct text *text)
{
	text_add(text,
		 conn->phase == PHASE_ESTABLISHED ? "the connection to %s ended: %s"
						  : "cannot connect to %s: %s",
		 conn->address, conn->peer.reason);
}

static void drop_oldest_sentence(struct connector *connector)
{
	free(list_entry(list_shift(&connector->sentences), struct kept_sentence, node));
	connector->sentence_count--;
}

static void keep_sentence(const struct conn *conn)
{
	struct connector *connector = conn->connector;
	struct text measure = { 0 };

	write_sentence(conn, &measure);

	struct kept_sentence *kept = malloc(sizeof(*kept) + measure.length + 1);

	if (!kept)
		return;
	kept->handle = conn->peer.handle;
	write_sentence(conn, &(struct text){ kept->letters, measure.length + 1, 0 });
	list_append(&connector->sentences, &kept->node);
	if (++connector->sentence_count > SENTENCES_KEPT)
		drop_oldest_sentence(connector);
}

COLD void ending_forget_departed(struct connector *connector)
{
	list_for_each(struct conn, conn, &connector->departed, departed.node) {
		list_unmark(&connector->departed, &conn->departed);
		keep_sentence(conn);
		conn->peer.state = PEER_FORGOTTEN;
		if (list_empty(&conn->peer.messages))
			conn_free(conn);
		else
			peer_table_vacate(&connector->core->peers, &conn->peer);
	}
}

bool ending_sentence(const struct connector *connector, adv_peer handle, struct text *text)
{
	struct peer *peer = peer_named(&connector->core->peers, handle);

	if (peer && peer->state >= PEER_ENDING)
		write_sentence(conn_of(peer), text);
	if (peer)
		return peer->state >= PEER_ENDING;
	list_for_each(struct kept_sentence, kept, &connector->sentences, node) {
		if (kept->handle == handle) {
			text_add(text, "%s", kept->letters);
			return true;
		}
	}
	return false;
}

void ending_free_sentences(struct connector *connector)
{
	while (connector->sentence_count > 0)
		drop_oldest_sentence(connector);
}
