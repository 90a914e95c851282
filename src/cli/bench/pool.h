/*
 * Buffers for fresh data, which is written before each send and read after each receive. Every
 * pending operation has one to itself, and the one freed last is used next, as malloc() would.
 */
#pragma once

#include "util/compiler.h"
#include "util/number.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { POOL_BUFFERS_MIN = 4, POOL_BUFFERS_MAX = 128, POOL_BYTES = 2 * MIB };

struct pool {
	uintptr_t start, length;
	unsigned count;
	void *free[POOL_BUFFERS_MAX];
};

static inline size_t pool_stride(size_t size)
{
	return size / CACHE_LINE * CACHE_LINE + (size % CACHE_LINE || !size ? CACHE_LINE : 0);
}

/* The memory that a pool needs for messages of `size`. */
static inline size_t pool_length(size_t size)
{
	const size_t stride = pool_stride(size);

	return stride * max_u64(min_u64(POOL_BYTES / stride, POOL_BUFFERS_MAX), POOL_BUFFERS_MIN);
}

static inline void pool_give(struct pool *pool, void *buffer)
{
	pool->free[pool->count++] = buffer;
}

static inline void *pool_take(struct pool *pool)
{
	return pool->free[--pool->count];
}

static inline void pool_init(struct pool *pool, uint8_t *memory, size_t size)
{
	*pool = (struct pool){ .start = (uintptr_t)memory, .length = pool_length(size) };
	for (size_t at = pool->length; at > 0; at -= pool_stride(size))
		pool_give(pool, memory + at - pool_stride(size));
}

static inline bool pool_owns(const struct pool *pool, const void *buffer)
{
	return (uintptr_t)buffer - pool->start < pool->length;
}

static inline void fresh_write(void *bytes, size_t length, uint64_t number)
{
	memset(bytes, (uint8_t)number, length);
}

/* Reads every byte at the C library's speed. False if it finds parts of two messages. */
static inline bool fresh_read(const uint8_t *bytes, size_t length)
{
	const size_t step = length / 2 >= CACHE_LINE ? CACHE_LINE : 1;

	return length == 0 || memcmp(bytes, bytes + step, length - step) == 0;
}
