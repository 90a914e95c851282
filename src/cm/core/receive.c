/* What comes from peers and the network, and which connection it is for. */
#include "cm/core/connection.h"
#include "util/number.h"

enum { MTU_DETAIL_SHIFT = 60 };

static void lose_peer(struct cm_connection *connection, enum cm_input input)
{
	/* After an MRA, there was a listener. */
	const struct cm_message cause = { .reason =
						  connection->acknowledged ? CM_REJ_CONSUMER : 0 };

	connection_apply(connection, input, &cause);
}

void cm_peer_gone(struct cm_exchange *exchange, struct cm_peer *peer, int64_t now)
{
	exchange->now = now;
	list_for_each(struct cm_connection, connection, &peer->connections, in_peer) {
		connection_leave_peer(connection);
		lose_peer(connection, CM_PEER_GONE);
	}
}

/* Repeats a refused request shortly, if its grace has not run out. */
static bool ask_again(struct cm_connection *connection)
{
	int64_t waited = connection->exchange->now - connection->entered;

	if ((connection->state != CM_REQ_SENT && connection->state != CM_SIDR_SENT) ||
	    !connection_is_distant(connection) || waited >= connection->grace)
		return false;
	connection->interval = waited / 4 + MILLISECOND;
	connection_start_timer(connection);
	return true;
}

void cm_peer_bounced(struct cm_exchange *exchange, struct cm_peer *peer, enum cm_input input,
		     int64_t now)
{
	exchange->now = now;
	list_for_each(struct cm_connection, connection, &peer->connections, in_peer)
		if (cm_waits[connection->state] == CM_WAIT_FOR_ANSWER &&
		    (input != CM_PEER_GONE || !ask_again(connection))) {
			connection->network_error = peer->error;
			lose_peer(connection, input);
		}
}

/* Answers a message for which we keep no connection. `mtu` goes with CM_REJ_BAD_MTU. */
static void answer(const struct cm_exchange *exchange, struct cm_peer *peer,
		   const struct cm_message *question, enum cm_type type, uint16_t reason,
		   uint8_t mtu)
{
	const struct cm_message reply = {
		.type = type,
		.transaction = question->transaction,
		.sender_id = question->receiver_id,
		.receiver_id = question->sender_id,
		.service_id = question->service_id,
		.subject = question->type == CM_REP ? CM_ABOUT_REP : CM_ABOUT_REQ,
		.reason = reason,
		.detail = (uint64_t)mtu << MTU_DETAIL_SHIFT,
		.detail_length = mtu ? 1 : 0,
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

/* Ends the connection that has this QP of the peer's, if there is one. */
static bool end_stale(const struct cm_peer *peer, uint32_t qpn)
{
	struct cm_connection *stale = peer_established_with(peer, qpn);

	return stale && connection_apply(stale, CM_STALE, &cm_no_content);
}

static bool has_room(struct cm_exchange *exchange, const struct cm_peer *peer)
{
	while (exchange->answered_count >= CM_ANSWERED_MAX)
		connection_apply(
			list_first(&exchange->answered, struct cm_connection, in_answered.node),
			CM_TIME_UP, &cm_no_content);
	return !peer->distant ||
	       (peer->half_open < CM_HALF_OPEN_PER_PEER && exchange->half_open < CM_HALF_OPEN_MAX);
}

static enum cm_admission admit(struct cm_exchange *exchange, struct cm_peer *peer,
			       const struct cm_message *request, uint8_t *better_mtu)
{
	struct cm_connection *connection =
		has_room(exchange, peer) ? cm_open(exchange, peer, NULL) : NULL;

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

	if (admission == CM_REFUSE_MTU)
		*better_mtu = connection->path.mtu;
	if (admission == CM_ADMIT)
		connection_apply(connection, (enum cm_input)request->type, request);
	else
		connection_discard(connection);
	return admission;
}

static void receive_request(struct cm_exchange *exchange, struct cm_peer *peer,
			    const struct cm_message *request)
{
	static const struct {
		uint16_t reason, status;
	} refusals[] = {
		[CM_REFUSE_NO_LISTENER] = { CM_REJ_NO_LISTENER, CM_SIDR_NO_LISTENER },
		[CM_REFUSE_ADDRESSES] = { CM_REJ_BAD_GID, CM_SIDR_REJECTED },
		[CM_REFUSE_MTU] = { CM_REJ_BAD_MTU, CM_SIDR_REJECTED },
		[CM_REFUSE] = { CM_REJ_CONSUMER, CM_SIDR_REJECTED },
	};
	bool sidr = request->type == CM_SIDR_REQ;
	uint16_t reason = sidr ? 0 : fault_in(request);
	uint8_t better_mtu = 0;

	if (reason == 0 && !sidr && end_stale(peer, request->terms.qpn))
		reason = CM_REJ_STALE;
	if (reason == 0) {
		enum cm_admission admission = admit(exchange, peer, request, &better_mtu);

		reason = sidr ? refusals[admission].status : refusals[admission].reason;
	}
	if (reason)
		answer(exchange, peer, request, sidr ? CM_SIDR_REP : CM_REJ, reason, better_mtu);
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

bool cm_knows(const struct cm_exchange *exchange, const struct cm_peer *peer,
	      const struct cm_message *message)
{
	return addressee(exchange, peer, message);
}

static struct cm_message last_message(const struct cm_connection *connection)
{
	struct cm_message message = cm_no_content;

	cm_decode(connection->last_sent, CM_MAD_SIZE, &message);
	return message;
}

static void send_amended(struct cm_connection *connection, const struct cm_message *message)
{
	cm_encode(message, connection->last_sent);
	connection_send_last(connection);
}

/* A host of many processes can pass a REJ on only if it names its receiver. */
static void readdress_reject(struct cm_connection *connection, uint32_t receiver_id)
{
	struct cm_message reject = last_message(connection);

	if (reject.type != CM_REJ || reject.receiver_id || !connection_is_distant(connection))
		return;
	reject.receiver_id = receiver_id;
	send_amended(connection, &reject);
}

static void receive_mra(struct cm_connection *connection, const struct cm_message *mra)
{
	uint8_t own = connection->exchange->timeout;
	uint32_t longest = max_u32(own, CM_TIMEOUT_DEFAULT) + MRA_EXTRA_TIMEOUT;
	int64_t wait = cm_duration((uint8_t)max_u32(own, min_u32(mra->timeout, longest)));

	if (connection->state == CM_ANSWERED)
		readdress_reject(connection, mra->sender_id);
	if (connection->acknowledged ||
	    cm_steps[connection->state][CM_GOT_MRA].next == CM_NO_STEP ||
	    mra->subject != (connection->passive ? CM_ABOUT_REP : CM_ABOUT_REQ))
		return;
	connection->acknowledged = true;
	connection->acknowledger_id = mra->sender_id;
	connection->patience = (1 + CM_RETRIES) * wait;
	/* A distant peer's last word may be lost, and only a repeat draws it again. */
	if (!connection_is_distant(connection))
		connection->interval = wait;
	connection_start_timer(connection);
}

/* Takes the MTU that a REJ offers. True also for a late copy of one that was taken. */
static bool lower_mtu(struct cm_connection *connection, const struct cm_message *reject)
{
	uint8_t offer = reject->detail_length ? (uint8_t)(reject->detail >> MTU_DETAIL_SHIFT) : 0;
	struct cm_message request = last_message(connection);

	if (offer < IBV_MTU_256)
		return false;
	if (offer >= connection->path.mtu)
		return connection->mtu_lowered;
	connection->mtu_lowered = true;
	connection->path.mtu = request.path.mtu = offer;
	send_amended(connection, &request);
	return true;
}

/* Asks again if that may cure the refusal of our request. Returns whether it has. */
static bool persist(struct cm_connection *connection, const struct cm_message *refusal)
{
	if (refusal->type == CM_SIDR_REP && connection->state == CM_SIDR_SENT)
		return refusal->reason == CM_SIDR_NO_LISTENER && ask_again(connection);
	if (refusal->type != CM_REJ || connection->state != CM_REQ_SENT)
		return false;
	if (refusal->reason == CM_REJ_BAD_MTU)
		return lower_mtu(connection, refusal);
	return (refusal->reason == CM_REJ_NO_LISTENER || refusal->reason == CM_REJ_STALE) &&
	       ask_again(connection);
}

static void receive_first_reply(struct cm_connection *connection, struct cm_message *reply)
{
	if (connection->transport == CM_TRANSPORT_XRC)
		reply->terms.qpn = reply->xrc_qpn;
	connection->remote_id = reply->sender_id;
	connection->theirs = reply->terms;
	if (end_stale(connection->peer, reply->terms.qpn)) {
		const struct cm_message cause = { .type = CM_REJ, .reason = CM_REJ_STALE };

		answer(connection->exchange, connection->peer, reply, CM_REJ, CM_REJ_STALE, 0);
		connection_apply(connection, CM_GOT_REJ, &cause);
	} else {
		connection_apply(connection, CM_GOT_REP, reply);
	}
}

static void deliver(struct cm_connection *connection, struct cm_message *message)
{
	if ((message->type == CM_DREQ && message->terms.qpn != connection->ours.qpn) ||
	    (message->type == CM_REP && connection->passive) || persist(connection, message))
		return;
	if (message->type == CM_DREQ)
		connection->transaction = message->transaction; /* for the DREP */
	if (message->type == CM_MRA)
		receive_mra(connection, message);
	else if (message->type == CM_REP && connection->state == CM_REQ_SENT)
		receive_first_reply(connection, message);
	else
		connection_apply(connection, (enum cm_input)message->type, message);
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
	else if (cm_is_request(message.type))
		receive_request(exchange, peer, &message);
	else if (message.type == CM_REP)
		answer(exchange, peer, &message, CM_REJ, CM_REJ_UNKNOWN_CONNECTION, 0);
	else if (message.type == CM_DREQ)
		answer(exchange, peer, &message, CM_DREP, 0, 0);
	return true;
}
