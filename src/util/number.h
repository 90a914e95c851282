/* Small integer helpers that all parts use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { KIB = 1 << 10, MIB = 1 << 20, GIB = 1 << 30 };

static inline uint32_t min_u32(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

static inline uint32_t max_u32(uint32_t a, uint32_t b)
{
	return a > b ? a : b;
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b)
{
	return a > b ? a : b;
}

static inline int64_t min_i64(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

/* `unit` is a power of two. */
static inline uint32_t round_up_u32(uint32_t value, uint32_t unit)
{
	return (value + unit - 1) & ~(unit - 1);
}

static inline uint32_t power_of_two_at_least(uint32_t value)
{
	return value <= 1 ? 1 : UINT32_C(1) << (32 - __builtin_clz(value - 1));
}

/* For counters that wrap. */
static inline bool serial_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

/* Whether [offset, offset + length) lies in [0, size), with no sum that could wrap. */
static inline bool range_fits(uint64_t offset, uint64_t length, uint64_t size)
{
	return offset <= size && length <= size - offset;
}
