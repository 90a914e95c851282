#include "fabric/progress.h"

#include "fabric/transfer/control.h"
#include "util/ordering.h"

enum { BATCH = 32 };

static ALWAYS_INLINE int poll_once(struct endpoint *ep)
{
	struct adv_event events[BATCH];
	const int count = adv_poll(ep->adv, events, BATCH, 0);

	for (int i = 0; i < count; i++) {
		const struct adv_event *event = &events[i];
		struct operation *op = event->user;

		if (likely(event->type == ADV_EV_DONE && op)) {
			list_remove(&ep->pending, &op->node);
			op->done(ep, op, event);
		} else if (event->type == ADV_EV_MESSAGE) {
			control_take(ep, event);
		} else if (event->type >= ADV_EV_PEER_UP) {
			peer_changed(ep, event);
		}
	}
	return count;
}

/* A poll disarms the library's descriptor, on which another queue's reader may be asleep. */
static NOINLINE void arm_again(struct endpoint *ep)
{
	while (ep->armed_waiters > 0 && adv_arm(ep->adv) == -EAGAIN)
		poll_once(ep);
}

NOINLINE void domain_sweep(struct domain *domain)
{
	list_for_each(struct endpoint, ep, &domain->endpoints, in_domain) {
		while (poll_once(ep) == BATCH)
			;
		arm_again(ep);
	}
}

void endpoint_progress(struct endpoint *ep)
{
	const uint32_t polls = load_relaxed(&ep->domain->polls) + 1;

	store_relaxed(&ep->domain->polls, polls);
	if (unlikely(polls % POLLS_PER_SWEEP == 0)) {
		domain_sweep(ep->domain);
		return;
	}
	poll_once(ep);
	if (unlikely(ep->armed_waiters > 0))
		arm_again(ep);
}

ssize_t endpoint_refused(struct endpoint *ep, int error)
{
	if (error != -FI_EAGAIN)
		return log_failure(error);
	endpoint_progress(ep);
	return error;
}
