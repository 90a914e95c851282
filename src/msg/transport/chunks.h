/* A transport's pool of equal blocks of memory, which its busy pipes borrow. */
#pragma once

#include "msg/base/loop.h"
#include "util/list.h"

struct chunk {
	struct list_node node;
	uint8_t *start;
	uint8_t *used_to; /* set by the borrower once it has moved on to another chunk */
	void *registration;
};

struct chunk_pool {
	struct loop *loop;
	uint32_t chunk_size;
	/* Optional, for memory that a device must know. adopt() describes its failure. */
	bool (*adopt)(struct chunk_pool *pool, struct chunk *chunk);
	void (*abandon)(struct chunk_pool *pool, struct chunk *chunk);

	struct list spare;
	uint32_t spare_count;
	uint32_t fewest_spare; /* since the timer started: so many were not needed */
	struct timer trim;
};

/* Grows the pool if it must. NULL, with the failure described. */
struct chunk *chunk_take(struct chunk_pool *pool);
void chunk_give_back(struct chunk_pool *pool, struct chunk *chunk);
/* Every chunk has been given back. */
void chunk_pool_free(struct chunk_pool *pool);
