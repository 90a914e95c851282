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

/* Waits until every other thread is blocked in a system call. */
void census_await_blocked(void);

/* How often this process's other threads have left a processor. */
uint64_t census_context_switches(void);
/* Waits until all other threads are in poll() or ppoll() with no timeout. Returns that count. */
uint64_t census_await_sleepers(void);
