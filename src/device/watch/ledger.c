#include "device/watch/ledger.h"

#include "device/check/check.h"

#include <stdlib.h>

COLD struct ledger *ledger_of(struct qp *qp)
{
	if (qp->ledger)
		return qp->ledger;
	qp->ledger = calloc(1, sizeof(struct ledger) +
				       (qp->flow.mask + (size_t)1) * sizeof(struct ledger_entry));
	if (qp->ledger)
		*qp->ledger = (struct ledger){
			.qp = qp,
			.passed = qp->flow.limit,
			.stream = { .device = qp->context->device->index, .number = qp->ordinal },
			.captured = qp->flow.limit,
			.guarded = qp->posted,
		};
	return qp->ledger;
}

COLD void ledger_enter(struct qp *qp)
{
	struct ledger *ledger = qp->state < IBV_QPS_SQE ? ledger_of(qp) : NULL;
	struct work *work = flow_work(&qp->flow, qp->posted);
	const int device = qp->context->device->index;

	if (!ledger)
		return;

	const int64_t delay = rules_delay(device);
	const enum ibv_wc_status status = rules_completion(FAULT_SEND_QUEUE, device, qp->flow.qpn,
							   flow_is_reliable(&qp->flow));

	ledger_entry(ledger, qp->posted)->due = delay ? clock_after(delay) : 0;
	if (instrument_is_on(INSTRUMENT_VALGRIND))
		memcheck_posted_work(qp, work);
	if (instrument_is_on(INSTRUMENT_CHECK))
		check_posted_work(ledger, work);
	if (status != IBV_WC_SUCCESS) {
		work->fault = (uint8_t)status;
		work->flags |= WORK_SPOILED;
	}
}

void ledger_free(struct qp *qp)
{
	if (qp->ledger)
		timer_stop(&qp->shard->timers, &qp->ledger->timer);
	free(qp->ledger);
	qp->ledger = NULL;
}
