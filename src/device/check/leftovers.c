/* What a program has not acknowledged or destroyed when it closes the device or exits. */
#include "device/check/check.h"
#include "diagnose/finding.h"

#include <stdio.h>

static void check_events(struct context *context, const char *occasion)
{
	struct event_queue *queue = &context->async_events;
	uint32_t asynchronous = 0;

	list_for_each(struct qp, qp, &context->sets[OBJECT_QP].objects, object.node)
		asynchronous += event_count_unacknowledged(queue, &qp->async_events);
	list_for_each(struct srq, srq, &context->sets[OBJECT_SRQ].objects, object.node)
		asynchronous += event_count_unacknowledged(queue, &srq->async_events);
	list_for_each(struct cq, cq, &context->sets[OBJECT_CQ].objects, object.node) {
		asynchronous += event_count_unacknowledged(queue, &cq->async_events);
		if (cq_count_unacknowledged(cq) > 0)
			finding(FINDING_UNACKED_EVENT,
				"at %s, CQ %p has %u event(s) never acknowledged with "
				"ibv_ack_cq_events",
				occasion, (void *)cq, cq_count_unacknowledged(cq));
	}
	if (asynchronous > 0)
		finding(FINDING_UNACKED_EVENT,
			"at %s, %s has %u event(s) never acknowledged with ibv_ack_async_event",
			occasion, context->device->ibv.name, asynchronous);
}

COLD void check_leftovers(struct context *context, const char *occasion)
{
	char list[OBJECT_KINDS * 40];
	size_t used = 0;

	check_events(context, occasion);
	list_for_each(struct qp, qp, &context->sets[OBJECT_QP].objects, object.node)
		check_cq_sizes(qp);
	for (enum object_kind kind = OBJECT_QP; kind < OBJECT_KINDS; kind++) {
		const uint32_t count = context->sets[kind].count;

		if (count > 0)
			used += (size_t)snprintf(list + used, sizeof(list) - used, "%s%u %s%s",
						 used ? ", " : "", count, object_name(kind),
						 count > 1 ? "s" : "");
	}
	if (used > 0)
		finding(FINDING_LEAK, "at %s, objects of %s are leaked: %s", occasion,
			context->device->ibv.name, list);
}
