#include "device/process/plug.h"

#include "device/context/async.h"
#include "device/process/clients.h"
#include "device/process/contexts.h"
#include "device/qp/qp.h"
#include "device/qp/state.h"
#include "diagnose/fault/rules.h"
#include "diagnose/log.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool holds_lock;
static int holders_cancel_state;
static _Atomic(void (*)(const struct device *device)) removal_listener;

static void unlock_in_child(void)
{
	if (!holds_lock)
		mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static void prepare_for_fork(void)
{
	pthread_atfork(NULL, NULL, unlock_in_child);
}

int plug_lock(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int cancel_state;

	if (holds_lock)
		return fail(EDEADLK, "that cannot be done inside a client's callback");
	pthread_once(&once, prepare_for_fork);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&mutex);
	holders_cancel_state = cancel_state;
	holds_lock = true;
	return 0;
}

void plug_unlock(void)
{
	int cancel_state = holders_cancel_state;

	holds_lock = false;
	pthread_mutex_unlock(&mutex);
	pthread_setcancelstate(cancel_state, &cancel_state);
}

void plug_on_removal(void (*tell)(const struct device *device))
{
	removal_listener = tell;
}

static bool show_port(struct context *context, void *device)
{
	if (context->device != device || context->death)
		return false;
	list_for_each(struct qp, qp, &context->sets[OBJECT_QP].objects, object.node)
		if (!qp->target)
			qp_publish_rights(qp);
	async_raise_port_change(context);
	return true;
}

void plug_set_port(struct device *device, bool down)
{
	if (port_is_down(device->index) == down)
		return;
	log_error("the port of %s %s, by an injected fault", device->ibv.name,
		  down ? "goes down" : "comes up");
	port_set_down(device->index, down);
	contexts_visit(show_port, device);
}

struct ending {
	const struct device *device;
	int error;
};

static bool kill_context(struct context *context, void *argument)
{
	const struct ending *ending = argument;

	if (context->device != ending->device || context->death)
		return false;
	context->death = ending->error;
	async_raise_death(context);
	list_for_each(struct qp, qp, &context->sets[OBJECT_QP].objects, object.node) {
		if (qp->target)
			continue;
		if (!qp->failure)
			qp->failure = strdup("the device has gone");
		qp_break(qp, false);
	}
	return true;
}

static void take_away(struct device *device, int error)
{
	void (*tell)(const struct device *device) = removal_listener;
	struct ending ending = { device, error };

	device->unplugged = true;
	if (error == EIO) /* a failure gives no time to wind up */
		contexts_visit(kill_context, &ending);
	clients_lose_device(device);
	if (tell)
		tell(device);
	contexts_visit(kill_context, &ending);
}

static void bring_back(struct device *device)
{
	device->unplugged = false;
	clients_gain_device(device);
}

void plug_pull(struct device *device)
{
	if (device->unplugged)
		return;
	log_error("%s is unplugged, by an injected fault", device->ibv.name);
	take_away(device, ENXIO);
}

void plug_push(struct device *device)
{
	if (!device->unplugged)
		return;
	log_error("%s is plugged in again", device->ibv.name);
	bring_back(device);
}

void plug_reset(struct device *device)
{
	if (device->unplugged)
		return;
	log_error("%s fails and is reset, by an injected fault", device->ibv.name);
	take_away(device, EIO);
	bring_back(device);
}
