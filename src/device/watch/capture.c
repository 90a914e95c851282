#include "device/watch/capture.h"

#include "device/address.h"
#include "link/capture.h"

static struct capture_way way_out(const struct qp *qp, uint32_t position)
{
	const struct work *work = flow_work(&qp->flow, position);
	struct capture_way way = { .transport = qp->flow.transport,
				   .from_qpn = qp->flow.qpn,
				   .srq_number = work->target,
				   .psn = ledger_entry(qp->ledger, position)->psn,
				   .messages = position + 1 };

	if (qp->ibv.qp_type == IBV_QPT_UD) {
		way.ends = work_course(&qp->flow, work)->ends;
		way.to_qpn = work->target;
		way.mtu = PORT_MTU;
	} else {
		way.ends = address_ends(qp->context, &qp->attr.ah_attr);
		way.to_qpn = qp->flow.peer_qpn;
		way.mtu = mtu_bytes(qp->attr.path_mtu);
	}
	return way;
}

static struct request request_of(const struct work *work)
{
	return (struct request){ .opcode = work->opcode,
				 .solicited = work->flags & IBV_SEND_SOLICITED,
				 .total = work->length,
				 .immediate = work->immediate,
				 .rkey = work->rkey,
				 .flush_length = work->opcode == OPCODE_FLUSH
							 ? (uint32_t)work->operands[0]
							 : 0,
				 .address = work->remote_address };
}

/* Hands over the work's local bytes packet by packet, as a request or as the answer. */
static void capture_bytes(const struct qp *qp, const struct capture_way *way,
			  const struct work *work, bool is_answer)
{
	struct request request = request_of(work);
	uint8_t bytes[PORT_MTU];

	do {
		request.length = min_u32(work->length - request.offset, way->mtu);
		if (!work_gather(&qp->flow, work, request.offset, bytes, request.length))
			return;
		if (is_answer)
			capture_answer(way, &request, VERDICT_DONE, bytes);
		else
			capture_request(way, &request, bytes);
		request.offset += request.length;
	} while (request.offset < work->length);
}

static bool travels_here(const struct qp *qp, const struct work *work)
{
	if (qp->flow.roce || work_is_local(work))
		return false;
	return qp->ibv.qp_type != IBV_QPT_UD ||
	       (work_course(&qp->flow, work)->local && !work_course(&qp->flow, work)->remote &&
		!(work->remote_address & DATAGRAM_LOST));
}

COLD void capture_work(struct ledger *ledger, uint32_t position)
{
	const struct qp *qp = ledger->qp;
	const struct work *work = flow_work(&qp->flow, position);
	const struct request request = request_of(work);

	if (serial_before(position, ledger->captured) || !travels_here(qp, work))
		return;
	ledger->captured = position + 1;
	ledger_entry(ledger, position)->psn = qp->attr.sq_psn + ledger->packets_captured;

	const struct capture_way way = way_out(qp, position);

	ledger->packets_captured += packets_for(work->length, way.mtu);
	if (work_fetches(work->opcode))
		capture_request(&way, &request, work->operands);
	else
		capture_bytes(qp, &way, work, false);
}

COLD void capture_outcome(struct qp *qp, enum verdict verdict)
{
	const struct work *work = flow_work(&qp->flow, qp->flow.done);
	struct request request = request_of(work);

	if (!qp->ledger || !flow_is_reliable(&qp->flow) || !travels_here(qp, work))
		return;

	const struct capture_way way = way_out(qp, qp->flow.done);

	request.length = request.total;
	if (verdict == VERDICT_DONE && work_fetches(work->opcode))
		capture_bytes(qp, &way, work, true);
	else if (verdict != VERDICT_DONE || work->flags & IBV_SEND_SIGNALED)
		capture_answer(&way, &request, verdict, NULL);
}

COLD void capture_served(struct qp *qp, const struct request *request, enum verdict verdict,
			 const void *operands, const void *data)
{
	if (qp->flow.roce || qp->ibv.qp_type == IBV_QPT_UD || request->placed ||
	    (qp->target && qp->target->remote.course.remote) || capture_has_qp(qp->flow.peer_qpn))
		return;

	const struct ends back = address_ends(qp->context, &qp->attr.ah_attr);
	struct capture_way way = {
		.ends = back,
		.transport = qp->is_proxy ? IBV_QPT_XRC_SEND : qp->flow.transport,
		.from_qpn = qp->flow.peer_qpn,
		.to_qpn = qp->flow.qpn,
		.srq_number =
			qp->is_proxy
				? qp->shard->block.first +
					  container_of(qp->receives, struct srq, queue)->ibv.handle
				: 0,
		/* An XRC target's attributes are input. */
		.mtu = mtu_bytes(min_u32(qp->attr.path_mtu, IBV_MTU_4096)),
		.psn = qp->attr.rq_psn + qp->captured.packets,
		.messages = qp->captured.messages + 1,
	};

	way.ends.source = back.destination;
	way.ends.destination = back.source;
	capture_request(&way, request, work_is_atomic(request->opcode) ? operands : data);
	capture_answer(&way, request, verdict, data);
	if (verdict == VERDICT_DONE && request->offset + request->length == request->total) {
		qp->captured.packets += packets_for(request->total, way.mtu);
		qp->captured.messages++;
	}
}
