#include "device/context/async.h"

#include "device/context/open.h"
#include "device/qp/qp.h"
#include "diagnose/fault/rules.h"

/* The port's changes are all of one kind, which repeats, so that they keep their order. */
enum { PORT_CHANGE = 0 };

void async_raise_port_change(struct context *context)
{
	if (context->port_was_down == port_is_down(context->device->index))
		return;
	context->port_was_down ^= true;
	event_raise(&context->async_events, &context->device_events, PORT_CHANGE);
}

void async_raise_gid_change(struct gid_table *gids)
{
	struct context *context = container_of(gids, struct context, gids);

	event_raise(&context->async_events, &context->device_events, IBV_EVENT_GID_CHANGE);
}

void async_raise_death(struct context *context)
{
	event_raise(&context->async_events, &context->device_events, IBV_EVENT_DEVICE_FATAL);
}

static void take_device_event(struct context *context, int kind, struct ibv_async_event *event)
{
	bool was_down = context->port_seems_down;

	*event = (struct ibv_async_event){ .event_type = (enum ibv_event_type)kind };
	if (kind != IBV_EVENT_DEVICE_FATAL)
		event->element.port_num = PORT_NUMBER;
	if (kind != PORT_CHANGE)
		return;
	while (!atomic_compare_exchange_weak(&context->port_seems_down, &was_down, !was_down))
		continue;
	event->event_type = was_down ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR;
}

/* The kind of object that an event is about; OBJECT_KINDS for the device and its port. */
static enum object_kind subject_of(enum ibv_event_type type)
{
	if (type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_PORT_ACTIVE ||
	    type == IBV_EVENT_PORT_ERR || type == IBV_EVENT_GID_CHANGE)
		return OBJECT_KINDS;
	if (type == IBV_EVENT_CQ_ERR)
		return OBJECT_CQ;
	return type == IBV_EVENT_SRQ_LIMIT_REACHED ? OBJECT_SRQ : OBJECT_QP;
}

int async_get(struct ibv_context *ibv_context, struct ibv_async_event *event)
{
	struct context *context = context_of(ibv_context);
	void *object = NULL;
	int kind = context->inherited && !context_reopen(context)
			   ? negative_errno()
			   : event_take(&context->async_events, &object);

	if (kind < 0) {
		errno = -kind;
		return -1;
	}
	if (object == context) {
		take_device_event(context, kind, event);
		return 0;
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
	} else if (subject_of(event->event_type) == OBJECT_QP) {
		struct qp *qp = qp_of(event->element.qp);

		acknowledge(qp->context, &qp->async_events);
	}
}
