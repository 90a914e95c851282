/*
 * Holds early packets for a moment, in case those before them are merely late. The responder and
 * the requester each use one for a connection. The wait is learnt from gaps that turn out to be no
 * loss, so on a network that keeps order it is 0.
 */
#pragma once

#include "link/roce/core/core.h"
#include "link/roce/core/path.h"

struct held_packet {
	struct list_node node;
	int64_t arrived;
	struct packet packet; /* its PSN is counted in 32 bits */
	uint8_t payload[];
};

/* For one stream of PSNs: a connection's requests, or its responses. */
struct reorder {
	struct roce_core *core;
	struct path *path;
	/* Called when the packets up to `psn` have waited in vain, and are dropped. */
	void (*overdue)(struct reorder *reorder, uint32_t psn, int64_t since);
	struct list held; /* by PSN */
	uint32_t count;
	bool paused; /* nothing is missing: the packets wait for their turn */
	struct timer timer;

	/* The gap that the peer has been asked to fill, and an earlier one that has been filled. */
	struct gap {
		bool valid;
		bool probed; /* so its packet may have been sent again twice */
		uint32_t psn, ahead;
		int64_t since, filled;
	} open, closed;
	int64_t stragglers_until; /* what arrives till then was sent before the peer went back */
};

/* Keeps a copy. Returns false if this path is not worth waiting for, or there is no room. */
bool reorder_hold(struct reorder *reorder, const struct packet *packet, uint32_t psn);
/* The caller frees the packet, or puts it back. */
struct held_packet *reorder_take_first(struct reorder *reorder);
void reorder_put_back(struct reorder *reorder, struct held_packet *held);
void reorder_pause(struct reorder *reorder, bool paused);
void reorder_clear(struct reorder *reorder);

/* Notes that the peer is being asked for `psn` again, because `ahead` has come first. */
void reorder_note_gap(struct reorder *reorder, uint32_t psn, uint32_t ahead, int64_t since);
void reorder_note_filled(struct reorder *reorder);
void reorder_note_duplicate(struct reorder *reorder, uint32_t psn);

/* Notes that the requester has repeated a packet unasked, after a silence. */
static inline void reorder_note_probe(struct reorder *reorder)
{
	reorder->open.probed = true;
}

static inline void reorder_note_in_order(struct reorder *reorder)
{
	if (unlikely(reorder->open.valid))
		reorder_note_filled(reorder);
}
