/*
 * The neighbour table: the link address of each IP address on the link. output.c looks up, and
 * input.c brings the answers. The table and its queues are bounded.
 */
#pragma once

#include "ipoib/core/discovery.h"
#include "ipoib/packet.h"
#include "util/timer.h"

struct interface;

struct neighbour {
	struct interface *interface;
	struct ip_address ip;
	struct list_node in_bucket, by_age;
	bool is_resolved;
	struct link_address link;
	int64_t heard_at;
	struct timer asking;
	unsigned questions;
	struct ibv_ah *ah;	 /* made on first use */
	struct channel *channel; /* that we have dialled; other neighbours may have it too */
	struct list queue;	 /* frames that wait for an answer, or for the channel */
	unsigned queued;
};

struct neighbours {
	struct neighbour *entries;
	struct list *buckets;
	struct list by_age, spare; /* the first of `by_age` has been unused longest */
	_Atomic uint32_t count;
	unsigned queued;
};

int neighbours_open(struct interface *interface);
void neighbours_close(struct interface *interface);

/* Finds the neighbour to send to, or makes it. Asks for its address if that is unknown or old. */
struct neighbour *neighbour_for(struct interface *interface, const struct ip_address *ip);
/* Queues the packet at the neighbour. If the queue is full, the oldest is dropped. */
void neighbour_hold(struct neighbour *neighbour, struct packet *packet);
void neighbours_take_message(struct interface *interface, const struct discovery *message);
/* Tells the link of the host's new addresses, since a restart has changed our QP number. */
void neighbours_announce(struct interface *interface);

enum channel_news { CHANNEL_IS_UP, CHANNEL_HAS_FAILED, CHANNEL_IS_GONE };
void neighbours_tell(struct interface *interface, const struct channel *channel,
		     enum channel_news news);
