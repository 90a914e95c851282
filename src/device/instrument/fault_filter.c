#include "device/instrument/fault_filter.h"

#include "device/instrument/capture.h"
#include "device/instrument/qp_trace.h"
#include "device/send/requester.h"
#include "diagnose/log.h"
#include "link/interface/upcalls.h"

/* As on the wire, a loss is made good well before the QP's timeout. */
#define FIRST_PAUSE (50 * MICROSECOND)
#define LONGEST_PAUSE (8 * MILLISECOND)

static void reopen(struct timer *timer)
{
	struct qp *qp = container_of(timer, struct qp_trace, timer)->qp;

	if (qp->state == IBV_QPS_RTS || qp->state == IBV_QPS_SQD)
		requester_run(qp);
}

static bool hold_until(struct qp_trace *trace, int64_t time)
{
	shard_start_timer(trace->qp->shard, &trace->timer, time, reopen);
	return false;
}

static void note_vanished(const struct qp *qp, const struct wqe *wqe)
{
	log_error("QP %#x: a %s of %u bytes is dropped: %s", qp->sq.qpn,
		  qp->ibv.qp_type == IBV_QPT_UD ? "datagram" : "UC message", wqe->length,
		  port_is_down(qp->context->device->index) ? "the port is down"
							   : "an injected fault");
}

static void seal_datagram(struct qp_trace *trace, struct wqe *wqe)
{
	const struct fate fate = rules_fate(&trace->stream);

	wqe->remote_address = (uint64_t)fate.delay << DATAGRAM_DELAY_SHIFT |
			      (fate_is_fatal(&fate) ? DATAGRAM_LOST : 0U) |
			      (fate.suffers[MISHAP_DUPLICATE] ? DATAGRAM_DUPLICATED : 0U) |
			      (fate.suffers[MISHAP_REORDER] ? DATAGRAM_OVERTAKEN : 0U);
	if (fate_is_fatal(&fate)) {
		link_count_fault(trace->qp->shard->link);
		note_vanished(trace->qp, wqe);
	}
}

/* Only the pauses count towards the timeouts, so that a busy host changes no outcome. */
static bool lose_packet(struct qp_trace *trace, struct wqe *wqe)
{
	struct qp *qp = trace->qp;
	const int64_t timeout = requester_timeout(&qp->sq);
	const int64_t pause = min_i64(max_i64(trace->silence, FIRST_PAUSE), LONGEST_PAUSE);

	link_count_fault(qp->shard->link);
	if (!sq_is_reliable(&qp->sq)) {
		note_vanished(qp, wqe);
		wqe->fault = WQE_VANISHES;
		return true;
	}
	if (trace->losses++ >= qp->attr.retry_cnt &&
	    trace->silence / (qp->attr.retry_cnt + 1) >= timeout) {
		wqe->fault = IBV_WC_RETRY_EXC_ERR;
		wqe->flags |= WQE_UNHEARD;
		return true;
	}
	qp->counts.retransmits++;
	trace->silence += pause;
	trace->resume_at = clock_after(pause);
	return hold_until(trace, trace->resume_at);
}

static bool lets_through(struct qp_trace *trace, struct wqe *wqe)
{
	const struct qp *qp = trace->qp;
	const bool disturbs = rules_touch_packets(qp->context->device->index);

	if (wqe_is_local(wqe))
		return true;
	if (qp->ibv.qp_type == IBV_QPT_UD) {
		if (disturbs && wqe_route(&qp->sq, wqe)->local)
			seal_datagram(trace, wqe);
		return true;
	}

	const int64_t due = max_i64(qp_trace_entry(trace, trace->passed)->due, trace->resume_at);
	const uint32_t mtu = mtu_bytes(qp->attr.path_mtu);

	if (due && due > clock_now())
		return hold_until(trace, due);
	for (; disturbs && trace->packets_passed < packets_for(wqe->length, mtu);
	     trace->packets_passed++) {
		const struct fate fate = rules_fate(&trace->stream);

		/* A responder takes a packet that overtakes another for a loss. */
		if (fate_is_fatal(&fate) || (fate.suffers[MISHAP_REORDER] && trace->losses == 0))
			return lose_packet(trace, wqe);
		trace->silence = trace->losses = 0;
	}
	return true;
}

static void move_to(struct qp_trace *trace, uint32_t position)
{
	trace->passed = position;
	trace->silence = trace->resume_at = trace->losses = trace->packets_passed = 0;
}

COLD uint32_t fault_filter_limit(struct qp *qp, uint32_t wanted)
{
	const struct send_queue *sq = &qp->sq;
	struct qp_trace *trace = sq->roce ? NULL : qp_trace_of(qp);
	const uint32_t started = sq->next + (sq->offset > 0);

	if (!trace)
		return wanted;
	/*
	 * Work that has passed the filter but not left, or must be sent again, needs the port up
	 * too.
	 */
	if (serial_before(trace->passed, started) ||
	    (trace->passed != started && sq_is_reliable(sq) &&
	     port_is_down(qp->context->device->index) && !sq_wqe(sq, started)->fault))
		move_to(trace, started);
	while (serial_before(trace->passed, wanted) &&
	       lets_through(trace, sq_wqe(sq, trace->passed))) {
		if (instrument_is_on(INSTRUMENT_CAPTURE))
			capture_wqe(trace, trace->passed);
		move_to(trace, trace->passed + 1);
	}
	return serial_before(trace->passed, wanted) ? trace->passed : wanted;
}
