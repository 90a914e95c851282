/* Event channels, and the events that wait on them. Ids add events, and the program takes them. */
#pragma once

#include "cm/cm.h"
#include "util/list.h"

struct adv_cm_channel {
	uint32_t fd;
	struct list ids, events;
};

struct event {
	struct list_node in_channel, in_id;
	struct adv_cm_id *id;
	struct adv_cm_id *request; /* the new id that a listener's event brings */
	uint32_t *group_tally;	   /* where a join's event counts as taken, besides at its id */
	struct adv_cm_event content;
};

/* Queues an event, which the caller may fill in until it unlocks. NULL if memory is short. */
struct event *event_add(struct adv_cm_id *id, enum adv_cm_event_type type, int status);
void event_discard(struct event *event);
/* -EAGAIN if none waits. */
int channel_take_event(int fd, struct adv_cm_event *content);
/* Call before the event's id moves. */
void event_move(struct event *event, struct adv_cm_channel *channel);
