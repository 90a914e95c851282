#include "msg/api/dump.h"

#include <inttypes.h>
#include <stdio.h>

struct adv_peer_info dump_info(const struct conn *conn)
{
	struct adv_peer_info info = { .state = conn->latest_event,
				      .incarnation = conn->peer.incarnation,
				      .small_max = conn->peer.small_max };

	memcpy(info.address, conn->address, sizeof(info.address));
	if (!conn->transport)
		return info;
	snprintf(info.device, sizeof(info.device), "%s", conn->transport->device);
	snprintf(info.transport, sizeof(info.transport), "%s", conn->transport->ops->name);
	snprintf(info.why, sizeof(info.why), "%s%s", conn->why, conn->fallback_cause);
	address_format(&conn->seen, info.seen_address);
	return info;
}

const char *dump_state(const struct conn *conn)
{
	switch (conn->peer.state) {
	case PEER_OPEN:
		if (conn->phase != PHASE_ESTABLISHED)
			return "opening";
		return conn->latest_event == ADV_EV_PEER_STALLED ? "stalled" : "up";
	case PEER_CLOSING:
		return "closing";
	case PEER_ENDING:
		return "ending";
	default:
		return "ended";
	}
}

static struct conn_figures count_work(const struct peer *peer)
{
	const struct credit *credit = &peer->credit;
	struct conn_figures figures = { 0 };

	if (credit_allows(credit, peer->small_max))
		figures.credits = credit->send_limit.messages - credit->sent.messages;
	list_for_each(struct op, op, &peer->ops, in_peer) {
		figures.sends_queued += op->kind == OP_SEND && op->state == OP_QUEUED;
		figures.receives_posted += op->kind == OP_RECEIVE && op->state == OP_POSTED;
		figures.outgoing += op->kind >= OP_SEND;
	}
	list_for_each(struct message, message, &peer->messages, in_peer) {
		figures.held++;
		figures.unmatched += !message->is_offered;
	}
	return figures;
}

static void dump_transport(const struct conn *conn, struct text *text)
{
	const struct adv_peer_info info = dump_info(conn);
	const bool is_verbs = conn->transport->ops->rdma;

	text_add(text, "transport %s%s%s, seen at %s: %s\n", info.transport, is_verbs ? " on " : "",
		 is_verbs ? info.device : "", info.seen_address, info.why);
}

struct conn_figures dump_conn(const struct conn *conn, struct text *text)
{
	const struct peer *peer = &conn->peer;
	const struct credit *credit = &peer->credit;
	struct conn_figures figures = count_work(peer);

	text_add(text, "peer %u: %s, incarnation %016" PRIx64 "\n", ADV_PEER_INDEX(peer->handle),
		 conn->address, peer->incarnation);
	text_add(text, "state: %s, %s socket\n", dump_state(conn),
		 control_socket_is_open(&conn->socket) ? "with a" : "no");
	if (peer->reason[0])
		text_add(text, "last failure: %s\n", peer->reason);
	if (conn->transport)
		dump_transport(conn, text);
	if (conn->pipe)
		conn->pipe->ops->describe(conn->pipe, &figures.pipe, text);
	text_add(text,
		 "credits: %" PRIu64 " of %" PRIu64 " usable, %" PRIu64 " withheld from the peer\n",
		 figures.credits, credit->unit.messages * credit->scale, credit->withheld.messages);
	text_add(text,
		 "operations: %" PRIu64 " outgoing, %" PRIu64 " queued sends, %" PRIu64
		 " receives; %u packets wait for room\n",
		 figures.outgoing, figures.sends_queued, figures.receives_posted,
		 peer->backlog.packets);
	text_add(text, "messages: %" PRIu64 " held, %" PRIu64 " unmatched\n", figures.held,
		 figures.unmatched);
	return figures;
}
