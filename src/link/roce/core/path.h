/* The way to one remote process. Its QPs share a congestion window and a round-trip estimate. */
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

	bool heard; /* ever */
	int bounce; /* the errno of the network's last refusal, until the peer is heard again */
};

void path_init(struct path *path, uint32_t limit);
void path_note_delivered(struct path *path, uint32_t bytes);
void path_note_loss(struct path *path, int64_t now);
/* A doubtful sample may include the wait before a second try. */
void path_note_round_trip(struct path *path, int64_t sample, bool is_doubtful);
/* How long a silence is unusual. */
int64_t path_patience(const struct path *path);

static inline bool path_has_room(const struct path *path, uint32_t bytes)
{
	return path->in_flight == 0 || path->in_flight + bytes <= path->window;
}

/* Filling each small gap at once would cut the stream into ever smaller bursts. */
static inline bool path_has_room_for_burst(const struct path *path)
{
	return path_has_room(path, min_u32(path->window / 4, BURST_BYTES));
}
