/* Handing events to the program. */
#include "msg/endpoint.h"
#include "msg/explain.h"

/* Reading ahead while events wait would turn expected messages into unexpected ones. */
enum { POLLS_SKIPPED_MAX = 64 };

COLD static void free_departed(struct adv_ep *ep)
{
	list_for_each(struct conn, conn, &ep->departed, departed.node) {
		list_unmark(&ep->departed, &conn->departed);
		conn->state = CONN_FORGOTTEN;
		if (list_empty(&conn->messages))
			conn_free(conn);
	}
}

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
	to->data = from->data;
	to->full_len = from->full_len;
}

/* `count` are there already. */
NOINLINE static int take_events(struct adv_ep *ep, struct adv_event *events, int count, int max)
{
	struct event *event;

	while (count < max && (event = list_first(&ep->events.events, struct event, queued.node))) {
		event_withdraw(&ep->events, event);
		copy_event(&events[count++], &event->body);
		if (likely(event->body.type == ADV_EV_DONE))
			op_free(ep, container_of(event, struct op, event));
		else if (event->body.type >= ADV_EV_PEER_DOWN)
			list_mark(&ep->departed, &container_of(event, struct conn, down)->departed);
	}
	return count;
}

static bool has_events_or_woken(struct adv_ep *ep, void *woken)
{
	if (!list_empty(&ep->events.events))
		return true;
	if (atomic_load_explicit(&ep->woken, memory_order_relaxed))
		*(bool *)woken |= atomic_exchange(&ep->woken, false);
	return *(bool *)woken;
}

NOINLINE static int block(struct adv_ep *ep, int64_t timeout)
{
	bool woken = false;

	if (sleep_until(ep, timeout < 0 ? NEVER : clock_after(timeout), has_events_or_woken,
			&woken) == -EINTR)
		return fail(EINTR, "a signal interrupted the poll");
	return 0;
}

HOT_PATH EXPORT int adv_poll(struct adv_ep *ep, struct adv_event *ev, int max, int64_t timeout)
{
	int count = 0;

	if (unlikely(max <= 0 || !ev))
		return fail(EINVAL, "polling needs room for at least one event");
	endpoint_enter(ep);
	if (unlikely(ep->armed)) {
		ep->armed = false;
		ep->check_descriptors = true;
	}
	if (unlikely(!list_empty(&ep->departed)))
		free_departed(ep);
	if (list_empty(&ep->events.events) || !list_empty(&ep->attention) ||
	    !list_empty(&ep->bundler.open) || ++ep->polls_skipped % POLLS_SKIPPED_MAX == 0) {
		ep->outlet = ev;
		ep->outlet_end = ev + max;
		progress(ep);
		count = (int)(ep->outlet - ev);
		ep->outlet_end = ep->outlet = NULL;
	}
	if (unlikely(timeout != 0) && count == 0 && list_empty(&ep->events.events))
		count = block(ep, timeout);
	if (count >= 0 && !list_empty(&ep->events.events))
		count = take_events(ep, ev, count, max);
	return (int)endpoint_leave(ep, count);
}

static bool is_done(struct adv_ep *ep, void *op)
{
	(void)ep;
	return ((const struct op *)op)->state == OP_DONE;
}

static int wait_for(struct adv_ep *ep, adv_op id, struct adv_event *event)
{
	struct op *op = op_find(ep, id);

	if (!op || op->awaited)
		return fail(ENOENT,
			    "the event of operation %#llx has been taken, or it never existed",
			    (unsigned long long)id);
	op->awaited = true;
	event_withdraw(&ep->events, &op->event);
	while (sleep_until(ep, NEVER, is_done, op))
		continue;
	copy_event(event, &op->event.body);
	op_free(ep, op);
	if (event->status)
		error_describe(-event->status, "%s", explain(ep, event));
	return event->status;
}

EXPORT int adv_wait(struct adv_ep *ep, adv_op op, struct adv_event *ev)
{
	struct adv_event unwanted;

	if (op <= 0)
		return (int)op;
	endpoint_enter(ep);
	return (int)endpoint_leave(ep, wait_for(ep, op, ev ? ev : &unwanted));
}
