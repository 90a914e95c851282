/* A free list of blocks of one size. It grows to the load, and shrinks only when it is emptied. */
#pragma once

#include "util/compiler.h"

#include <stdlib.h>

struct pool {
	struct pool_block {
		struct pool_block *next;
	} * free;
};

static inline void *pool_take(struct pool *pool, size_t size)
{
	struct pool_block *block = pool->free;

	if (unlikely(!block))
		return malloc(size);
	pool->free = block->next;
	return block;
}

static inline void pool_return(struct pool *pool, void *memory)
{
	struct pool_block *block = memory;

	block->next = pool->free;
	pool->free = block;
}

static inline void pool_empty(struct pool *pool)
{
	while (pool->free)
		free(pool_take(pool, sizeof(struct pool_block)));
}
