/* The registered memory that sent packets are retained in. Connections borrow it in chunks. */
#pragma once

#include "msg/verbs/region.h"
#include "util/list.h"

struct chunk {
	struct list_node node;
	uint8_t *start;
	const struct region *region;
	/* Set by the borrower once it has moved on to another chunk. */
	uint8_t *used_to;
	uint32_t end_sequence;
};

struct chunk_pool {
	struct list free;
	struct list slabs;
	uint32_t chunk_size;
	uint32_t total;
};

/* Grows the pool if it must. NULL, with the failure described. */
struct chunk *chunk_take(struct chunk_pool *pool, struct nic_set *set);
void chunk_give_back(struct chunk_pool *pool, struct chunk *chunk);
void chunk_pool_free(struct chunk_pool *pool, struct nic_set *set);
