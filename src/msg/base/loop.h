/*
 * What all parts of one endpoint share: its descriptors, timers and settings. The API's progress
 * function drives it, under the endpoint's lock.
 */
#pragma once

#include "msg/base/tune.h"
#include "util/reactor.h"
#include "util/timer.h"

/* What the transports of an endpoint count together. */
struct link_counters {
	uint64_t queue_pairs; /* that exist now */
	uint64_t links_replaced, packets_replayed, acks_sent, bundles_sent;
	uint64_t frames_truncated; /* by the loss of their socket */
	uint64_t cache_hits, cache_misses;
	_Atomic uint64_t cached_bytes; /* another endpoint may empty the cache */
	uint64_t bytes_ring;
};

struct loop {
	/* The caller has all the events that it can use now, so transports read no further. */
	bool enough;
	/* Any new work will make a descriptor ready. Code that leaves work for which none will
	 * clears this, and sleepers are then woken. */
	bool armed;
	bool check_descriptors; /* at the next turn, without waiting for the clock's tick */
	struct timers timers;
	/* For housekeeping. These fire up to a tick late, and spare each poll the exact clock. */
	struct timers lazy_timers;
	struct link_counters counters;
	struct reactor reactor;
	struct tune tune;
};

static inline void loop_start_lazy_timer(struct loop *loop, struct timer *timer, int64_t span,
					 void (*fire)(struct timer *timer))
{
	timer_start(&loop->lazy_timers, timer, clock_after(span), fire);
}
