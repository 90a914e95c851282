/* Warming up, and learning from it how many iterations fill a run. */
#pragma once

#include <stdint.h>

/* Calls `run` with growing counts, up to `limit`. Returns the count that should take `duration`. */
uint64_t pace_warm_up(void (*run)(void *context, uint64_t count), void *context, uint64_t limit,
		      int64_t duration);
