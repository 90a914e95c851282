/*
 * What completion queues and counters share: the endpoints that feed one, and the descriptor on
 * which a program sleeps until it changes.
 */
#pragma once

#include "fabric/progress.h"

struct waiter {
	struct domain *domain;
	struct endpoint **endpoints; /* those that are enabled */
	size_t count;
	bool armed;	/* somebody may be asleep, so a change must be signalled */
	bool signalled; /* the eventfd is readable */
	unsigned sleepers, bindings;
	int epoll_fd; /* the eventfd and each endpoint's descriptor; -1 for FI_WAIT_NONE */
	int event_fd;
};

int waiter_init(struct waiter *waiter, struct fid_domain *domain, enum fi_wait_obj wait_obj);
/* Fails while an endpoint is bound. */
int waiter_close(struct waiter *waiter);
/* FI_GETWAIT and FI_GETWAITOBJ. */
int waiter_control(struct waiter *waiter, int command, void *argument);

/* Either does nothing if it has been done already. */
int waiter_attach(struct waiter *waiter, struct endpoint *ep);
void waiter_detach(struct waiter *waiter, struct endpoint *ep);

static inline void waiter_progress(const struct waiter *waiter)
{
	for (size_t i = 0; i < waiter->count; i++)
		endpoint_progress(waiter->endpoints[i]);
}

COLD void waiter_signal(struct waiter *waiter);

static inline void waiter_changed(struct waiter *waiter)
{
	if (unlikely(waiter->armed))
		waiter_signal(waiter);
}

/* Makes progress. Returns 0 if the next change will make the descriptor readable. */
int waiter_arm(struct waiter *waiter);

/*
 * Waits until `check`, which runs under the lock, returns something other than -FI_EAGAIN, and
 * returns that. Else -FI_ETIMEDOUT, or -FI_EINTR. `timeout` is in milliseconds, or negative.
 * The caller does not hold the lock.
 */
ssize_t waiter_wait(struct waiter *waiter, int timeout, ssize_t (*check)(void *), void *argument);
