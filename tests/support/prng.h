/* Repeatable random numbers. A run prints its seed; ADVERB_TEST_SEED=NUMBER replays it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct prng {
	uint64_t state;
};

/* Always starts from the run's seed, so a test replays alone. A copy yields the same numbers:
 * make one before forking a peer that must agree on them. */
struct prng prng_seeded(void);

uint64_t prng_next(struct prng *prng);
/* In [0, bound); `bound` is not 0. */
uint64_t prng_below(struct prng *prng, uint64_t bound);
/* In [low, high]. */
uint64_t prng_between(struct prng *prng, uint64_t low, uint64_t high);
bool prng_one_in(struct prng *prng, uint64_t odds);
void prng_fill(struct prng *prng, void *bytes, size_t length);

/* A bijection that spreads every bit of its input (SplitMix64's). */
uint64_t prng_scramble(uint64_t value);
