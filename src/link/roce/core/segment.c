/* Cutting work requests into packets, and the services that do no more than that. */
#include "link/roce/core/connection.h"

#include "link/upcalls.h"

bool segment_add(struct roce_core *core, const struct flow *flow, const struct work *work,
		 struct packet *packet, uint32_t index, uint32_t mtu)
{
	const uint32_t offset = index * mtu;
	const bool last = work->length - offset <= mtu;

	packet->operation = (uint8_t)operation_for(work->opcode, index == 0, last);
	packet->srq_number = work->target;
	packet->key = work->rkey;
	packet->address = work->remote_address + offset;
	if (work_is_atomic(work->opcode))
		memcpy(packet->operands, work->operands, sizeof(packet->operands));
	if (!work_fetches(work->opcode)) {
		packet->solicited = last && work->flags & IBV_SEND_SOLICITED;
		packet->immediate = work->immediate;
		packet->total =
			work->opcode == OPCODE_FLUSH ? (uint32_t)work->operands[0] : work->length;
		packet->length = min_u32(work->length - offset, mtu);
	}

	uint8_t *payload = batch_add(&core->batch, packet);

	core->carried = true;
	core->counters.bytes_udp += packet->length;
	return packet->length == 0 || work_gather(flow, work, offset, payload, packet->length);
}

static enum ibv_wc_status send_whole(struct roce_connection *connection, const struct work *work)
{
	struct flow *flow = connection->flow;

	if (work->opcode == IBV_WR_SEND_WITH_INV) /* UC has no opcode for it */
		return IBV_WC_LOC_QP_OP_ERR;
	if (!work_may_start(flow, work, connection->mtu))
		return IBV_WC_LOC_PROT_ERR;
	for (uint32_t index = 0; index < packets_for(work->length, connection->mtu); index++) {
		struct packet packet = connection_packet(connection, 0, flow->psn++);

		if (!segment_add(connection->core, flow, work, &packet, index, connection->mtu))
			return IBV_WC_LOC_PROT_ERR;
		core_commit(connection->core, &connection->ends);
	}
	return IBV_WC_SUCCESS;
}

void segment_send_unreliable(struct roce_connection *connection)
{
	struct flow *flow = connection->flow;

	while (flow->next != flow->limit) {
		const struct work *work = flow_work(flow, flow->next++);

		if (work_is_local(work)) {
			requester_execute(flow);
			continue;
		}

		enum ibv_wc_status status = send_whole(connection, work);

		if (status == IBV_WC_SUCCESS)
			requester_complete(flow);
		else
			requester_fail(flow, status);
	}
}

enum ibv_wc_status core_send_datagram(struct roce_core *core, const struct flow *flow,
				      const struct work *work)
{
	const struct course *course = work_course(flow, work);
	struct packet packet = { .service = SERVICE_UD,
				 .qpn = work->target,
				 .psn = flow->psn,
				 .source_qpn = flow->qpn };
	struct ends ends = course->ends;

	if (work->length > course->mtu) /* a group's members on this host can still have it */
		return course->local ? IBV_WC_SUCCESS : IBV_WC_LOC_LEN_ERR;
	if (core->prepare(core, &ends, work->target))
		return IBV_WC_LOC_QP_OP_ERR;
	if (!segment_add(core, flow, work, &packet, 0, PAYLOAD_MAX))
		return IBV_WC_LOC_PROT_ERR;
	core_commit(core, &ends);
	return IBV_WC_SUCCESS;
}
