/*
 * The endpoint's own thread. It watches the program's turns without the lock, and takes turns
 * itself when they stop. It does all that a poll does, except hand out events.
 */
#pragma once

#include "msg/api/sleep.h"

#include <pthread.h>

struct progress_thread {
	/* Under the endpoint's lock. */
	bool is_serving; /* it has taken over */
	bool is_parked;	 /* it is off, or the program sleeps in a call; it waits for its bell */
	bool is_started;
	struct sleeper sleeper;

	atomic_bool must_stop;
	pthread_t id;
};

/* Under the lock: starts it, or lets it go on, if the tune key `progress` is on. */
int progress_thread_retune(struct adv_ep *ep);
/* Under the lock: the program has stopped sleeping in a call. */
void progress_thread_unpark(struct adv_ep *ep);
/* Without the lock. */
void progress_thread_stop(struct adv_ep *ep);
