/*
 * A shard's engine is the thread that moves the data when the program is not polling. Polling,
 * arming and posting call this module to say who is in charge.
 *
 * Data normally moves inside the program's own post and poll calls. But a program never says that
 * it has stopped polling, so polling is a lease. While the lease is held, the engine only looks at
 * a count of polls now and then. When the count stalls, the engine takes over.
 */
#pragma once

#include "link/link.h"

#include <pthread.h>

struct shard;

struct engine {
	_Atomic uint32_t polls;
	_Atomic(enum poll_state) poll_state;
	uint32_t lease_polls; /* polls that count towards the next level of poll state */

	bool started, stopping;
	bool ticking; /* it will check the lease without being woken */
	bool lease_seen;
	int wake_fd;
	pthread_t thread;
};

/* Call all of these but engine_stop() under the shard's lock. */
int engine_start(struct shard *shard);
void engine_stop(struct shard *shard);
/* Counts a poll that found `completions`. Needed only until the state is POLL_STATE_POLLED. */
void engine_note_poll(struct shard *shard, int completions);
/* Ends the lease, because the program is about to sleep on a CQ. */
void engine_take_over(struct shard *shard);
/* Wakes the engine for work or a timer that no peer will wake it for. */
void engine_nudge(struct shard *shard);
