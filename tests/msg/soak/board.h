/* What the soak's processes tell each other, in shared memory. */
#pragma once

#include "support/peer.h"

#include <stdatomic.h>

enum { WORKERS = 8, LONG_LIVED = 2, STREAMS_MAX = 1 << 20 };

/* The numbered messages of one connection. */
struct stream {
	_Atomic uint32_t confirmed; /* so many, by a flush */
	_Atomic uint32_t intact;    /* so many had come whole, with no gap, when it ended */
	_Atomic bool has_ended;	    /* at a receiver that was alive */
};

struct board {
	_Atomic uint32_t ports[WORKERS];
	_Atomic uint32_t lives[WORKERS]; /* odd while that worker is being killed */
	_Atomic bool is_half_time, is_over;
	_Atomic uint64_t messages, bytes, stalls, starts;
	_Atomic uint64_t resets; /* by the workers that lived to the end */
	_Atomic uint32_t stream_count;
	struct stream streams[STREAMS_MAX];
};

struct job {
	struct board *board;
	uint32_t number;
};

/* A body for peer_start(), with a struct job. */
void worker_run(struct peer *parent, void *job);
