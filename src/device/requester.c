/* The send queue's rules: how work completes, and when it is tried again. */
#include "device/qp.h"

#include "device/explain/explain.h"
#include "device/watch/capture.h"
#include "device/watch/gate.h"
#include "device/window.h"
#include "device/work_request.h"
#include "link/upcalls.h"

#define TIMEOUT_UNIT INT64_C(4096) /* nanoseconds */
#define LONGEST_RNR_BACKOFF (10 * MILLISECOND)
#define LONGEST_WAIT_FOR_THE_DEAD (100 * MILLISECOND)

enum {
	RNR_TRIES_BEFORE_BACKOFF = 16,
};

static struct qp *qp_of_flow(struct flow *flow)
{
	return container_of(flow, struct qp, flow);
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
				     .opcode = work_completion_opcode(work->opcode),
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

	if (instrument_is_on(INSTRUMENT_CAPTURE))
		capture_outcome(qp, VERDICT_DONE);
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
	struct qp *qp = qp_of_flow(flow);

	explain_failed_work(qp, status);
	report(qp, status);
	if (flow_is_reliable(flow) || status == IBV_WC_WR_FLUSH_ERR || status == IBV_WC_FATAL_ERR)
		qp_enter_error(qp);
	else
		qp_enter_send_error(qp);
}

static bool invalidate(struct qp *qp, uint32_t key)
{
	if (!window_may_invalidate(qp, key, false)) {
		error_describe(EINVAL, "is for key %#x, which is no bound window of type 2", key);
		return false;
	}
	window_invalidate(qp, key);
	return true;
}

COLD void requester_execute(struct flow *flow)
{
	struct qp *qp = qp_of_flow(flow);
	const struct work *work = flow_work(flow, flow->done);
	enum ibv_wc_status status = work->fault == WORK_VANISHES ? IBV_WC_SUCCESS : work->fault;

	if (!work->fault && !(work->opcode == IBV_WR_LOCAL_INV ? invalidate(qp, work->immediate)
							       : window_bind(qp, work)))
		status = IBV_WC_MW_BIND_ERR;
	if (status == IBV_WC_SUCCESS)
		requester_complete(flow);
	else
		requester_fail(flow, status);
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

	const uint32_t limit = likely(qp->state == IBV_QPS_RTS) ? qp->posted : qp->drain_to;

	qp->flow.limit = instruments_are_on() ? gate_limit(qp, limit) : limit;
	if (unlikely(link_transmit(&qp->flow)))
		engine_nudge(qp->shard);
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
	engine_nudge(qp->shard);
	check_drained(qp);
}

static void try_again(struct timer *timer)
{
	struct qp *qp = container_of(timer, struct qp, retry_timer);

	qp->backing_off = false;
	requester_run(qp);
}

int64_t requester_timeout(const struct flow *flow)
{
	const uint8_t code = container_of(flow, struct qp, flow)->attr.timeout;

	return code == 0 ? NEVER : TIMEOUT_UNIT << code;
}

COLD bool requester_timed_out(struct flow *flow)
{
	struct qp *qp = qp_of_flow(flow);

	qp->shard->timeouts++;
	qp->counts.timeouts++;
	if (qp->timeouts_used++ < qp->attr.retry_cnt)
		return true;
	requester_fail(flow, IBV_WC_RETRY_EXC_ERR);
	return false;
}

void requester_heard(struct flow *flow)
{
	qp_of_flow(flow)->timeouts_used = 0;
}

static void timed_out(struct timer *timer)
{
	if (requester_timed_out(&container_of(timer, struct qp, retry_timer)->flow))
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
	shard_start_timer(qp->shard, &qp->retry_timer, clock_after(delay), then);
}

static void give_up(struct timer *timer)
{
	requester_fail(&container_of(timer, struct qp, retry_timer)->flow, IBV_WC_RETRY_EXC_ERR);
}

/*
 * An adapter needs all its retries to find this out. Programs count on that time: to finish with
 * surplus sends outstanding, or to hear of a disconnection first.
 */
COLD void requester_lost(struct flow *flow)
{
	struct qp *qp = qp_of_flow(flow);
	int64_t retrying = (TIMEOUT_UNIT << qp->attr.timeout) * (qp->attr.retry_cnt + 1);

	if (qp->attr.timeout == 0 || retrying > LONGEST_WAIT_FOR_THE_DEAD)
		retrying = LONGEST_WAIT_FOR_THE_DEAD;
	back_off(qp, retrying, give_up);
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
	qp->shard->rnr_retries++;
	qp->counts.rnr_received++;
	back_off(qp, delay, try_again);
}

COLD void requester_refused(struct flow *flow, enum verdict verdict)
{
	struct qp *qp = qp_of_flow(flow);

	if (instrument_is_on(INSTRUMENT_CAPTURE))
		capture_outcome(qp, verdict);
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
