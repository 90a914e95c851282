/* A running count of bytes for `adverb cat`, shown only if standard error is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
	uint64_t bytes; /* the caller adds to it */

	const char *verb;
	bool visible;
	uint64_t drawn_bytes;
	int64_t start, next_draw;
};

/* Stays hidden if `data_fd` is a terminal too: it would be drawn over the data. */
void progress_start(struct progress *progress, const char *verb, int data_fd);
/* Redraws if that is due. Returns how long the caller may sleep, or ADV_FOREVER. */
int64_t progress_update(struct progress *progress);
void progress_finish(const struct progress *progress);
