#include "device/process/events.h"

#include "device/explain/explain.h"
#include "device/process/contexts.h"
#include "device/process/control_thread.h"
#include "device/process/plug.h"
#include "device/qp/state.h"

#include <stdlib.h>

/* An event that finds no QP or CQ to strike is tried again after this long. */
#define LOOK_AGAIN (10 * MILLISECOND)

struct appointment {
	struct list_node node;
	struct fault fault;
	int64_t due;
	bool resumes; /* it follows one that took something away for a while */
};

static struct list appointments; /* under the plug's lock */

static bool concerns(const struct fault *fault, const struct device *device)
{
	return fault->device == ANY_DEVICE || fault->device == device->index;
}

static bool fail_qps(struct context *context, void *argument)
{
	const struct fault *fault = argument;
	bool found = false;

	list_for_each(struct qp, qp, &context->sets[OBJECT_QP].objects, object.node) {
		if (qp->target || !qp_receives(qp) || !concerns(fault, context->device) ||
		    (fault->qpn && fault->qpn != qp->sq.qpn))
			continue;
		explain_failure(qp, "it fails by an injected fault (IBV_EVENT_QP_FATAL)");
		qp_break(qp, true);
		found = true;
	}
	return found;
}

static bool fail_cqs(struct context *context, void *fault)
{
	bool found = false;

	list_for_each(struct cq, cq, &context->sets[OBJECT_CQ].objects, object.node) {
		if (!cq->overrun && cq->users > 0 && concerns(fault, context->device)) {
			cq_break(cq, "fails by an injected fault");
			found = true;
		}
	}
	return found;
}

static bool is_open(struct context *context, void *fault)
{
	return concerns(fault, context->device) && !context->death;
}

static void befall(struct device *device, enum fault_event event)
{
	if (event == FAULT_PORT_DOWN || event == FAULT_PORT_UP)
		plug_set_port(device, event == FAULT_PORT_DOWN);
	else if (event == FAULT_UNPLUG)
		plug_pull(device);
	else if (event == FAULT_REPLUG)
		plug_push(device);
	else
		plug_reset(device);
}

static bool happen(struct fault *fault)
{
	if (fault->what == FAULT_QP_FATAL)
		return contexts_visit(fail_qps, fault);
	if (fault->what == FAULT_CQ_ERROR)
		return contexts_visit(fail_cqs, fault);
	if (fault->what == FAULT_DEVICE_FATAL && !contexts_visit(is_open, fault))
		return false;
	for (int index = 0; index < devices_count(); index++)
		if (concerns(fault, device_at(index)))
			befall(device_at(index), (enum fault_event)fault->what);
	return true;
}

/* Makes the event happen, and returns when it is due again. */
static int64_t keep(struct appointment *appointment)
{
	const struct fault *fault = &appointment->fault;
	struct fault now = *fault;

	if (appointment->resumes)
		now.what = fault->what == FAULT_UNPLUG ? FAULT_REPLUG : FAULT_PORT_UP;
	if (!happen(&now))
		return clock_after(LOOK_AGAIN);
	appointment->resumes = fault->span && !appointment->resumes;
	if (appointment->resumes)
		return clock_after(fault->span);
	return fault->period ? clock_after(fault->period - fault->span) : NEVER;
}

static int64_t keep_those_due(void)
{
	int64_t next = NEVER;

	list_for_each(struct appointment, appointment, &appointments, node) {
		if (appointment->due <= clock_now())
			appointment->due = keep(appointment);
		next = min_i64(next, appointment->due);
		if (appointment->due == NEVER) {
			list_remove(&appointments, &appointment->node);
			free(appointment);
		}
	}
	return next;
}

int events_add(const struct fault *fault)
{
	struct appointment *appointment = malloc(sizeof(*appointment));

	if (!appointment)
		return fail(ENOMEM, "no memory for an event");
	if (plug_lock()) {
		free(appointment);
		return -EDEADLK;
	}
	*appointment = (struct appointment){ .fault = *fault, .due = clock_after(fault->after) };
	list_append(&appointments, &appointment->node);
	keep_those_due();
	plug_unlock();
	control_thread_wake();
	return 0;
}

int events_clear(void)
{
	if (plug_lock())
		return -EDEADLK;
	list_for_each(struct appointment, appointment, &appointments, node)
		free(appointment);
	appointments = (struct list){ 0 };
	for (int index = 0; index < devices_count(); index++) {
		plug_set_port(device_at(index), false);
		plug_push(device_at(index));
	}
	plug_unlock();
	return 0;
}

int64_t events_run(void)
{
	if (plug_lock())
		return NEVER;

	const int64_t next = keep_those_due();

	plug_unlock();
	return next;
}
