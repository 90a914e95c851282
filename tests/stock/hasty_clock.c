/*
 * A preload that makes gettimeofday() and sleep() run fast. For every line that it prints, perftest
 * spins for 0.2 s to time the CPU, and ib_write_bw sleeps for a second. Only the figures suffer.
 */
#include "util/clock.h"
#include "util/compiler.h"

#include <sys/time.h>
#include <unistd.h>

enum { SPEED = 200 };

EXPORT int gettimeofday(struct timeval *restrict tv, void *restrict tz)
{
	const int64_t now = clock_now() / (MICROSECOND / SPEED), per_second = SECOND / MICROSECOND;

	(void)tz;
	*tv = (struct timeval){ now / per_second, now % per_second };
	return 0;
}

EXPORT unsigned sleep(unsigned seconds)
{
	const struct timespec nap = clock_timespec(seconds * SECOND / SPEED);

	nanosleep(&nap, NULL);
	return 0;
}
