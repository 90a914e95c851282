#include "device/instrument/qp_trace.h"

#include "device/check/check.h"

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
	if (instrument_is_on(INSTRUMENT_CHECK))
		check_posted_wqe(trace, wqe);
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
