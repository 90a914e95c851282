#include "device/instrument/capture.h"

#include "device/port/address.h"
#include "link/common/capture.h"

static struct capture_way way_out(const struct qp *qp, uint32_t position)
{
	const struct wqe *wqe = sq_wqe(&qp->sq, position);
	struct capture_way way = { .transport = qp->sq.transport,
				   .from_qpn = qp->sq.qpn,
				   .srq_number = wqe->target,
				   .psn = qp_trace_entry(qp->trace, position)->psn,
				   .messages = position + 1 };

	if (qp->ibv.qp_type == IBV_QPT_UD) {
		way.ip = wqe_route(&qp->sq, wqe)->ip;
		way.to_qpn = wqe->target;
		way.mtu = PORT_MTU;
	} else {
		way.ip = address_ip_info(qp->context, &qp->attr.ah_attr);
		way.to_qpn = qp->sq.peer_qpn;
		way.mtu = mtu_bytes(qp->attr.path_mtu);
	}
	return way;
}

static struct request request_of(const struct wqe *wqe)
{
	return (struct request){ .opcode = wqe->opcode,
				 .solicited = wqe->flags & IBV_SEND_SOLICITED,
				 .total = wqe->length,
				 .immediate = wqe->immediate,
				 .rkey = wqe->rkey,
				 .flush_length = wqe->opcode == OPCODE_FLUSH
							 ? (uint32_t)wqe->operands[0]
							 : 0,
				 .address = wqe->remote_address };
}

/* Hands over the WQE's local bytes packet by packet, as a request or as the answer. */
static void capture_bytes(const struct qp *qp, const struct capture_way *way, const struct wqe *wqe,
			  bool is_answer)
{
	struct request request = request_of(wqe);
	uint8_t bytes[PORT_MTU];

	do {
		request.length = min_u32(wqe->length - request.offset, way->mtu);
		if (!wqe_gather(&qp->sq, wqe, request.offset, bytes, request.length))
			return;
		if (is_answer)
			capture_answer(way, &request, ACK_OK, bytes);
		else
			capture_request(way, &request, bytes);
		request.offset += request.length;
	} while (request.offset < wqe->length);
}

static bool travels_here(const struct qp *qp, const struct wqe *wqe)
{
	if (qp->sq.roce || wqe_is_local(wqe))
		return false;
	return qp->ibv.qp_type != IBV_QPT_UD ||
	       (wqe_route(&qp->sq, wqe)->local && !wqe_route(&qp->sq, wqe)->remote &&
		!(wqe->remote_address & DATAGRAM_LOST));
}

COLD void capture_wqe(struct qp_trace *trace, uint32_t position)
{
	const struct qp *qp = trace->qp;
	const struct wqe *wqe = sq_wqe(&qp->sq, position);
	const struct request request = request_of(wqe);

	if (serial_before(position, trace->captured) || !travels_here(qp, wqe))
		return;
	trace->captured = position + 1;
	qp_trace_entry(trace, position)->psn = qp->attr.sq_psn + trace->packets_captured;

	const struct capture_way way = way_out(qp, position);

	trace->packets_captured += packets_for(wqe->length, way.mtu);
	if (opcode_fetches(wqe->opcode))
		capture_request(&way, &request, wqe->operands);
	else
		capture_bytes(qp, &way, wqe, false);
}

COLD void capture_outcome(struct qp *qp, enum ack_code ack)
{
	const struct wqe *wqe = sq_wqe(&qp->sq, qp->sq.done);
	struct request request = request_of(wqe);

	if (!qp->trace || !sq_is_reliable(&qp->sq) || !travels_here(qp, wqe))
		return;

	const struct capture_way way = way_out(qp, qp->sq.done);

	request.length = request.total;
	if (ack == ACK_OK && opcode_fetches(wqe->opcode))
		capture_bytes(qp, &way, wqe, true);
	else if (ack != ACK_OK || wqe->flags & IBV_SEND_SIGNALED)
		capture_answer(&way, &request, ack, NULL);
}

COLD void capture_served(struct qp *qp, const struct request *request, enum ack_code ack,
			 const void *operands, const void *data)
{
	if (qp->sq.roce || qp->ibv.qp_type == IBV_QPT_UD || request->placed ||
	    (qp->target && qp->target->remote.route.remote) || capture_has_qp(qp->sq.peer_qpn))
		return;

	const struct ip_info back = address_ip_info(qp->context, &qp->attr.ah_attr);
	struct capture_way way = {
		.ip = back,
		.transport = qp->is_proxy ? IBV_QPT_XRC_SEND : qp->sq.transport,
		.from_qpn = qp->sq.peer_qpn,
		.to_qpn = qp->sq.qpn,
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

	way.ip.source = back.destination;
	way.ip.destination = back.source;
	capture_request(&way, request, opcode_is_atomic(request->opcode) ? operands : data);
	capture_answer(&way, request, ack, data);
	if (ack == ACK_OK && request->offset + request->length == request->total) {
		qp->captured.packets += packets_for(request->total, way.mtu);
		qp->captured.messages++;
	}
}
