#include "cli/bench/pace.h"

#include "util/clock.h"

enum { LONG_ROUNDS = 2, LONG_ROUNDS_IN_A_RUN = 20 };

uint64_t pace_warm_up(void (*run)(void *context, uint64_t count), void *context, uint64_t limit,
		      int64_t duration)
{
	double best_pace = 0; /* iterations per nanosecond; a slow round was disturbed */
	unsigned long_rounds = 0;

	for (uint64_t count = 1; count <= limit && long_rounds < LONG_ROUNDS;) {
		const int64_t start = clock_now();

		run(context, count);

		const int64_t took = clock_now() - start + 1;
		const double pace = (double)count / (double)took;

		/* A round that sets a record may have been slowed only by first use. */
		if (took < duration / LONG_ROUNDS_IN_A_RUN)
			count *= 2;
		else if (pace < 2 * best_pace)
			long_rounds++;
		if (pace > best_pace)
			best_pace = pace;
	}
	return 1 + (uint64_t)(best_pace * (double)duration);
}
