#include "device/send/requester.h"

#include "device/explain/explain.h"
#include "device/instrument/capture.h"
#include "device/instrument/fault_filter.h"
#include "device/memory/window.h"
#include "device/qp/state.h"
#include "device/send/wqe.h"
#include "link/interface/upcalls.h"

#define TIMEOUT_UNIT INT64_C(4096) /* nanoseconds */
#define LONGEST_RNR_BACKOFF (10 * MILLISECOND)
#define LONGEST_WAIT_FOR_THE_DEAD (100 * MILLISECOND)

enum {
	RNR_TRIES_BEFORE_BACKOFF = 16,
};

static struct qp *qp_of_sq(struct send_queue *sq)
{
	return container_of(sq, struct qp, sq);
}

/* Ends the oldest WQE with a completion. */
NOINLINE static void report(struct qp *qp, enum ibv_wc_status status)
{
	const struct wqe *wqe = sq_wqe(&qp->sq, qp->sq.done++);
	struct cq_entry *entry = cq_add(qp->send_cq, status != IBV_WC_SUCCESS);

	if (unlikely(!entry))
		return;
	entry->wc = (struct ibv_wc){ .wr_id = wqe->wr_id,
				     .status = status,
				     .opcode = completion_opcode_of(wqe->opcode),
				     .byte_len = wqe->length,
				     .qp_num = qp->sq.qpn };
	entry->freed = &qp->freed;
	entry->free_to = qp->sq.done;
}

COLD static void check_drained(struct qp *qp)
{
	if (qp->sq.done != qp->drain_to)
		return;
	qp->draining = false;
	if (qp->attr.en_sqd_async_notify)
		qp_raise(qp, IBV_EVENT_SQ_DRAINED);
}

void requester_complete(struct send_queue *sq)
{
	struct qp *qp = qp_of_sq(sq);

	if (instrument_is_on(INSTRUMENT_CAPTURE))
		capture_outcome(qp, ACK_OK);
	qp->timeouts_used = qp->rnr_used = 0;
	if (sq_wqe(sq, sq->done)->flags & IBV_SEND_SIGNALED)
		report(qp, IBV_WC_SUCCESS);
	else
		sq->done++;
	if (unlikely(qp->draining))
		check_drained(qp);
}

COLD void requester_fail(struct send_queue *sq, enum ibv_wc_status status)
{
	struct qp *qp = qp_of_sq(sq);

	explain_failed_wqe(qp, status);
	report(qp, status);
	if (sq_is_reliable(sq) || status == IBV_WC_WR_FLUSH_ERR || status == IBV_WC_FATAL_ERR)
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

COLD void requester_execute(struct send_queue *sq)
{
	struct qp *qp = qp_of_sq(sq);
	const struct wqe *wqe = sq_wqe(sq, sq->done);
	enum ibv_wc_status status = wqe->fault == WQE_VANISHES ? IBV_WC_SUCCESS : wqe->fault;

	if (!wqe->fault && !(wqe->opcode == IBV_WR_LOCAL_INV ? invalidate(qp, wqe->immediate)
							     : window_bind(qp, wqe)))
		status = IBV_WC_MW_BIND_ERR;
	if (status == IBV_WC_SUCCESS)
		requester_complete(sq);
	else
		requester_fail(sq, status);
}

COLD void requester_flush(struct qp *qp)
{
	while (qp->sq.done != qp->posted)
		report(qp, IBV_WC_WR_FLUSH_ERR);
	qp->sq.next = qp->sq.limit = qp->posted;
}

void requester_run(struct qp *qp)
{
	if (unlikely(qp->backing_off))
		return;

	const uint32_t limit = likely(qp->state == IBV_QPS_RTS) ? qp->posted : qp->drain_to;

	qp->sq.limit = instruments_are_on() ? fault_filter_limit(qp, limit) : limit;
	if (unlikely(link_transmit(&qp->sq)))
		engine_nudge(qp->shard);
}

void requester_drain(struct qp *qp)
{
	struct send_queue *sq = &qp->sq;

	/* Work that is waiting to be tried again has started too. */
	qp->drain_to = sq->next + (sq->offset > 0 || qp->backing_off);
	qp->draining = true;
	if (!qp->backing_off)
		sq->limit = qp->drain_to;
	link_await(sq);
	engine_nudge(qp->shard);
	check_drained(qp);
}

static void try_again(struct timer *timer)
{
	struct qp *qp = container_of(timer, struct qp, retry_timer);

	qp->backing_off = false;
	requester_run(qp);
}

int64_t requester_timeout(const struct send_queue *sq)
{
	const uint8_t code = container_of(sq, struct qp, sq)->attr.timeout;

	return code == 0 ? NEVER : TIMEOUT_UNIT << code;
}

COLD bool requester_timed_out(struct send_queue *sq)
{
	struct qp *qp = qp_of_sq(sq);

	qp->shard->timeouts++;
	qp->counts.timeouts++;
	if (qp->timeouts_used++ < qp->attr.retry_cnt)
		return true;
	requester_fail(sq, IBV_WC_RETRY_EXC_ERR);
	return false;
}

void requester_heard(struct send_queue *sq)
{
	qp_of_sq(sq)->timeouts_used = 0;
}

static void timed_out(struct timer *timer)
{
	if (requester_timed_out(&container_of(timer, struct qp, retry_timer)->sq))
		try_again(timer);
}

/* Goes back to the refused work, and holds the send queue there. */
static void back_off(struct qp *qp, int64_t delay, void (*then)(struct timer *timer))
{
	struct send_queue *sq = &qp->sq;

	link_halt(sq);
	sq->next = sq->limit = sq->done;
	sq->offset = 0;
	sq->psn = sq_wqe(sq, sq->done)->psn;
	qp->backing_off = true;
	shard_start_timer(qp->shard, &qp->retry_timer, clock_after(delay), then);
}

static void give_up(struct timer *timer)
{
	requester_fail(&container_of(timer, struct qp, retry_timer)->sq, IBV_WC_RETRY_EXC_ERR);
}

/*
 * An adapter needs all its retries to find that a peer has gone. Programs count on that time, to
 * finish with surplus sends outstanding or to hear of a disconnection first.
 */
COLD void requester_lost(struct send_queue *sq)
{
	struct qp *qp = qp_of_sq(sq);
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
		requester_fail(&qp->sq, IBV_WC_RNR_RETRY_EXC_ERR);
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

COLD void requester_refused(struct send_queue *sq, enum ack_code ack)
{
	struct qp *qp = qp_of_sq(sq);

	if (instrument_is_on(INSTRUMENT_CAPTURE))
		capture_outcome(qp, ack);
	if ((ack & ~(unsigned)NAK_RNR_TIMER_MASK) == NAK_NO_RECEIVE)
		no_receive(qp, ack & NAK_RNR_TIMER_MASK);
	else if (ack == ACK_NONE && qp->attr.timeout == 0) /* it never gives up */
		back_off(qp, 100 * MILLISECOND, try_again);
	else if (ack == ACK_NONE)
		back_off(qp, TIMEOUT_UNIT << qp->attr.timeout, timed_out);
	else if (ack == NAK_INVALID)
		requester_fail(sq, IBV_WC_REM_INV_REQ_ERR);
	else if (ack == NAK_NO_ACCESS)
		requester_fail(sq, IBV_WC_REM_ACCESS_ERR);
	else if (ack == NAK_RESPONDER_FAULT)
		requester_fail(sq, IBV_WC_REM_OP_ERR);
	else
		requester_fail(sq, IBV_WC_BAD_RESP_ERR);
}
