/*
 * Congestion control for the way to one remote process. The core's connections to that process
 * share a path's window and round-trip estimate.
 */
#pragma once

#include "link/roce/core/batch.h"
#include "util/list.h"

struct path {
	struct list_node node;
	union ibv_gid destination;
	uint32_t slot, users;

	uint32_t window, threshold, limit, in_flight; /* bytes */
	int64_t calm_at;			      /* losses before then are one event */
	int64_t round_trip, variation;		      /* 0 until measured */
	uint32_t doubts;			      /* samples in a row that were doubtful */
	struct list ready;			      /* connections with something to send */
	struct list_mark stirred, deferred;
	int64_t reorder_window; /* how long an early packet waits for those before it */
	int64_t slice_gap;	/* between the slices of a long read's answer */
	int64_t notified_at;	/* when the peer was last told of congestion */
	uint32_t widest;	/* the largest packet that passes, according to ICMP */
	int64_t narrow_until;	/* `widest` is believed until then */

	bool heard; /* the peer has answered at some time */
	int bounce; /* the errno of the network's last refusal, until the peer is heard again */
};

void path_init(struct path *path, uint32_t limit);
void path_note_delivered(struct path *path, uint32_t bytes);
void path_note_loss(struct path *path, int64_t now);
void path_note_congestion(struct path *path, int64_t now);
/* Counts a slice of a read's answer as sent. Returns how long to wait before the next. */
int64_t path_next_slice(struct path *path);
void path_slow_slices(struct path *path);
void path_note_narrow(struct path *path, uint32_t widest, int64_t now);
/* A doubtful sample may include the wait before a second try. */
void path_note_round_trip(struct path *path, int64_t sample, bool is_doubtful);
/* How long a silence must last to be unusual. */
int64_t path_patience(const struct path *path);

static inline bool path_refuses(const struct path *path, uint32_t size, int64_t now)
{
	return now < path->narrow_until && size > path->widest;
}

static inline bool path_has_room(const struct path *path, uint32_t bytes)
{
	return path->in_flight == 0 || path->in_flight + bytes <= path->window;
}

/* Filling each small gap at once would cut the stream into ever smaller bursts. */
static inline bool path_has_room_for_burst(const struct path *path)
{
	return path_has_room(path, min_u32(path->window / 4, BURST_BYTES));
}
