/* The send queue's rules: what may be posted, how work completes, and when it is tried again. */
#include "device/qp.h"

#include "link/upcalls.h"

#define TIMEOUT_UNIT INT64_C(4096) /* nanoseconds */
#define LONGEST_RNR_BACKOFF (10 * MILLISECOND)

enum {
	RNR_RETRY_FOR_EVER = 7,
	RNR_TRIES_BEFORE_BACKOFF = 16,
	SEND_FLAGS = IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE,
};

static struct qp *qp_of_flow(struct flow *flow)
{
	return container_of(flow, struct qp, flow);
}

static enum ibv_wc_opcode completion_opcode(uint8_t opcode)
{
	if (work_is_send(opcode))
		return IBV_WC_SEND;
	return work_is_write(opcode) ? IBV_WC_RDMA_WRITE : IBV_WC_RDMA_READ;
}

/* Ends the oldest work with a completion. */
NOINLINE static void report(struct qp *qp, enum ibv_wc_status status)
{
	const struct work *work = flow_work(&qp->flow, qp->flow.done++);
	struct cq_entry *entry = cq_add(qp->send_cq, status != IBV_WC_SUCCESS);

	if (unlikely(!entry))
		return;
	entry->wc = (struct ibv_wc){ .wr_id = work->wr_id,
				     .status = status,
				     .opcode = completion_opcode(work->opcode),
				     .byte_len = work->length,
				     .qp_num = qp->flow.qpn };
	entry->freed = &qp->freed;
	entry->free_to = qp->flow.done;
}

COLD static void check_drained(struct qp *qp)
{
	if (qp->flow.done != qp->drain_to)
		return;
	qp->draining = false;
	if (qp->attr.en_sqd_async_notify)
		qp_raise(qp, IBV_EVENT_SQ_DRAINED);
}

void requester_complete(struct flow *flow)
{
	struct qp *qp = qp_of_flow(flow);

	qp->timeouts_used = qp->rnr_used = 0;
	if (flow_work(flow, flow->done)->flags & IBV_SEND_SIGNALED)
		report(qp, IBV_WC_SUCCESS);
	else
		flow->done++;
	if (unlikely(qp->draining))
		check_drained(qp);
}

COLD void requester_fail(struct flow *flow, enum ibv_wc_status status)
{
	report(qp_of_flow(flow), status);
	qp_enter_error(qp_of_flow(flow));
}

COLD void requester_flush(struct qp *qp)
{
	while (qp->flow.done != qp->posted)
		report(qp, IBV_WC_WR_FLUSH_ERR);
	qp->flow.next = qp->flow.limit = qp->posted;
}

void requester_run(struct qp *qp)
{
	if (unlikely(qp->backing_off))
		return;
	qp->flow.limit = likely(qp->state == IBV_QPS_RTS) ? qp->posted : qp->drain_to;
	if (unlikely(link_transmit(&qp->flow)))
		engine_nudge(qp->context);
}

void requester_drain(struct qp *qp)
{
	struct flow *flow = &qp->flow;

	/* Work that is waiting to be tried again has started too. */
	qp->drain_to = flow->next + (flow->offset > 0 || qp->backing_off);
	qp->draining = true;
	if (!qp->backing_off)
		flow->limit = qp->drain_to;
	link_await(flow);
	engine_nudge(qp->context);
	check_drained(qp);
}

static void try_again(struct timer *timer)
{
	struct qp *qp = container_of(timer, struct qp, retry_timer);

	qp->backing_off = false;
	requester_run(qp);
}

static void timed_out(struct timer *timer)
{
	struct qp *qp = container_of(timer, struct qp, retry_timer);

	qp->context->timeouts++;
	if (qp->timeouts_used++ >= qp->attr.retry_cnt)
		requester_fail(&qp->flow, IBV_WC_RETRY_EXC_ERR);
	else
		try_again(timer);
}

/* Goes back to the refused work, and holds the flow there. */
static void back_off(struct qp *qp, int64_t delay, void (*then)(struct timer *timer))
{
	struct flow *flow = &qp->flow;

	link_halt(flow);
	flow->next = flow->limit = flow->done;
	flow->offset = 0;
	flow->psn = flow_work(flow, flow->done)->psn;
	qp->backing_off = true;
	context_start_timer(qp->context, &qp->retry_timer, delay, then);
}

/* The specification's scale: 0.01, 0.02, 0.03, 0.04, 0.06, 0.08, 0.12 ... ms; 0 is the longest. */
static int64_t rnr_delay(unsigned code)
{
	if (code == 0)
		code = 32;
	if (code == 1)
		return 10 * MICROSECOND;
	return ((code % 2 ? 15 : 10) * MICROSECOND) << (code / 2);
}

static void no_receive(struct qp *qp, unsigned timer_code)
{
	int64_t delay = rnr_delay(timer_code);

	if (qp->attr.rnr_retry != RNR_RETRY_FOR_EVER && qp->rnr_used >= qp->attr.rnr_retry) {
		requester_fail(&qp->flow, IBV_WC_RNR_RETRY_EXC_ERR);
		return;
	}
	/* The timer is only a minimum, and endless retries should not keep two cores busy. */
	for (unsigned n = RNR_TRIES_BEFORE_BACKOFF; n < qp->rnr_used && delay < LONGEST_RNR_BACKOFF;
	     n++)
		delay *= 2;
	if (qp->rnr_used < UINT8_MAX)
		qp->rnr_used++;
	qp->context->rnr_retries++;
	back_off(qp, delay, try_again);
}

COLD void requester_refused(struct flow *flow, enum verdict verdict)
{
	struct qp *qp = qp_of_flow(flow);

	if ((verdict & ~(unsigned)VERDICT_RNR_TIMER_MASK) == VERDICT_NO_RECEIVE)
		no_receive(qp, verdict & VERDICT_RNR_TIMER_MASK);
	else if (verdict == VERDICT_UNANSWERED && qp->attr.timeout == 0) /* it never gives up */
		back_off(qp, 100 * MILLISECOND, try_again);
	else if (verdict == VERDICT_UNANSWERED)
		back_off(qp, TIMEOUT_UNIT << qp->attr.timeout, timed_out);
	else if (verdict == VERDICT_INVALID)
		requester_fail(flow, IBV_WC_REM_INV_REQ_ERR);
	else if (verdict == VERDICT_NO_ACCESS)
		requester_fail(flow, IBV_WC_REM_ACCESS_ERR);
	else if (verdict == VERDICT_RESPONDER_FAULT)
		requester_fail(flow, IBV_WC_REM_OP_ERR);
	else
		requester_fail(flow, IBV_WC_BAD_RESP_ERR);
}

/* Fills in what a plain send from one SGE does not need. */
NOINLINE static int take_general(const struct qp *qp, const struct ibv_send_wr *wr,
				 struct work *work)
{
	bool is_inline = wr->send_flags & IBV_SEND_INLINE;
	uint8_t *inline_bytes = (uint8_t *)work->sge;
	uint64_t length = 0;

	if ((unsigned)wr->opcode > IBV_WR_RDMA_READ)
		return fail(EOPNOTSUPP, "the device does not offer opcode %d", wr->opcode);
	if ((uint32_t)wr->num_sge > qp->cap.max_send_sge)
		return fail(EINVAL, "a send has %d SGEs, and the QP takes %u", wr->num_sge,
			    qp->cap.max_send_sge);
	for (int i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	if (length > (is_inline ? qp->cap.max_inline_data : MAX_MESSAGE))
		return fail(EINVAL, "%llu bytes are too many for one %smessage",
			    (unsigned long long)length, is_inline ? "inline " : "");
	if (wr->opcode == IBV_WR_RDMA_READ && is_inline)
		return fail(EINVAL, "an RDMA read cannot be inline");
	if (wr->opcode == IBV_WR_RDMA_READ && qp->attr.max_rd_atomic == 0 &&
	    qp->state != IBV_QPS_ERR)
		return fail(EINVAL, "an RDMA read needs a QP whose max_rd_atomic is not 0");
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *sge = &wr->sg_list[i];

		if (is_inline) {
			copy_bytes(inline_bytes, pointer_from(sge->addr), sge->length);
			inline_bytes += sge->length;
		} else {
			work->sge[i] = *sge;
		}
	}
	work->length = (uint32_t)length;
	work->immediate = wr->imm_data;
	work->remote_address = wr->wr.rdma.remote_addr;
	work->rkey = wr->wr.rdma.rkey;
	return 0;
}

static int enqueue(struct qp *qp, const struct ibv_send_wr *wr)
{
	struct work *work = flow_work(&qp->flow, qp->posted);

	if (unlikely(qp->posted - qp->freed == qp->cap.max_send_wr))
		return fail(ENOMEM, "the send queue is full at %u: poll a signalled completion",
			    qp->cap.max_send_wr);
	if (likely(wr->opcode == IBV_WR_SEND && wr->num_sge == 1 &&
		   !(wr->send_flags & IBV_SEND_INLINE) && wr->sg_list->length <= MAX_MESSAGE)) {
		work->sge[0].addr = wr->sg_list->addr;
		work->sge[0].length = work->length = wr->sg_list->length;
		work->sge[0].lkey = wr->sg_list->lkey;
	} else {
		int ret = take_general(qp, wr, work);

		if (ret)
			return ret;
	}
	work->wr_id = wr->wr_id;
	work->opcode = (uint8_t)wr->opcode;
	work->flags = (uint8_t)((wr->send_flags & SEND_FLAGS) | qp->forced_flags);
	work->sge_count = (uint8_t)wr->num_sge;
	qp->posted++;
	return 0;
}

HOT_PATH int qp_post_send(struct ibv_qp *ibv_qp, struct ibv_send_wr *wr,
			  struct ibv_send_wr **bad_wr)
{
	struct qp *qp = qp_of(ibv_qp);
	struct biased_lock *lock = &qp->context->lock;
	struct lock_seat *seat = biased_lock_acquire(lock);
	int ret = 0;

	if (unlikely(qp->state < IBV_QPS_RTS))
		ret = fail(EINVAL, "a send cannot be posted before the QP is in RTS");
	while (ret == 0 && wr && (ret = enqueue(qp, wr)) == 0)
		wr = wr->next;
	if (likely(qp->state == IBV_QPS_RTS))
		requester_run(qp);
	else if (qp->state == IBV_QPS_ERR)
		requester_flush(qp);
	biased_lock_release(lock, seat);
	if (unlikely(ret))
		*bad_wr = wr;
	return -ret;
}
