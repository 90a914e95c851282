/*
 * Timers for every event loop of ours, in an intrusive pairing heap: starting one neither allocates
 * nor fails.
 */
#pragma once

#include "util/clock.h"

#include <stdbool.h>

struct timer {
	bool running;
	int64_t due;
	void (*fire)(struct timer *timer);
	struct timer *child, *sibling;
	struct timer *before; /* the parent of a first child, else the previous sibling */
};

struct timers {
	struct timer *earliest;
};

/* Restarts a running timer. With `due` NEVER it only stops it. */
void timer_start(struct timers *timers, struct timer *timer, int64_t due,
		 void (*fire)(struct timer *timer));
void timer_unlink(struct timers *timers, struct timer *timer);
/* Fires what is due at `now`; returns whether there was any. */
bool timers_run(struct timers *timers, int64_t now);

static inline void timer_stop(struct timers *timers, struct timer *timer)
{
	if (timer->running)
		timer_unlink(timers, timer);
}

static inline int64_t timers_next(const struct timers *timers)
{
	return timers->earliest ? timers->earliest->due : NEVER;
}
