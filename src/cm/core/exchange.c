#include "cm/core/exchange.h"

#include "util/number.h"

#include <stdlib.h>

enum {
	MRA_EXTRA_TIMEOUT = 4, /* an MRA asks for 16 times the usual wait */
	EXTENSION_XRC = 1,
};

static const struct cm_message no_content;

void cm_exchange_init(struct cm_exchange *exchange, const struct cm_hooks *hooks, uint64_t guid,
		      uint8_t timeout, uint32_t seed)
{
	*exchange = (struct cm_exchange){
		.hooks = hooks, .guid = guid, .timeout = timeout, .by_local_id.last_key = seed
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
	if (!index_add_new(&exchange->by_local_id, &connection->local_id)) {
		free(connection);
		return NULL;
	}
	connection->transaction = connection->local_id;
	list_append(&exchange->connections, &connection->in_exchange);
	if (peer)
		list_append(&peer->connections, &connection->in_peer);
	return connection;
}

static void leave_peer(struct cm_connection *connection)
{
	struct cm_peer *peer = connection->peer;

	if (!peer)
		return;
	connection->peer = NULL;
	if (connection->passive)
		index_remove(&peer->requests, &connection->remote_id);
	list_remove(&peer->connections, &connection->in_peer);
	if (list_empty(&peer->connections))
		connection->exchange->hooks->idle(peer);
}

static void discard(struct cm_connection *connection)
{
	struct cm_exchange *exchange = connection->exchange;

	leave_peer(connection);
	timer_stop(&exchange->timers, &connection->timer);
	index_remove(&exchange->by_local_id, &connection->local_id);
	list_remove(&exchange->connections, &connection->in_exchange);
	free(connection);
}

void cm_exchange_clear(struct cm_exchange *exchange)
{
	list_for_each(struct cm_connection, connection, &exchange->connections, in_exchange)
		discard(connection);
}

static void send_last(struct cm_connection *connection)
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
	message->receiver_id = connection->remote_id;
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
	}
	cm_encode(message, connection->last_sent);
	send_last(connection);
}

static void time_passed(struct timer *timer);

static void start_timer(struct cm_connection *connection)
{
	struct cm_exchange *exchange = connection->exchange;

	timer_start(&exchange->timers, &connection->timer, exchange->now + connection->interval,
		    time_passed);
}

static void enter(struct cm_connection *connection, enum cm_state state)
{
	struct cm_exchange *exchange = connection->exchange;
	int64_t usual = cm_duration(exchange->timeout);
	enum cm_wait wait = cm_waits[state];

	connection->state = state;
	connection->acknowledged = false;
	connection->retries_left = wait == CM_WAIT_FOR_ANSWER ? CM_RETRIES : 0;
	connection->interval = usual;
	if (wait == CM_WAIT_FOR_OWNER)
		connection->interval = usual / 4;
	else if (state == CM_TIMEWAIT && connection->path.ack_timeout > 0)
		connection->interval = min_i64(cm_duration(connection->path.ack_timeout), usual);
	if (wait == CM_WAIT_FOR_EVER)
		timer_stop(&exchange->timers, &connection->timer);
	else
		start_timer(connection);
	if (state == CM_CLOSED)
		leave_peer(connection);
}

static bool is_message(enum cm_input input)
{
	return input < CM_DO_CONNECT;
}

/* May free a connection that has no owner. */
static bool apply(struct cm_connection *connection, enum cm_input input,
		  const struct cm_message *given)
{
	const struct cm_step *step = &cm_steps[connection->state][input];
	struct cm_message made = is_message(input) ? no_content : *given;

	if (step->next == CM_NO_STEP)
		return false;
	if (made.reason == 0)
		made.reason = step->reason;
	if (step->send)
		send_message(connection, step->send, &made);
	else if (step->repeat)
		send_last(connection);
	if (step->next != connection->state)
		enter(connection, step->next);
	if (step->report && connection->owner)
		connection->exchange->hooks->report(connection->owner, step->report,
						    is_message(input) ? given : &made);
	if (connection->state == CM_CLOSED && !connection->owner)
		discard(connection);
	return true;
}

static void time_passed(struct timer *timer)
{
	struct cm_connection *connection = container_of(timer, struct cm_connection, timer);

	if (connection->retries_left == 0) {
		apply(connection, CM_TIME_UP, &no_content);
		return;
	}
	connection->retries_left--;
	send_last(connection);
	start_timer(connection);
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
	return apply(connection, input, content ? content : &no_content);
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
	send_last(connection);
}

void cm_release(struct cm_connection *connection, int64_t now)
{
	bool lives_on = connection->state == CM_ESTABLISHED && connection->passive &&
			connection->transport == CM_TRANSPORT_XRC;

	connection->owner = NULL;
	if (connection->state == CM_CLOSED)
		discard(connection);
	else
		cm_act(connection, lives_on ? CM_DO_ABANDON : CM_DO_RELEASE, NULL, now);
}

void cm_peer_gone(struct cm_exchange *exchange, struct cm_peer *peer, int64_t now)
{
	exchange->now = now;
	list_for_each(struct cm_connection, connection, &peer->connections, in_peer) {
		/* After an MRA, there was a listener. */
		const struct cm_message cause = { .reason = connection->acknowledged
								    ? CM_REJ_CONSUMER
								    : 0 };

		leave_peer(connection);
		apply(connection, CM_PEER_GONE, &cause);
	}
}

/* Answers a message for which we keep no connection. */
static void answer(const struct cm_exchange *exchange, struct cm_peer *peer,
		   const struct cm_message *question, enum cm_type type, uint16_t reason)
{
	const struct cm_message reply = {
		.type = type,
		.transaction = question->transaction,
		.sender_id = question->receiver_id,
		.receiver_id = question->sender_id,
		.service_id = question->service_id,
		.subject = question->type == CM_REP ? CM_ABOUT_REP : CM_ABOUT_REQ,
		.reason = reason,
	};
	uint8_t mad[CM_MAD_SIZE];

	cm_encode(&reply, mad);
	exchange->hooks->send(peer, mad);
}

/* The reason to reject a REQ whoever listens, or 0. */
static uint16_t fault_in(const struct cm_message *request)
{
	if (request->transport == CM_TRANSPORT_RD ||
	    (request->transport == CM_TRANSPORT_XRC &&
	     request->transport_extension != EXTENSION_XRC))
		return CM_REJ_BAD_TRANSPORT;
	if (request->path.mtu < IBV_MTU_256 || request->path.mtu > IBV_MTU_4096)
		return CM_REJ_BAD_MTU;
	return 0;
}

static enum cm_admission admit(struct cm_exchange *exchange, struct cm_peer *peer,
			       const struct cm_message *request)
{
	struct cm_connection *connection = cm_open(exchange, peer, NULL);

	if (!connection)
		return CM_ADMIT_LATER;
	connection->remote_id = request->sender_id;
	connection->transaction = request->transaction;
	connection->service_id = request->service_id;
	connection->transport = request->transport;
	connection->theirs = request->terms;
	connection->path = request->path;
	connection->path.source = request->path.destination;
	connection->path.destination = request->path.source;
	connection->passive = index_add(&peer->requests, &connection->remote_id);

	enum cm_admission admission =
		connection->passive ? exchange->hooks->admit(connection, request) : CM_ADMIT_LATER;

	if (admission == CM_ADMIT)
		apply(connection, (enum cm_input)request->type, request);
	else
		discard(connection);
	return admission;
}

static void receive_request(struct cm_exchange *exchange, struct cm_peer *peer,
			    const struct cm_message *request)
{
	bool sidr = request->type == CM_SIDR_REQ;
	uint16_t reason = sidr ? 0 : fault_in(request);

	if (reason == 0) {
		enum cm_admission admission = admit(exchange, peer, request);

		if (admission == CM_REFUSE_NO_LISTENER)
			reason = sidr ? CM_SIDR_NO_LISTENER : CM_REJ_NO_LISTENER;
		else if (admission == CM_REFUSE)
			reason = sidr ? CM_SIDR_REJECTED : CM_REJ_CONSUMER;
	}
	if (reason)
		answer(exchange, peer, request, sidr ? CM_SIDR_REP : CM_REJ, reason);
}

static struct cm_connection *addressee(const struct cm_exchange *exchange,
				       const struct cm_peer *peer, const struct cm_message *message)
{
	struct cm_connection *found;

	/* Until the REP, the active side can name a connection only by its own number. */
	if (message->receiver_id == 0)
		found = index_find(&peer->requests, message->sender_id, struct cm_connection,
				   remote_id);
	else
		found = index_find(&exchange->by_local_id, message->receiver_id,
				   struct cm_connection, local_id);
	if (!found || found->peer != peer)
		return NULL;
	if (found->remote_id && found->remote_id != message->sender_id)
		return NULL;
	return found;
}

static void receive_mra(struct cm_connection *connection, const struct cm_message *mra)
{
	if (connection->acknowledged ||
	    cm_steps[connection->state][CM_GOT_MRA].next == CM_NO_STEP ||
	    mra->subject != (connection->passive ? CM_ABOUT_REP : CM_ABOUT_REQ))
		return;
	connection->acknowledged = true;
	if (connection->interval < cm_duration(mra->timeout))
		connection->interval = cm_duration(mra->timeout);
	start_timer(connection);
}

static void deliver(struct cm_connection *connection, struct cm_message *message)
{
	if (message->type == CM_MRA) {
		receive_mra(connection, message);
		return;
	}
	if (message->type == CM_DREQ && message->terms.qpn != connection->ours.qpn)
		return;
	if (message->type == CM_REP && connection->state == CM_REQ_SENT) {
		if (connection->transport == CM_TRANSPORT_XRC)
			message->terms.qpn = message->xrc_qpn;
		connection->remote_id = message->sender_id;
		connection->theirs = message->terms;
	}
	apply(connection, (enum cm_input)message->type, message);
}

bool cm_receive(struct cm_exchange *exchange, struct cm_peer *peer, const uint8_t *mad,
		size_t length, int64_t now)
{
	struct cm_message message;

	if (!cm_decode(mad, length, &message))
		return false;
	exchange->now = now;

	struct cm_connection *connection = addressee(exchange, peer, &message);

	if (connection)
		deliver(connection, &message);
	else if (message.type == CM_REQ || message.type == CM_SIDR_REQ)
		receive_request(exchange, peer, &message);
	else if (message.type == CM_REP)
		answer(exchange, peer, &message, CM_REJ, CM_REJ_UNKNOWN_CONNECTION);
	else if (message.type == CM_DREQ)
		answer(exchange, peer, &message, CM_DREP, 0);
	return true;
}
