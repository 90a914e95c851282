#include "device/instrument/qp_trace.h"

#include "device/check/check.h"
#include "device/port/address.h"
#include "diagnose/finding.h"

#include <stdlib.h>

COLD struct qp_trace *qp_trace_of(struct qp *qp)
{
	if (qp->trace)
		return qp->trace;
	qp->trace = calloc(1, sizeof(struct qp_trace) +
				      (qp->sq.mask + (size_t)1) * sizeof(struct qp_trace_entry));
	if (qp->trace)
		*qp->trace = (struct qp_trace){
			.qp = qp,
			.passed = qp->sq.limit,
			.stream = { .device = qp->context->device->index, .number = qp->ordinal },
			.captured = qp->sq.limit,
			.guarded = qp->posted,
		};
	return qp->trace;
}

/* Shared memory finds the peer by its QP number alone. */
static void check_gids(const struct qp *qp)
{
	struct link_view view;

	link_view(&qp->sq, &view);

	const uint32_t theirs = view.qp ? load_relaxed(&view.qp->gids) : 0;
	const uint32_t ours = theirs ? address_digest(qp->context, &qp->attr.ah_attr, true) : 0;

	if (ours != 0 && ours != theirs)
		finding(FINDING_GID,
			"QP %#x: it and QP %#x do not name each other's source GIDs, so on an "
			"adapter they may not meet",
			qp->sq.qpn, qp->sq.peer_qpn);
}

COLD void qp_trace_enter(struct qp *qp)
{
	struct qp_trace *trace = qp->state < IBV_QPS_SQE ? qp_trace_of(qp) : NULL;
	struct wqe *wqe = sq_wqe(&qp->sq, qp->posted);
	const int device = qp->context->device->index;

	if (!trace)
		return;

	const int64_t delay = rules_delay(device);
	const enum ibv_wc_status status =
		rules_completion(FAULT_SEND_QUEUE, device, qp->sq.qpn, sq_is_reliable(&qp->sq));

	qp_trace_entry(trace, qp->posted)->due = delay ? clock_after(delay) : 0;
	if (instrument_is_on(INSTRUMENT_VALGRIND))
		memcheck_posted_wqe(qp, wqe);
	if (instrument_is_on(INSTRUMENT_CHECK)) {
		check_gids(qp);
		check_posted_wqe(trace, wqe);
	}
	if (status != IBV_WC_SUCCESS) {
		wqe->fault = (uint8_t)status;
		wqe->flags |= WQE_SPOILED;
	}
}

void qp_trace_free(struct qp *qp)
{
	if (qp->trace)
		timer_stop(&qp->shard->timers, &qp->trace->timer);
	free(qp->trace);
	qp->trace = NULL;
}
