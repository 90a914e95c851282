/* A connection's life: its states, its timer, and what its owner does. */
#include "cm/core/exchange.h"

#include "cm/core/connection.h"
#include "util/number.h"

#include <stdlib.h>

/*
 * With a distant peer, the first repeat comes after this fraction of the usual wait. The interval
 * then doubles.
 */
enum { FIRST_REPEAT_SHARE = 64 };

const struct cm_message cm_no_content;

void cm_exchange_init(struct cm_exchange *exchange, const struct cm_hooks *hooks, uint64_t guid,
		      uint8_t timeout, uint32_t seed)
{
	*exchange = (struct cm_exchange){
		.hooks = hooks,
		.guid = guid,
		.timeout = timeout,
		.by_local_id.last_key = seed,
		.id_free_bits = UINT32_MAX,
	};
}

struct cm_connection *cm_open(struct cm_exchange *exchange, struct cm_peer *peer, void *owner)
{
	struct cm_connection *connection = malloc(sizeof(*connection));

	if (!connection)
		return NULL;
	*connection = (struct cm_connection){
		.exchange = exchange, .peer = peer, .owner = owner, .state = CM_IDLE
	};
	if (!index_add_within(&exchange->by_local_id, &connection->local_id, exchange->id_prefix,
			      exchange->id_free_bits)) {
		free(connection);
		return NULL;
	}
	connection->transaction = connection->local_id;
	list_append(&exchange->connections, &connection->in_exchange);
	if (peer)
		list_append(&peer->connections, &connection->in_peer);
	return connection;
}

/* Keeps a distant peer's connection in the counts and indexes that go with a state. */
static void file_under(struct cm_connection *connection, enum cm_state state)
{
	struct cm_exchange *exchange = connection->exchange;
	struct cm_peer *peer = connection->peer;

	if (!connection_is_distant(connection))
		return;
	peer->half_open -= connection->half_open;
	exchange->half_open -= connection->half_open;
	connection->half_open =
		state == CM_REQ_RECEIVED || state == CM_REP_SENT || state == CM_SIDR_RECEIVED;
	peer->half_open += connection->half_open;
	exchange->half_open += connection->half_open;

	exchange->answered_count -= connection->in_answered.listed;
	list_unmark(&exchange->answered, &connection->in_answered);
	if (state == CM_ANSWERED)
		list_mark(&exchange->answered, &connection->in_answered);
	exchange->answered_count += connection->in_answered.listed;

	if (connection->in_established)
		index_remove(&peer->established, &connection->theirs.qpn);
	connection->in_established = state == CM_ESTABLISHED &&
				     !peer_established_with(peer, connection->theirs.qpn) &&
				     index_add(&peer->established, &connection->theirs.qpn);
}

static void announce(struct cm_connection *connection, enum cm_state state)
{
	if (connection_is_distant(connection) && connection->exchange->hooks->entering)
		connection->exchange->hooks->entering(connection, state);
}

void connection_leave_peer(struct cm_connection *connection)
{
	struct cm_peer *peer = connection->peer;

	if (!peer)
		return;
	announce(connection, CM_CLOSED);
	file_under(connection, CM_CLOSED);
	connection->peer = NULL;
	if (connection->passive)
		index_remove(&peer->requests, &connection->remote_id);
	list_remove(&peer->connections, &connection->in_peer);
	if (list_empty(&peer->connections))
		connection->exchange->hooks->idle(peer);
}

void connection_discard(struct cm_connection *connection)
{
	struct cm_exchange *exchange = connection->exchange;

	connection_leave_peer(connection);
	timer_stop(&exchange->timers, &connection->timer);
	index_remove(&exchange->by_local_id, &connection->local_id);
	list_remove(&exchange->connections, &connection->in_exchange);
	free(connection);
}

void cm_exchange_clear(struct cm_exchange *exchange)
{
	list_for_each(struct cm_connection, connection, &exchange->connections, in_exchange)
		connection_discard(connection);
}

void connection_send_last(struct cm_connection *connection)
{
	if (connection->peer)
		connection->exchange->hooks->send(connection->peer, connection->last_sent);
}

static enum cm_subject subject_in(enum cm_state state)
{
	if (state == CM_REQ_RECEIVED || state == CM_IDLE)
		return CM_ABOUT_REQ;
	return state == CM_REP_RECEIVED ? CM_ABOUT_REP : CM_ABOUT_OTHER;
}

/* Adds what the connection knows to what its owner decided. */
static void send_message(struct cm_connection *connection, enum cm_type type,
			 struct cm_message *message)
{
	const struct cm_exchange *exchange = connection->exchange;

	message->type = type;
	message->transaction = connection->transaction;
	message->sender_id = connection->local_id;
	message->receiver_id =
		connection->remote_id ? connection->remote_id : connection->acknowledger_id;
	message->guid = exchange->guid;
	message->subject = (uint8_t)subject_in(connection->state);
	message->timeout = (uint8_t)(exchange->timeout + (type == CM_MRA ? MRA_EXTRA_TIMEOUT : 0));
	message->max_retries = CM_RETRIES;
	if (type == CM_REQ || type == CM_REP)
		connection->ours = message->terms;
	if (type == CM_REQ) {
		connection->transport = message->transport;
		connection->path = message->path;
		message->transport_extension =
			message->transport == CM_TRANSPORT_XRC ? EXTENSION_XRC : 0;
	} else if (type == CM_REP && connection->transport == CM_TRANSPORT_XRC) {
		message->xrc_qpn = message->terms.qpn;
		message->terms.qpn = 0;
	} else if (type == CM_DREQ) {
		message->terms.qpn = connection->theirs.qpn;
	} else if (type == CM_SIDR_REP) {
		message->service_id = connection->service_id;
	} else if (type == CM_REJ && message->reason == CM_REJ_TIMEOUT) {
		message->detail = exchange->guid; /* Linux finds the connection by it */
		message->detail_length = sizeof(exchange->guid);
	}
	cm_encode(message, connection->last_sent);
	connection_send_last(connection);
}

static void time_passed(struct timer *timer);

void connection_start_timer(struct cm_connection *connection)
{
	struct cm_exchange *exchange = connection->exchange;

	timer_start(&exchange->timers, &connection->timer, exchange->now + connection->interval,
		    time_passed);
}

static int64_t patience_in(const struct cm_connection *connection, enum cm_state state)
{
	int64_t usual = cm_duration(connection->exchange->timeout);

	if (cm_waits[state] == CM_WAIT_FOR_ANSWER)
		return (1 + CM_RETRIES) * usual;
	if (cm_waits[state] == CM_WAIT_FOR_OWNER)
		return usual / 4;
	if (state == CM_TIMEWAIT && connection->path.ack_timeout > 0)
		return min_i64(cm_duration(connection->path.ack_timeout), usual);
	return connection_is_distant(connection) ? 2 * usual
						 : usual; /* to outlast the peer's next repeat */
}

static void enter(struct cm_connection *connection, enum cm_state state)
{
	struct cm_exchange *exchange = connection->exchange;
	int64_t usual = cm_duration(exchange->timeout);

	file_under(connection, state);
	connection->state = state;
	connection->entered = exchange->now;
	connection->acknowledged = false;
	connection->interval = connection->patience = patience_in(connection, state);
	if (cm_waits[state] == CM_WAIT_FOR_ANSWER)
		connection->interval =
			connection_is_distant(connection) ? usual / FIRST_REPEAT_SHARE : usual;
	if (cm_waits[state] == CM_WAIT_FOR_EVER)
		timer_stop(&exchange->timers, &connection->timer);
	else
		connection_start_timer(connection);
	if (state == CM_CLOSED)
		connection_leave_peer(connection);
}

static bool is_message(enum cm_input input)
{
	return input < CM_DO_CONNECT;
}

bool connection_apply(struct cm_connection *connection, enum cm_input input,
		      const struct cm_message *given)
{
	const struct cm_step *step = &cm_steps[connection->state][input];
	struct cm_message made = is_message(input) ? cm_no_content : *given;

	if (step->next == CM_NO_STEP)
		return false;
	if (made.reason == 0)
		made.reason = step->reason;
	announce(connection, step->next);
	if (step->send)
		send_message(connection, step->send, &made);
	else if (step->repeat)
		connection_send_last(connection);
	if (step->next != connection->state)
		enter(connection, step->next);
	if (step->report && connection->owner)
		connection->exchange->hooks->report(connection->owner, step->report,
						    is_message(input) ? given : &made);
	if (connection->state == CM_CLOSED && !connection->owner)
		connection_discard(connection);
	return true;
}

static void time_passed(struct timer *timer)
{
	struct cm_connection *connection = container_of(timer, struct cm_connection, timer);
	int64_t usual = cm_duration(connection->exchange->timeout);

	/* Time that we slept through does not count: the peer was not asked in it. */
	connection->patience -= connection->interval;
	if (connection->patience <= 0) {
		connection->network_error = connection->peer ? connection->peer->error : 0;
		connection_apply(connection, CM_TIME_UP, &cm_no_content);
		return;
	}
	if (connection_is_distant(connection))
		connection->interval = connection->interval < usual / FIRST_REPEAT_SHARE
					       ? usual / FIRST_REPEAT_SHARE
					       : min_i64(2 * connection->interval, usual);
	connection->interval = min_i64(connection->interval, connection->patience);
	connection_send_last(connection);
	connection_start_timer(connection);
}

int64_t cm_advance(struct cm_exchange *exchange, int64_t now)
{
	exchange->now = now;
	timers_run(&exchange->timers, now);
	return timers_next(&exchange->timers);
}

bool cm_act(struct cm_connection *connection, enum cm_input input, const struct cm_message *content,
	    int64_t now)
{
	connection->exchange->now = now;
	return connection_apply(connection, input, content ? content : &cm_no_content);
}

void cm_direct(struct cm_connection *connection, struct cm_peer *peer, int64_t now)
{
	if (connection->state != CM_REQ_SENT && connection->state != CM_SIDR_SENT)
		return;
	if (!peer) {
		cm_act(connection, CM_PEER_GONE, NULL, now);
		return;
	}
	connection->peer = peer;
	list_append(&peer->connections, &connection->in_peer);
	connection_send_last(connection);
}

void cm_release(struct cm_connection *connection, int64_t now)
{
	bool lives_on = connection->state == CM_ESTABLISHED && connection->passive &&
			connection->transport == CM_TRANSPORT_XRC;

	connection->owner = NULL;
	if (connection->state == CM_CLOSED)
		connection_discard(connection);
	else
		cm_act(connection, lives_on ? CM_DO_ABANDON : CM_DO_RELEASE, NULL, now);
}
