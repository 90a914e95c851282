/* What this process holds, for tests that nothing is left behind. */
#pragma once

#include <stdint.h>

struct census {
	unsigned descriptors;
	unsigned threads;
	unsigned shared_mappings; /* private ones come and go with malloc */
};

struct census census_take(void);
/* Waits until the process holds no more than it did at `before`, or fails the test. */
void census_await(struct census before);

/* How often this process's other threads have left a processor; it stands still while they sleep.
 */
uint64_t census_context_switches(void);
