/* Monotonic time in nanoseconds, the unit of every time and span in this project. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
#define NEVER INT64_MAX

static inline int64_t clock_read(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

static inline int64_t clock_now(void)
{
	return clock_read(CLOCK_MONOTONIC);
}

/* Several times cheaper, but it moves only with the kernel's tick. */
static inline int64_t clock_coarse(void)
{
	return clock_read(CLOCK_MONOTONIC_COARSE);
}

/* A negative `span` means for ever. */
static inline int64_t clock_after(int64_t span)
{
	int64_t now = clock_now();

	return span < 0 || span > NEVER - now ? NEVER : now + span;
}

static inline struct timespec clock_timespec(int64_t time)
{
	if (time < 0)
		time = 0;
	return (struct timespec){ .tv_sec = time / SECOND, .tv_nsec = time % SECOND };
}
