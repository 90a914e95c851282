#include "msg/inbox.h"

#include "msg/atomic.h"
#include "msg/endpoint.h"
#include "msg/receive.h"
#include "msg/rendezvous.h"

void inbox_set_pace(struct conn *conn)
{
	uint32_t withheld = min_u32(conn->inbox.messages - conn->inbox.credit, conn->depth);

	conn->inbox.acknowledge_at = max_u32((conn->depth - withheld) / 4, 1);
}

/* By the QP, since nothing in a bad packet can be believed. */
COLD static void blame(struct adv_ep *ep, const struct nic *nic, uint32_t qpn, const char *fault)
{
	for (uint32_t i = 0; i < ep->conn_limit; i++) {
		struct conn *conn = ep->conns[i].conn;

		if (conn && conn->nic == nic &&
		    ((conn->branch.target && conn->branch.target->qp_num == qpn) ||
		     conn->lanes[LANE_CONTROL].qpn == qpn || conn->lanes[LANE_BULK].qpn == qpn))
			conn_violation(conn, fault);
	}
}

static bool spend_credit(struct inbox *inbox)
{
	return likely(++inbox->messages - inbox->credit <= inbox->credit_limit);
}

/* These return NULL, or what the peer did wrong. */
HOT_PATH NOINLINE static const char *take_bundle(struct conn *conn, const uint8_t *entry,
						 size_t left)
{
	struct inbox *inbox = &conn->inbox;
	const uint32_t before = inbox->messages;

	while (left > 0 && likely(!conn->deaf)) {
		if (unlikely(left < BUNDLE_ENTRY_HEADER ||
			     get_le64(entry + 8) > left - BUNDLE_ENTRY_HEADER))
			return "a bundle is malformed";
		if (!spend_credit(inbox))
			return "it sent a message without credit";

		uint32_t length = get_le32(entry + 8);

		receive_eager(conn, get_le64(entry), entry + BUNDLE_ENTRY_HEADER, length);
		entry += bundle_entry_size(length);
		left -= bundle_entry_size(length);
	}
	conn->ep->outlet_is_low = (uintptr_t)conn->ep->outlet_end - (uintptr_t)conn->ep->outlet <
				  BUNDLE_MESSAGES * sizeof(struct adv_event);
	inbox->unacknowledged += inbox->messages - before;
	if (inbox->unacknowledged >= inbox->acknowledge_at)
		conn_acknowledge_soon(conn);
	return NULL;
}

NOINLINE static const char *take_other(struct conn *conn, const uint8_t *bytes)
{
	const struct packet packet = packet_peek(bytes);
	const uint8_t *body = bytes + PACKET_HEADER;
	struct arrival arrival = { .type = packet.type, .tag = packet.tag };
	const char *fault = NULL;

	switch (packet.type) {
	case PACKET_SYNC:
		arrival.request.send_id = get_le64(body);
		arrival.bytes = body + PACKET_ID;
		arrival.length = packet.length - PACKET_ID;
		break;
	case PACKET_REQUEST:
		fault = large_request_decode(body, &arrival.request);
		arrival.length = arrival.request.source.length;
		break;
	case PACKET_BUNDLE:
		return packet.length > conn->small_max ? "a bundle is too long"
						       : take_bundle(conn, body, packet.length);
	case PACKET_ATOMIC:
		return atomic_take_request(conn, packet.tag, body);
	case PACKET_OLD_VALUE:
		return atomic_take_answer(conn, &packet, body);
	case PACKET_PING:
		return NULL;
	default:
		return rendezvous_take_reply(conn, &packet, body);
	}
	if (!fault && arrival.bytes && arrival.length > conn->small_max)
		fault = "a small message is over the agreed size";
	if (!fault)
		receive_arrival(conn, &arrival);
	return fault;
}

static const char *take_packet(struct conn *conn, const uint8_t *bytes)
{
	const struct packet packet = packet_peek(bytes);
	struct inbox *inbox = &conn->inbox;

	if (unlikely(conn->checksum_agreed) && packet.checksum == 0)
		return "a packet lacks the agreed checksum";
	if (unlikely(!outbox_take_progress(conn, packet.ack, packet.credit)))
		return "it acknowledges packets that were never sent";
	list_mark(&conn->ep->active, &conn->active);
	if (unlikely(packet.type == PACKET_ACK))
		return NULL;
	if (unlikely(packet.sequence != inbox->received))
		return "a packet is out of sequence";
	inbox->received++;
	if (unlikely(++inbox->unacknowledged >= inbox->acknowledge_at ||
		     packet.flags & PACKET_ACK_NOW))
		conn_acknowledge_soon(conn);
	if (likely(packet.type <= PACKET_REQUEST) && !spend_credit(inbox))
		return "it sent a message without credit";
	if (unlikely(packet.type != PACKET_EAGER))
		return take_other(conn, bytes);
	if (unlikely(packet.length > conn->small_max))
		return "a small message is over the agreed size";
	receive_eager(conn, packet.tag, bytes + PACKET_HEADER, packet.length);
	return NULL;
}

/* Whether a connection that is not simply up should have the packet. */
COLD static bool admit(struct conn *conn)
{
	struct lane *lane = &conn->lanes[LANE_CONTROL];

	/* The packet has overtaken the word on the socket, and says the same. */
	lane_take_ready(lane, lane->epoch);
	conn_link_works(conn);
	if (!conn->announced && conn->state == CONN_OPENING)
		conn_announce(conn);
	return conn->announced && !conn->deaf;
}

/* The sender repeats what is dropped here, from the count in our latest offer. */
NOINLINE static const char *take_shared(struct conn *conn, const struct nic *nic, uint32_t target,
					const uint8_t *bytes)
{
	if (!conn || conn->nic != nic || conn->lanes[LANE_CONTROL].state < LANE_JOINED ||
	    !conn->branch.target || conn->branch.target->qp_num != target ||
	    conn->branch.token != packet_peek(bytes).token)
		return NULL;
	return conn->state == CONN_UP || admit(conn) ? take_packet(conn, bytes) : NULL;
}

void inbox_take(struct adv_ep *ep, struct nic *nic, const struct ibv_wc *wc)
{
	struct receive_slot *slot = &nic->slots[wc->wr_id >> WORK_KIND_BITS];
	const uint8_t *bytes = slot_bytes(slot);

	nic_spend(nic, slot); /* it is posted again only after this returns */
	if (unlikely(wc->status != IBV_WC_SUCCESS)) {
		if (wc->status == IBV_WC_LOC_LEN_ERR)
			blame(ep, nic, wc->qp_num, "a packet is longer than the agreed size");
		return; /* the QP's own events break its lane */
	}

	const char *fault = wc->opcode == IBV_WC_RECV ? packet_check(bytes, wc->byte_len)
						      : "it wrote with immediate data";

	if (likely(!fault)) {
		uint32_t token = packet_peek(bytes).token;
		struct conn *conn = conn_at(ep, token & TOKEN_INDEX_MASK);

		if (unlikely(!conn || conn->token != token || conn->nic != nic ||
			     conn->lanes[LANE_CONTROL].qpn != wc->qp_num))
			fault = nic_slot_is_shared(nic, wc->wr_id)
					? take_shared(conn, nic, wc->qp_num, bytes)
					: "a packet names another connection or incarnation";
		else if (likely(conn->state == CONN_UP) || admit(conn))
			fault = take_packet(conn, bytes);
	}
	if (unlikely(fault))
		blame(ep, nic, wc->qp_num, fault);
}
