/*
 * A receiver is the responder's end of a channel. The link accepts one for each requesting shard,
 * and progress.c polls it.
 */
#pragma once

#include "link/shm/peer.h"

enum receiver_state { RECEIVER_GREETING, RECEIVER_POLLED, RECEIVER_PARKED };

struct shm_receiver {
	struct list_node in_set; /* link->polled, or link->parked[bell] */
	struct shm_channel *channel;
	uint32_t position;
	uint32_t refusals;
	struct shm_peer peer;

	enum receiver_state state;
	uint32_t bell;
	uint32_t position_last_seen, idle_rounds;
	bool can_watch; /* /proc shows whether the peer's threads are stopped */
	struct list_node in_link;
};

static inline const struct shm_slot *receiver_slot(const struct shm_receiver *receiver,
						   uint32_t position)
{
	return &receiver->channel->slots[position % RING_SLOTS];
}

static inline bool receiver_has_news(const struct shm_receiver *receiver)
{
	return (uint32_t)load_relaxed(&receiver_slot(receiver, receiver->position)->head) ==
	       slot_stamp(receiver->position);
}

/* Takes the socket of a new requester. */
void receiver_accept(struct shm_link *link, int socket);
void receiver_free(struct shm_receiver *receiver);
/* Carries out a batch of requests. Returns false if it found garbage and freed the receiver. */
bool receiver_consume(struct shm_receiver *receiver);
/* Carries out all that the owner of `block` has sent. */
void receivers_drain(struct shm_link *link, struct qpn_block block);

/* Parks a receiver that has been idle, if there are many. May free it. */
void receiver_housekeeping(struct shm_receiver *receiver);
/* Returns to the poll set the receivers under this bit that have news. */
void receivers_unpark(struct shm_link *link, uint32_t bell);
