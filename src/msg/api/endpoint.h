/*
 * An endpoint, and the lock that every public call takes. The lock is biased: the thread that makes
 * most calls pays no atomic instruction for it, and the progress thread pays instead.
 */
#pragma once

#include "diagnose/status.h"
#include "msg/api/progress_thread.h"
#include "msg/api/sleep.h"
#include "msg/base/cancellation.h"
#include "msg/connect/connector.h"
#include "util/biased_lock.h"
#include "util/error.h"

struct adv_ep {
	bool is_locked;	   /* ADV_EP_LOCKED; never changes */
	bool has_sleepers; /* which a call must wake if it leaves them work */
	uint32_t idle_turns, busy_turns, polls_skipped;
	_Atomic uint32_t program_turns; /* the progress thread watches it move */
	int64_t tick; /* of the coarse clock, when descriptors were last checked */
	struct biased_lock lock;
	struct loop loop;
	struct core core;
	struct connector connector;

	struct sleep sleep;
	struct progress_thread thread;
	struct list posters; /* see post.h */
	int64_t polled_at;   /* to within a tick */
	struct status_source status;
};

/* One call's hold on the lock. */
struct call {
	struct adv_ep *ep;
	struct lock_seat *seat;
	bool restores_cancellation;
	int cancellation;
};

/* For a call that reaches no cancellation point, or that disables them itself. */
static inline struct call call_begin_quick(struct adv_ep *ep)
{
	return (struct call){ .ep = ep, .seat = biased_lock_acquire(&ep->lock) };
}

static inline void call_disable_cancellation(struct call *call)
{
	if (!call->restores_cancellation)
		call->cancellation = cancellation_disable();
	call->restores_cancellation = true;
}

static inline struct call call_begin(struct adv_ep *ep)
{
	struct call call = call_begin_quick(ep);

	call_disable_cancellation(&call);
	return call;
}

/* For one that only moves packets. Shared memory does that with no cancellation point. */
static inline struct call call_begin_post(struct adv_ep *ep)
{
	struct call call = call_begin_quick(ep);

	if (ep->connector.transports.busy_count > 0)
		call_disable_cancellation(&call);
	return call;
}

/* Lets other threads in, until call_resume(). */
static inline void call_suspend(const struct call *call)
{
	if (unlikely(call->ep->has_sleepers))
		sleep_tell_sleepers(call->ep);
	biased_lock_release(&call->ep->lock, call->seat);
}

static inline void call_resume(struct call *call)
{
	call->seat = biased_lock_acquire(&call->ep->lock);
}

/* Returns `result`. */
static inline int64_t call_end(const struct call *call, int64_t result)
{
	call_suspend(call);
	if (call->restores_cancellation)
		cancellation_restore(call->cancellation);
	return result;
}

static inline struct adv_ep *endpoint_of(struct core *core)
{
	return container_of(core, struct adv_ep, core);
}
