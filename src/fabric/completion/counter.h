/* A counter of operations that have finished, and of those that have failed. */
#pragma once

#include "fabric/completion/waiter.h"

struct counter {
	struct fid_cntr fid;
	uint64_t successes, errors;
	struct waiter waiter;
	uint64_t seen; /* the sum of both at the latest fi_trywait() */
};

int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **out,
		 void *context);
int counter_try_wait(struct counter *counter);

/* `counter` may be NULL. */
static inline void counter_count(struct counter *counter, bool succeeded)
{
	if (counter) {
		++*(succeeded ? &counter->successes : &counter->errors);
		waiter_changed(&counter->waiter);
	}
}
