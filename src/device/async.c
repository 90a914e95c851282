#include "device/async.h"

#include "device/qp.h"

static enum object_kind subject_of(enum ibv_event_type type)
{
	if (type == IBV_EVENT_CQ_ERR)
		return OBJECT_CQ;
	return type == IBV_EVENT_SRQ_LIMIT_REACHED ? OBJECT_SRQ : OBJECT_QP;
}

int async_get(struct ibv_context *ibv_context, struct ibv_async_event *event)
{
	struct context *context = context_of(ibv_context);
	void *object = NULL;
	int kind = context->inherited ? -EIO : event_take(&context->async_events, &object);

	if (kind < 0) {
		errno = -kind;
		return -1;
	}
	event->event_type = (enum ibv_event_type)kind;
	if (subject_of(event->event_type) == OBJECT_CQ)
		event->element.cq = object;
	else if (subject_of(event->event_type) == OBJECT_SRQ)
		event->element.srq = object;
	else
		event->element.qp = object;
	return 0;
}

static void acknowledge(struct context *context, struct event_source *source)
{
	if (!context->inherited)
		event_acknowledge(&context->async_events, source, 1);
}

void async_acknowledge(struct ibv_async_event *event)
{
	if (subject_of(event->event_type) == OBJECT_CQ) {
		struct cq *cq = cq_of(event->element.cq);

		acknowledge(cq->context, &cq->async_events);
	} else if (subject_of(event->event_type) == OBJECT_SRQ) {
		struct srq *srq = srq_of(event->element.srq);

		acknowledge(srq->context, &srq->async_events);
	} else {
		struct qp *qp = qp_of(event->element.qp);

		acknowledge(qp->context, &qp->async_events);
	}
}
