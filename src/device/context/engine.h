/*
 * A shard's engine is the thread that plays the adapter when the program is not polling.
 *
 * Data normally moves inside the program's own post and poll calls. But a program never says that
 * it has stopped polling, so polling is a lease: while it is held the engine only looks at a
 * counter now and then, and when the counter stalls it takes over.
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
	bool ticking; /* it will look at the lease without being woken */
	bool lease_seen;
	int wake_fd;
	pthread_t thread;
};

/* These are called under the shard's lock, but for engine_stop(). */
int engine_start(struct shard *shard);
void engine_stop(struct shard *shard);
/* A poll that found `completions` while the poll state was short of POLL_STATE_POLLED. */
void engine_note_poll(struct shard *shard, int completions);
/* The program is about to sleep on a CQ. */
void engine_take_over(struct shard *shard);
/* There is work or a timer that no peer will wake the engine for. */
void engine_nudge(struct shard *shard);
