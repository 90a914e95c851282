/* Cutting work requests into packets, and the services that do no more than that. */
#include "link/roce/core/connection.h"

#include "link/interface/upcalls.h"

bool segment_add(struct roce_core *core, const struct send_queue *sq, const struct wqe *wqe,
		 struct packet *packet, uint32_t index, uint32_t mtu)
{
	const uint32_t offset = index * mtu;
	const bool last = wqe->length - offset <= mtu;

	packet->operation = (uint8_t)operation_for(wqe->opcode, index == 0, last);
	packet->srq_number = wqe->target;
	packet->key = wqe->rkey;
	packet->address = wqe->remote_address + offset;
	if (opcode_is_atomic(wqe->opcode))
		memcpy(packet->operands, wqe->operands, sizeof(packet->operands));
	if (!opcode_fetches(wqe->opcode)) {
		packet->solicited = last && wqe->flags & IBV_SEND_SOLICITED;
		packet->immediate = wqe->immediate;
		packet->total =
			wqe->opcode == OPCODE_FLUSH ? (uint32_t)wqe->operands[0] : wqe->length;
		packet->length = min_u32(wqe->length - offset, mtu);
	}

	uint8_t *payload = batch_add(&core->batch, packet);

	core->carried = true;
	core->counters.bytes_udp += packet->length;
	return packet->length == 0 || wqe_gather(sq, wqe, offset, payload, packet->length);
}

static enum ibv_wc_status send_whole(struct roce_connection *connection, const struct wqe *wqe)
{
	struct send_queue *sq = connection->sq;

	if (wqe->opcode == IBV_WR_SEND_WITH_INV) /* UC has no opcode for it */
		return IBV_WC_LOC_QP_OP_ERR;
	if (!wqe_may_start(sq, wqe, connection->mtu))
		return IBV_WC_LOC_PROT_ERR;
	for (uint32_t index = 0; index < packets_for(wqe->length, connection->mtu); index++) {
		struct packet packet = connection_packet(connection, 0, sq->psn++);

		if (!segment_add(connection->core, sq, wqe, &packet, index, connection->mtu))
			return IBV_WC_LOC_PROT_ERR;
		core_commit(connection->core, &connection->ip);
	}
	return IBV_WC_SUCCESS;
}

void segment_send_unreliable(struct roce_connection *connection)
{
	struct send_queue *sq = connection->sq;

	while (sq->next != sq->limit) {
		const struct wqe *wqe = sq_wqe(sq, sq->next++);

		if (wqe_is_local(wqe)) {
			requester_execute(sq);
			continue;
		}

		enum ibv_wc_status status = send_whole(connection, wqe);

		if (status == IBV_WC_SUCCESS)
			requester_complete(sq);
		else
			requester_fail(sq, status);
	}
}

enum ibv_wc_status core_send_datagram(struct roce_core *core, const struct send_queue *sq,
				      const struct wqe *wqe)
{
	const struct route *route = wqe_route(sq, wqe);
	struct packet packet = {
		.service = SERVICE_UD, .qpn = wqe->target, .psn = sq->psn, .source_qpn = sq->qpn
	};
	struct ip_info ip = route->ip;

	if (wqe->length > route->mtu) /* a group's members on this host can still have it */
		return route->local ? IBV_WC_SUCCESS : IBV_WC_LOC_LEN_ERR;
	if (core->prepare(core, &ip, wqe->target))
		return IBV_WC_LOC_QP_OP_ERR;
	if (!segment_add(core, sq, wqe, &packet, 0, PAYLOAD_MAX))
		return IBV_WC_LOC_PROT_ERR;
	core_commit(core, &ip);
	return IBV_WC_SUCCESS;
}
