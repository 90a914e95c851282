/*
 * Reads and writes fields at any alignment, for the wire formats, and copies a few bytes quickly,
 * for the fast paths.
 */
#pragma once

#include "util/compiler.h"

#include <endian.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint16_t get_le16(const uint8_t *at)
{
	uint16_t value;

	memcpy(&value, at, sizeof(value));
	return le16toh(value);
}

static inline uint32_t get_le32(const uint8_t *at)
{
	uint32_t value;

	memcpy(&value, at, sizeof(value));
	return le32toh(value);
}

static inline uint64_t get_le64(const uint8_t *at)
{
	uint64_t value;

	memcpy(&value, at, sizeof(value));
	return le64toh(value);
}

static inline void put_le16(uint8_t *at, uint16_t value)
{
	value = htole16(value);
	memcpy(at, &value, sizeof(value));
}

static inline void put_le32(uint8_t *at, uint32_t value)
{
	value = htole32(value);
	memcpy(at, &value, sizeof(value));
}

static inline void put_le64(uint8_t *at, uint64_t value)
{
	value = htole64(value);
	memcpy(at, &value, sizeof(value));
}

static inline uint16_t get_be16(const uint8_t *at)
{
	return __builtin_bswap16(get_le16(at));
}

static inline void put_be16(uint8_t *at, uint16_t value)
{
	put_le16(at, __builtin_bswap16(value));
}

static inline uint32_t get_be32(const uint8_t *at)
{
	return __builtin_bswap32(get_le32(at));
}

static inline void put_be32(uint8_t *at, uint32_t value)
{
	put_le32(at, __builtin_bswap32(value));
}

static inline void copy_word(uint8_t *to, const uint8_t *from)
{
	uint64_t word;

	memcpy(&word, from, sizeof(word));
	__asm__("" : "+r"(word)); /* or the compiler fuses neighbours into vector moves */
	memcpy(to, &word, sizeof(word));
}

/*
 * Short copies go word by word: a vector load cannot take its data from several narrower stores
 * still in flight, and would wait for them behind any store that is missing the cache.
 */
static ALWAYS_INLINE void copy_bytes(void *destination, const void *source, size_t length)
{
	uint8_t *to = destination;
	const uint8_t *from = source;

	if (length - 8 <= 8) {
		copy_word(to, from);
		copy_word(to + length - 8, from + length - 8);
	} else if (length - 32 <= 16) {
		copy_word(to, from);
		copy_word(to + 8, from + 8);
		copy_word(to + 16, from + 16);
		copy_word(to + 24, from + 24);
		copy_word(to + length - 16, from + length - 16);
		copy_word(to + length - 8, from + length - 8);
	} else if (length > 0) {
		memcpy(to, from, length);
	}
}

/* The last byte is stored last: programs watch it to learn that an RDMA write has landed. */
static inline void copy_in_order(void *destination, const void *source, size_t length)
{
	if (length == 0)
		return;
	memcpy(destination, source, length - 1);
	__atomic_store_n((uint8_t *)destination + length - 1, ((const uint8_t *)source)[length - 1],
			 __ATOMIC_RELEASE);
}
