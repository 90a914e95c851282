#include "support/prng.h"

#include "support/harness.h"
#include "util/number.h"
#include "util/random.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t choose_seed(void)
{
	const char *text = getenv("ADVERB_TEST_SEED");
	char *end;

	if (!text)
		return random_u64() >> 32;

	uint64_t seed = strtoull(text, &end, 0);

	require(end != text && !*end, "ADVERB_TEST_SEED is \"%s\", not a number", text);
	return seed;
}

struct prng prng_seeded(void)
{
	static bool chosen;
	static uint64_t seed;

	if (!chosen) {
		seed = choose_seed();
		chosen = true;
		fprintf(stderr, "ADVERB_TEST_SEED=%" PRIu64 "\n", seed);
	}
	return (struct prng){ seed };
}

uint64_t prng_scramble(uint64_t value)
{
	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}

uint64_t prng_next(struct prng *prng)
{
	prng->state += UINT64_C(0x9e3779b97f4a7c15);
	return prng_scramble(prng->state);
}

uint64_t prng_below(struct prng *prng, uint64_t bound)
{
	return prng_next(prng) % bound;
}

uint64_t prng_between(struct prng *prng, uint64_t low, uint64_t high)
{
	return low + prng_below(prng, high - low + 1);
}

bool prng_one_in(struct prng *prng, uint64_t odds)
{
	return prng_below(prng, odds) == 0;
}

void prng_fill(struct prng *prng, void *bytes, size_t length)
{
	for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
		uint64_t word = prng_next(prng);

		memcpy((uint8_t *)bytes + at, &word, min_u64(sizeof(word), length - at));
	}
}
