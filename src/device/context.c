#include "device/context.h"

#define DIAL_PATIENCE SECOND

bool context_enter(struct context *context)
{
	int cancel_state;

	if (context->inherited) {
		error_describe(EIO, "this context was opened before fork(): open the device again");
		return false;
	}
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

	struct lock_seat *seat = biased_lock_acquire(&context->lock);

	context->seat = seat;
	context->cancel_state = cancel_state;
	return true;
}

void context_leave(struct context *context)
{
	int cancel_state = context->cancel_state;

	biased_lock_release(&context->lock, context->seat);
	pthread_setcancelstate(cancel_state, &cancel_state);
}

bool context_enter_caught_up(struct context *context)
{
	const int64_t deadline = clock_after(DIAL_PATIENCE);
	const struct timespec nap = clock_timespec(100 * MICROSECOND);

	while (context_enter(context)) {
		if (!link_is_dialling(context->link) || clock_now() > deadline) {
			if (link_sweep(context->link))
				engine_nudge(context);
			return true;
		}
		context_leave(context);
		nanosleep(&nap, NULL);
	}
	return false;
}

int context_leave_with(struct context *context, int result)
{
	context_leave(context);
	return verbs_status(result);
}

int context_check_room(struct context *context, enum object_kind kind, uint32_t limit)
{
	static const char *const names[OBJECT_KINDS] = {
		[OBJECT_QP] = "QPs",
		[OBJECT_SRQ] = "SRQs",
		[OBJECT_CQ] = "CQs",
		[OBJECT_CHANNEL] = "completion channels",
		[OBJECT_MR] = "MRs",
		[OBJECT_PD] = "PDs",
		[OBJECT_GROUP] = "multicast groups",
		[OBJECT_XRCD] = "XRC domains",
		[OBJECT_AH] = "address handles",
		[OBJECT_WINDOW] = "memory windows",
	};

	if (context->sets[kind].count < limit)
		return 0;
	return fail(ENOMEM, "this context has its limit of %u %s", limit, names[kind]);
}

void context_add(struct context *context, enum object_kind kind, struct object *object)
{
	list_append(&context->sets[kind].objects, &object->node);
	context->sets[kind].count++;
}

int context_adopt(struct context *context, enum object_kind kind, uint32_t limit,
		  struct object *object, uint32_t *users)
{
	if (!context_enter(context))
		return EIO;

	int ret = context_check_room(context, kind, limit);

	if (ret == 0) {
		context_add(context, kind, object);
		if (users)
			++*users;
	}
	return context_leave_with(context, ret);
}

void context_remove(struct context *context, enum object_kind kind, struct object *object)
{
	list_remove(&context->sets[kind].objects, &object->node);
	context->sets[kind].count--;
}

NOINLINE void context_start_timer(struct context *context, struct timer *timer, int64_t delay,
				  void (*fire)(struct timer *timer))
{
	timer_start(&context->timers, timer, clock_after(delay), fire);
	if (context->timers.earliest == timer)
		engine_nudge(context);
}
