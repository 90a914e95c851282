/* The receiving side's rules: which requests a QP accepts, and what they do. */
#include "device/qp.h"

#include "link/upcalls.h"

static bool uses_receive(uint8_t opcode)
{
	return work_is_send(opcode) || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* The receive that the arriving message goes to, or NULL. */
static const struct receive *current_receive(const struct qp *qp)
{
	if (unlikely(qp->arrival.holds_receive))
		return qp->arrival.receive;
	if (unlikely(receive_queue_depth(qp->receives) == 0))
		return NULL;
	return receive_at(qp->receives, qp->receives->taken);
}

/* Uses up the current receive. `wc` has all but what that and the QP tell. */
static void complete_receive(struct qp *qp, struct ibv_wc wc, bool solicited)
{
	struct cq_entry *entry = cq_add(qp->receive_cq, solicited);

	wc.wr_id = current_receive(qp)->wr_id;
	wc.qp_num = qp->flow.qpn;
	wc.src_qp = qp->flow.peer_qpn;
	if (likely(entry)) {
		entry->wc = wc;
		entry->freed = NULL;
	}
	if (unlikely(qp->arrival.holds_receive))
		qp->arrival.holds_receive = false;
	else
		receive_queue_take(qp->receives);
}

COLD static void fail_receive(struct qp *qp, enum ibv_wc_status status)
{
	complete_receive(qp, (struct ibv_wc){ .status = status, .opcode = IBV_WC_RECV }, true);
}

COLD void responder_flush(struct qp *qp)
{
	qp->arrival.open = false;
	while (qp->arrival.holds_receive || receive_queue_depth(&qp->own_receives) > 0)
		fail_receive(qp, IBV_WC_WR_FLUSH_ERR);
}

HOT_PATH int qp_post_receive(struct ibv_qp *ibv_qp, struct ibv_recv_wr *wr,
			     struct ibv_recv_wr **bad_wr)
{
	struct qp *qp = qp_of(ibv_qp);
	struct biased_lock *lock = &qp->context->lock;
	struct lock_seat *seat = biased_lock_acquire(lock);
	int ret;

	if (unlikely(qp->state == IBV_QPS_RESET || ibv_qp->srq)) {
		*bad_wr = wr;
		ret = fail(EINVAL, "a receive cannot be posted to a QP %s",
			   ibv_qp->srq ? "that has an SRQ" : "in RESET");
	} else {
		ret = receive_queue_post(&qp->own_receives, wr, bad_wr);
	}
	if (unlikely(qp->state == IBV_QPS_ERR))
		responder_flush(qp);
	biased_lock_release(lock, seat);
	return -ret;
}

struct qp *responder_find(struct context *context, uint32_t qpn, uint32_t psn,
			  struct qpn_block from)
{
	if (unlikely(!block_holds(context->block, qpn)))
		return NULL;

	struct qp *qp = context->qps[qpn - context->block.first];

	if (unlikely(!qp || qp->state < IBV_QPS_RTR || qp->state > IBV_QPS_SQD ||
		     !block_holds(from, qp->flow.peer_qpn) || (psn ^ qp->expected_psn) & PSN_MASK))
		return NULL;
	if (unlikely(!qp->established)) {
		qp->established = true;
		qp_raise(qp, IBV_EVENT_COMM_EST);
	}
	return qp;
}

COLD static enum verdict reject(struct qp *qp, enum verdict verdict)
{
	qp_fail(qp, verdict == VERDICT_NO_ACCESS ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
	return verdict;
}

/* An error that belongs to a receive is reported by its completion, with no event. */
COLD static enum verdict reject_receive(struct qp *qp, enum ibv_wc_status status,
					enum verdict verdict)
{
	fail_receive(qp, status);
	qp_enter_error(qp);
	return verdict;
}

static enum verdict place_send(struct qp *qp, const struct receive *receive,
			       const struct request *request, const void *data)
{
	struct sge_list list = { receive->sge, receive->sge_count, qp->receives->pd,
				 qp->flow.rights };

	if (unlikely(request->total > receive->capacity))
		return reject_receive(qp, IBV_WC_LOC_LEN_ERR, VERDICT_INVALID);
	/* The first of several fragments answers for them all. */
	if (unlikely((request->offset == 0 && request->length < request->total &&
		      !sge_check(list, IBV_ACCESS_LOCAL_WRITE, request->total)) ||
		     !sge_scatter(list, request->offset, data, request->length)))
		return reject_receive(qp, IBV_WC_LOC_PROT_ERR, VERDICT_RESPONDER_FAULT);
	return VERDICT_DONE;
}

/* Each fragment answers for the whole range, so a bad request writes nothing at all. */
NOINLINE static enum verdict access_memory(struct qp *qp, struct request request, void *data)
{
	bool is_read = request.opcode == IBV_WR_RDMA_READ;
	uint32_t access = is_read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
	struct keyed_range range = { request.address, request.total, request.rkey };
	uint64_t address;

	if ((!is_read && !work_is_write(request.opcode)) || !(qp->attr.qp_access_flags & access) ||
	    (is_read && qp->attr.max_dest_rd_atomic == 0))
		return reject(qp, VERDICT_INVALID);
	if (request.total == 0 || request.placed) /* no bytes, so no key */
		return VERDICT_DONE;
	if (!region_resolve(qp->flow.rights, qp->flow.pd, access, range, &address))
		return reject(qp, VERDICT_NO_ACCESS);
	if (is_read)
		memcpy(data, pointer_from(address + request.offset), request.length);
	else
		copy_last_byte_last(pointer_from(address + request.offset), data, request.length);
	return VERDICT_DONE;
}

static bool continues(const struct arrival *arrival, const struct request *request)
{
	if (likely(!arrival->open))
		return request->offset == 0;
	return request->offset == arrival->next_offset && request->opcode == arrival->opcode &&
	       request->total == arrival->total;
}

enum verdict responder_place(struct qp *qp, const struct request *request, void *data)
{
	if (unlikely(!continues(&qp->arrival, request)))
		return reject(qp, VERDICT_INVALID);
	if (!uses_receive(request->opcode))
		return access_memory(qp, *request, data);

	const struct receive *receive = current_receive(qp);

	if (unlikely(!receive))
		return VERDICT_NO_RECEIVE + qp->attr.min_rnr_timer;
	return work_is_send(request->opcode) ? place_send(qp, receive, request, data)
					     : access_memory(qp, *request, data);
}

/* An SRQ moves on for other QPs while this message is still arriving. */
NOINLINE static void await_rest(struct qp *qp, struct request request)
{
	struct arrival *arrival = &qp->arrival;

	if (uses_receive(request.opcode) && !arrival->holds_receive) {
		memcpy(arrival->receive, receive_at(qp->receives, qp->receives->taken),
		       qp->receives->stride);
		receive_queue_take(qp->receives);
		arrival->holds_receive = true;
	}
	arrival->open = true;
	arrival->opcode = request.opcode;
	arrival->next_offset = request.offset + request.length;
	arrival->total = request.total;
}

void responder_commit(struct qp *qp, const struct request *request)
{
	bool has_immediate = request->opcode != IBV_WR_SEND;

	qp->expected_psn++;
	if (request->offset + request->length < request->total) {
		await_rest(qp, *request);
		return;
	}
	qp->arrival.open = false;
	if (!uses_receive(request->opcode))
		return;
	complete_receive(qp,
			 (struct ibv_wc){ .status = IBV_WC_SUCCESS,
					  .opcode = work_is_send(request->opcode)
							    ? IBV_WC_RECV
							    : IBV_WC_RECV_RDMA_WITH_IMM,
					  .byte_len = request->total,
					  .imm_data = has_immediate ? request->immediate : 0,
					  .wc_flags = has_immediate ? IBV_WC_WITH_IMM : 0 },
			 request->solicited);
}
