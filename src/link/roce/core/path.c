#include "link/roce/core/path.h"

#include "util/clock.h"
#include "util/number.h"

#define FIRST_PATIENCE (2 * MILLISECOND)
#define LEAST_PATIENCE (150 * MICROSECOND)
/* For slices of 60 KiB: 1 Gbit/s at first, and from 25 Gbit/s down to 15 Mbit/s. */
#define FIRST_SLICE_GAP (500 * MICROSECOND)
#define LEAST_SLICE_GAP (20 * MICROSECOND)
#define LONGEST_SLICE_GAP (32 * MILLISECOND)
#define NARROW_SPAN (2 * SECOND) /* longer than between probes, whose refusals renew it */

enum {
	FIRST_WINDOW = 128 * KIB,
	LEAST_WINDOW = 32 * KIB,
	GROWTH_PER_ROUND_TRIP = 32 * KIB,
	DOUBTS_IGNORED = 4,
	SLICE_SPEED_UP = 64, /* each slice shortens the gap by one part in so many */
};

void path_init(struct path *path, uint32_t limit)
{
	path->limit = path->threshold = limit;
	path->window = min_u32(FIRST_WINDOW, limit);
	path->slice_gap = FIRST_SLICE_GAP;
}

void path_note_delivered(struct path *path, uint32_t bytes)
{
	uint64_t growth = path->window < path->threshold
				  ? bytes
				  : (uint64_t)GROWTH_PER_ROUND_TRIP * bytes / path->window;

	path->window = (uint32_t)min_u64(path->window + growth, path->limit);
}

void path_note_loss(struct path *path, int64_t now)
{
	if (now < path->calm_at)
		return;
	path->calm_at = now + path->round_trip;
	path->window = path->threshold =
		min_u32(max_u32(path->window / 2, LEAST_WINDOW), path->limit);
}

int64_t path_next_slice(struct path *path)
{
	path->slice_gap =
		max_i64(path->slice_gap - path->slice_gap / SLICE_SPEED_UP, LEAST_SLICE_GAP);
	return path->slice_gap;
}

void path_slow_slices(struct path *path)
{
	path->slice_gap = min_i64(2 * path->slice_gap, LONGEST_SLICE_GAP);
}

void path_note_narrow(struct path *path, uint32_t widest, int64_t now)
{
	path->widest = widest;
	path->narrow_until = now + NARROW_SPAN;
}

/* A burst of notifications is one event, however short the round trip is. */
void path_note_congestion(struct path *path, int64_t now)
{
	if (now < path->calm_at)
		return;
	path_note_loss(path, now);
	path_slow_slices(path);
	path->calm_at = now + path_patience(path);
}

/* As RFC 6298 has it. */
void path_note_round_trip(struct path *path, int64_t sample, bool is_doubtful)
{
	/* Doubtful samples would slow every recovery down, so only a run of them is believed. */
	path->doubts = is_doubtful ? path->doubts + 1 : 0;
	if (is_doubtful && path->doubts <= DOUBTS_IGNORED)
		return;
	if (is_doubtful)
		sample = min_i64(sample, 2 * path_patience(path));

	const int64_t error = sample - path->round_trip;

	if (path->round_trip == 0) {
		path->round_trip = sample;
		path->variation = sample / 2;
		return;
	}
	path->variation += ((error < 0 ? -error : error) - path->variation) / 4;
	path->round_trip += error / 8;
}

int64_t path_patience(const struct path *path)
{
	if (path->round_trip == 0)
		return FIRST_PATIENCE;
	return LEAST_PATIENCE + path->round_trip + 4 * path->variation;
}
