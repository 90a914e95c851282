/* A fuzzer's input, read as a series of choices. */
#pragma once

#include "util/number.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct script {
	const uint8_t *bytes;
	size_t left;
} script;

/* Zeroes once the script has ended. */
static inline void read_script(void *bytes, size_t length)
{
	const size_t there = min_u64(length, script.left);

	memset(bytes, 0, length);
	if (there == 0)
		return;
	memcpy(bytes, script.bytes, there);
	script.bytes += there;
	script.left -= there;
}

static inline uint8_t choose(unsigned bound)
{
	uint8_t byte;

	read_script(&byte, 1);
	return (uint8_t)(byte % bound);
}

static inline void check(bool condition)
{
	if (!condition)
		abort();
}
