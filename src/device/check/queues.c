/* When a QP fails, all its work completes, signalled or not. Its CQs must have room for that. */
#include "device/check/check.h"
#include "diagnose/finding.h"

/*
 * How many completions the QP's queues can put in the CQ. If both queues feed it, the smaller
 * counts only once both have been used.
 */
static uint32_t demand_of(const struct qp *qp, const struct cq *cq)
{
	const uint32_t sends = qp->send_cq == cq ? qp->cap.max_send_wr : 0;
	const uint32_t receives = qp->receive_cq == cq ? qp->cap.max_recv_wr : 0;

	return qp->posted && qp->own_receives.posted ? sends + receives : max_u32(sends, receives);
}

static uint64_t work_outstanding(const struct cq *cq)
{
	uint64_t count = cq->count;

	list_for_each(struct qp, qp, &cq->context->sets[OBJECT_QP].objects, object.node) {
		if (qp->send_cq == cq)
			count += qp->posted - qp->sq.done;
		if (qp->receive_cq == cq)
			count += receive_queue_depth(&qp->own_receives);
	}
	return count;
}

static void check_cq(const struct qp *qp, struct cq *cq)
{
	if (cq->found_small || cq->demand <= cq->capacity)
		return;

	const uint64_t outstanding = work_outstanding(cq);

	cq->found_small = demand_of(qp, cq) > cq->capacity || outstanding > cq->capacity;
	if (demand_of(qp, cq) > cq->capacity)
		finding(FINDING_CQ_SIZE,
			"CQ %p has %u entries, too few for the %u that the queues of QP %#x hold",
			(void *)cq, cq->capacity, demand_of(qp, cq), qp->sq.qpn);
	else if (cq->found_small)
		finding(FINDING_CQ_SIZE,
			"CQ %p has %u entries, too few for the %llu work requests that its QPs "
			"have "
			"outstanding",
			(void *)cq, cq->capacity, (unsigned long long)outstanding);
}

COLD void check_cq_sizes(struct qp *qp)
{
	/* Middleware makes QPs only to learn their limits. */
	if (qp->target || (qp->posted == 0 && qp->own_receives.posted == 0))
		return;
	check_cq(qp, qp->send_cq);
	check_cq(qp, qp->receive_cq);
}
