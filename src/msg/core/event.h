/* Each thing that can be reported has its own place in the queue, so none is ever dropped. */
#pragma once

#include "adverb.h"
#include "util/list.h"

struct event {
	struct adv_event body;
	struct list_mark queued;
};

struct event_queue {
	struct list events;
	uint32_t raised; /* wraps; lets sleeping threads learn that something happened */
};

static inline void event_raise(struct event_queue *queue, struct event *event)
{
	list_mark(&queue->events, &event->queued);
	queue->raised++;
}

static inline void event_withdraw(struct event_queue *queue, struct event *event)
{
	list_unmark(&queue->events, &event->queued);
}
