/* The calls of adverb.h that hand events to the program, and that end operations early. */
#include "msg/api/explain.h"
#include "msg/api/post.h"
#include "msg/api/turn.h"
#include "msg/connect/ending.h"
#include "msg/core/cancel.h"

/* Reading ahead while events wait would turn expected messages into unexpected ones. */
enum { POLLS_SKIPPED_MAX = 64 };

/* Word by word, for the reason given at copy_bytes(). */
static void copy_event(struct adv_event *to, const struct adv_event *from)
{
	to->type = from->type;
	to->flags = from->flags;
	to->status = from->status;
	to->op = from->op;
	to->user = from->user;
	to->peer = from->peer;
	to->tag = from->tag;
	to->len = from->len;
	to->imm = from->imm;
	to->full_len = from->full_len;
}

static void leave_copy_for_poster(struct op *op)
{
	struct poster *poster = op->poster;

	if (poster && poster->op == op_id(op) && poster->thread != __builtin_thread_pointer()) {
		poster->event = op->event.body;
		poster->has_event = true;
	}
}

/* `count` are there already. */
NOINLINE static int take_events(struct adv_ep *ep, struct adv_event *events, int count, int max)
{
	struct event_queue *queue = &ep->core.events;
	struct event *event;

	while (count < max && (event = list_first(&queue->events, struct event, queued.node))) {
		event_withdraw(queue, event);
		copy_event(&events[count++], &event->body);
		if (likely(event->body.type == ADV_EV_DONE)) {
			struct op *op = container_of(event, struct op, event);

			if (unlikely(ep->is_locked))
				leave_copy_for_poster(op);
			op_free(&ep->core, op);
		} else if (event->body.type >= ADV_EV_PEER_DOWN) {
			list_mark(&ep->connector.departed,
				  &container_of(event, struct conn, down)->departed);
		}
	}
	return count;
}

struct poll_wait {
	struct wait wait;
	const struct adv_event *start; /* of core->out */
	bool is_woken;
};

static bool poll_is_over(struct adv_ep *ep, struct wait *wait)
{
	struct poll_wait *poll = container_of(wait, struct poll_wait, wait);

	if (ep->core.out != poll->start || !list_empty(&ep->core.events.events))
		return true;
	poll->is_woken = poll->is_woken || sleep_take_wake(ep);
	return poll->is_woken;
}

NOINLINE static int block(struct call *call, int64_t timeout)
{
	struct poll_wait poll = { { poll_is_over, NULL, timeout }, call->ep->core.out, false };

	return sleep_until_over(call, &poll.wait);
}

HOT_PATH EXPORT int adv_poll(struct adv_ep *ep, struct adv_event *ev, int max, int64_t timeout)
{
	if (unlikely(max <= 0 || !ev))
		return fail(EINVAL, "polling needs room for at least one event");

	struct call call = call_begin_quick(ep);
	struct core *core = &ep->core;
	const struct list *events = &core->events.events;
	bool is_interrupted = false;

	if (unlikely(ep->has_sleepers) && ep->sleep.is_armed)
		sleep_disarm(ep);
	if (unlikely(!list_empty(&ep->connector.departed)))
		ending_forget_departed(&ep->connector);
	/* On a locked endpoint every event passes through the queue, for the sake of posters. */
	core->out = ev;
	core->out_end = ep->is_locked ? ev : ev + max;
	if (likely(list_empty(events)) || turn_has_peers_to_serve(ep) ||
	    ++ep->polls_skipped % POLLS_SKIPPED_MAX == 0)
		turn_take(ep);
	if (timeout != 0 && core->out == ev && list_empty(events)) {
		struct call blocked = call; /* so that `call` stays in registers */

		is_interrupted = block(&blocked, timeout) == -EINTR;
		call.seat = blocked.seat;
	}

	int count = (int)(core->out - ev);

	core->out = core->out_end = NULL;
	if (unlikely(is_interrupted))
		count = fail(EINTR, "a signal interrupted the poll");
	else if (!list_empty(events))
		count = take_events(ep, ev, count, max);
	return (int)call_end(&call, count);
}

struct op_wait {
	struct wait wait;
	struct op *op;
	bool was_kept;
};

static bool op_is_done(struct adv_ep *ep, struct wait *wait)
{
	(void)ep;
	return container_of(wait, struct op_wait, wait)->op->state == OP_DONE;
}

static void leave_to_polls(struct adv_ep *ep, struct wait *wait)
{
	const struct op_wait *waiter = container_of(wait, struct op_wait, wait);
	struct op *op = waiter->op;

	op->has_waiter = false;
	op->is_kept = waiter->was_kept;
	if (op->state == OP_DONE && !op->is_kept)
		event_raise(&ep->core.events, &op->event);
}

COLD static int take_posters_copy(struct adv_ep *ep, adv_op id, struct adv_event *event)
{
	struct poster *poster = poster_find(ep);

	if (!poster || poster->op != id || !poster->has_event)
		return fail(ENOENT,
			    "the event of operation %#llx has been taken, or it never existed",
			    (unsigned long long)id);
	poster->has_event = false;
	*event = poster->event;
	return 0;
}

static void wait_for(struct call *call, struct op *op, struct adv_event *event)
{
	struct core *core = &call->ep->core;
	struct op_wait waiter = { { op_is_done, leave_to_polls, ADV_FOREVER }, op, op->is_kept };

	op->is_kept = op->has_waiter = true;
	event_withdraw(&core->events, &op->event);
	while (op->state != OP_DONE)
		sleep_until_over(call, &waiter.wait);
	op->has_waiter = false;
	copy_event(event, &op->event.body);
	op_free(core, op);
}

EXPORT int adv_wait(struct adv_ep *ep, adv_op op, struct adv_event *ev)
{
	struct adv_event unwanted, *event = ev ? ev : &unwanted;

	if (op <= 0)
		return (int)op;

	struct call call = call_begin_quick(ep);
	struct op *found = op_find(&ep->core, op);

	if (likely(found && !found->has_waiter))
		wait_for(&call, found, event);
	else if (take_posters_copy(ep, op, event))
		return (int)call_end(&call, -ENOENT);
	if (unlikely(event->status))
		error_describe(-event->status, "%s", explain(ep, event));
	return (int)call_end(&call, event->status);
}

static int stop(struct adv_ep *ep, adv_op id, bool only_without_effect)
{
	struct op *op = op_find(&ep->core, id);

	if (!op || op->state == OP_DONE)
		return fail(ENOENT, "operation %#llx has finished, or never existed",
			    (unsigned long long)id);
	if (only_without_effect && !op_has_had_no_effect(op))
		return fail(EBUSY, "the operation has begun");
	op_stop(op, -ECANCELED, true);
	return 0;
}

EXPORT int adv_cancel(struct adv_ep *ep, adv_op op)
{
	const struct call call = call_begin_post(ep);

	return (int)call_end(&call, stop(ep, op, false));
}

EXPORT int adv_withdraw(struct adv_ep *ep, adv_op op)
{
	const struct call call = call_begin_post(ep);

	return (int)call_end(&call, stop(ep, op, true));
}
