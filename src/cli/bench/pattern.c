#include "cli/bench/pattern.h"

#include "util/bytes.h"

enum { WORD = sizeof(uint64_t) };

static uint64_t word_at(uint64_t seed, size_t offset)
{
	uint64_t word =
		((seed + 1) * UINT64_C(0xd6e8feb86659fd93) + offset) * UINT64_C(0x9e3779b97f4a7c15);

	return word ^ word >> 32;
}

static uint8_t byte_at(uint64_t seed, size_t offset)
{
	return (uint8_t)(word_at(seed, offset - offset % WORD) >> offset % WORD * 8);
}

void pattern_fill(uint8_t *bytes, size_t length, uint64_t seed)
{
	size_t at = 0;

	for (; length - at >= WORD; at += WORD)
		put_le64(bytes + at, word_at(seed, at));
	for (; at < length; at++)
		bytes[at] = byte_at(seed, at);
}

size_t pattern_match(const uint8_t *bytes, size_t length, uint64_t seed)
{
	size_t at = 0;

	while (length - at >= WORD && get_le64(bytes + at) == word_at(seed, at))
		at += WORD;
	while (at < length && bytes[at] == byte_at(seed, at))
		at++;
	return at;
}
