/*
 * A queue of events behind a descriptor. Each completion channel has one, and each context has one
 * for asynchronous events. Every object has its own place in the queue, so raising an event neither
 * allocates nor fails. The queue has its own lock, and a thread that waits here never holds the
 * context's.
 */
#pragma once

#include "util/list.h"

#include <pthread.h>
#include <stdint.h>

struct event_queue {
	int fd; /* a semaphore eventfd, with a token for each event */
	pthread_mutex_t mutex;
	pthread_cond_t acknowledged;
	struct list sources;
};

struct event_source {
	struct list_mark queued;
	void *object;
	uint32_t kinds;	  /* a bit for each kind of event that is pending */
	uint32_t repeats; /* further events of kind 0 */
	uint32_t unacknowledged;
};

int event_queue_open(struct event_queue *queue);
void event_queue_close(struct event_queue *queue);

/* Kinds other than 0 are not queued twice. */
void event_raise(struct event_queue *queue, struct event_source *source, unsigned kind);
/* Blocks, unless the descriptor is non-blocking. Returns the kind, or a negative errno. */
int event_take(struct event_queue *queue, void **object);
void event_acknowledge(struct event_queue *queue, struct event_source *source, unsigned count);
/* Drops the source's events that have not been taken. */
void event_withdraw(struct event_queue *queue, struct event_source *source);
uint32_t event_count_unacknowledged(struct event_queue *queue, const struct event_source *source);
/*
 * Waits until the source's events have been acknowledged. If that takes long, the log says that the
 * call `destroyer` is waiting, and for which call. Under `--check` a long wait is a finding instead
 * and this returns false: the source must then not be freed.
 */
bool event_await_acknowledgements(struct event_queue *queue, struct event_source *source,
				  const char *destroyer, const char *cure);
