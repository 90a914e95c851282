#include "device/watch/gate.h"

#include "device/watch/capture.h"
#include "device/watch/ledger.h"
#include "diagnose/log.h"
#include "link/upcalls.h"

/* As on the wire, a loss is made good well before the QP's timeout. */
#define FIRST_PAUSE (50 * MICROSECOND)
#define LONGEST_PAUSE (8 * MILLISECOND)

static void reopen(struct timer *timer)
{
	struct qp *qp = container_of(timer, struct ledger, timer)->qp;

	if (qp->state == IBV_QPS_RTS || qp->state == IBV_QPS_SQD)
		requester_run(qp);
}

static bool hold_until(struct ledger *ledger, int64_t time)
{
	shard_start_timer(ledger->qp->shard, &ledger->timer, time, reopen);
	return false;
}

static void note_vanished(const struct qp *qp, const struct work *work)
{
	log_error("QP %#x: a %s of %u bytes is dropped: %s", qp->flow.qpn,
		  qp->ibv.qp_type == IBV_QPT_UD ? "datagram" : "UC message", work->length,
		  port_is_down(qp->context->device->index) ? "the port is down"
							   : "an injected fault");
}

static void seal_datagram(struct ledger *ledger, struct work *work)
{
	const struct fate fate = rules_fate(&ledger->stream);

	work->remote_address = (uint64_t)fate.delay << DATAGRAM_DELAY_SHIFT |
			       (fate_is_fatal(&fate) ? DATAGRAM_LOST : 0U) |
			       (fate.suffers[MISHAP_DUPLICATE] ? DATAGRAM_DUPLICATED : 0U) |
			       (fate.suffers[MISHAP_REORDER] ? DATAGRAM_OVERTAKEN : 0U);
	if (fate_is_fatal(&fate)) {
		link_count_fault(ledger->qp->shard->link);
		note_vanished(ledger->qp, work);
	}
}

/* Only the pauses count towards the timeouts, so that a busy host changes no outcome. */
static bool lose_packet(struct ledger *ledger, struct work *work)
{
	struct qp *qp = ledger->qp;
	const int64_t timeout = requester_timeout(&qp->flow);
	const int64_t pause = min_i64(max_i64(ledger->silence, FIRST_PAUSE), LONGEST_PAUSE);

	link_count_fault(qp->shard->link);
	if (!flow_is_reliable(&qp->flow)) {
		note_vanished(qp, work);
		work->fault = WORK_VANISHES;
		return true;
	}
	if (ledger->losses++ >= qp->attr.retry_cnt &&
	    ledger->silence / (qp->attr.retry_cnt + 1) >= timeout) {
		work->fault = IBV_WC_RETRY_EXC_ERR;
		work->flags |= WORK_UNHEARD;
		return true;
	}
	qp->counts.retransmits++;
	ledger->silence += pause;
	ledger->resume_at = clock_after(pause);
	return hold_until(ledger, ledger->resume_at);
}

static bool lets_through(struct ledger *ledger, struct work *work)
{
	const struct qp *qp = ledger->qp;
	const bool disturbs = rules_touch_packets(qp->context->device->index);

	if (work_is_local(work))
		return true;
	if (qp->ibv.qp_type == IBV_QPT_UD) {
		if (disturbs && work_course(&qp->flow, work)->local)
			seal_datagram(ledger, work);
		return true;
	}

	const int64_t due = max_i64(ledger_entry(ledger, ledger->passed)->due, ledger->resume_at);
	const uint32_t mtu = mtu_bytes(qp->attr.path_mtu);

	if (due && due > clock_now())
		return hold_until(ledger, due);
	for (; disturbs && ledger->packets_passed < packets_for(work->length, mtu);
	     ledger->packets_passed++) {
		const struct fate fate = rules_fate(&ledger->stream);

		/* A responder takes a packet that overtakes another for a loss. */
		if (fate_is_fatal(&fate) || (fate.suffers[MISHAP_REORDER] && ledger->losses == 0))
			return lose_packet(ledger, work);
		ledger->silence = ledger->losses = 0;
	}
	return true;
}

static void move_to(struct ledger *ledger, uint32_t position)
{
	ledger->passed = position;
	ledger->silence = ledger->resume_at = ledger->losses = ledger->packets_passed = 0;
}

COLD uint32_t gate_limit(struct qp *qp, uint32_t wanted)
{
	const struct flow *flow = &qp->flow;
	struct ledger *ledger = flow->roce ? NULL : ledger_of(qp);
	const uint32_t started = flow->next + (flow->offset > 0);

	if (!ledger)
		return wanted;
	/* What has passed but not left, or must be sent again, needs a port too. */
	if (serial_before(ledger->passed, started) ||
	    (ledger->passed != started && flow_is_reliable(flow) &&
	     port_is_down(qp->context->device->index) && !flow_work(flow, started)->fault))
		move_to(ledger, started);
	while (serial_before(ledger->passed, wanted) &&
	       lets_through(ledger, flow_work(flow, ledger->passed))) {
		if (instrument_is_on(INSTRUMENT_CAPTURE))
			capture_work(ledger, ledger->passed);
		move_to(ledger, ledger->passed + 1);
	}
	return serial_before(ledger->passed, wanted) ? ledger->passed : wanted;
}
