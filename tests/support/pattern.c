#include "support/pattern.h"

#include "support/prng.h"
#include "util/bytes.h"

#include <inttypes.h>

enum { WORD = sizeof(uint64_t) };

/* The stream is one little-endian word after another, each this much more than the last. */
#define STRIDE UINT64_C(0x9e3779b97f4a7c15)

static uint64_t word_at(uint64_t key, uint64_t offset)
{
	return prng_scramble(key + STRIDE) + offset / WORD * STRIDE;
}

static uint8_t byte_at(uint64_t key, uint64_t offset)
{
	return (uint8_t)(word_at(key, offset) >> offset % WORD * 8);
}

void pattern_fill(void *buffer, size_t length, uint64_t key, uint64_t offset)
{
	uint8_t *bytes = buffer;
	size_t at = 0;

	for (; at < length && (offset + at) % WORD; at++)
		bytes[at] = byte_at(key, offset + at);
	for (uint64_t word = word_at(key, offset + at); length - at >= WORD; word += STRIDE) {
		put_le64(bytes + at, word);
		at += WORD;
	}
	for (; at < length; at++)
		bytes[at] = byte_at(key, offset + at);
}

size_t pattern_mismatch(const void *buffer, size_t length, uint64_t key, uint64_t offset)
{
	const uint8_t *bytes = buffer;
	size_t at = 0;

	for (; at < length && (offset + at) % WORD; at++) {
		if (bytes[at] != byte_at(key, offset + at))
			return at;
	}
	for (uint64_t word = word_at(key, offset + at);
	     length - at >= WORD && get_le64(bytes + at) == word; word += STRIDE)
		at += WORD;
	while (at < length && bytes[at] == byte_at(key, offset + at))
		at++;
	return at;
}

void pattern_check(const char *file, int line, const void *buffer, size_t length, uint64_t key,
		   uint64_t offset)
{
	size_t at = pattern_mismatch(buffer, length, key, offset);

	if (at < length)
		harness_fail(file, line, "byte %zu of %zu is %#x, not %#x (pattern %" PRIu64 ")",
			     at, length, ((const uint8_t *)buffer)[at], byte_at(key, offset + at),
			     key);
}
