#include "msg/verbs/chunks.h"

#include "util/error.h"
#include "util/number.h"

#include <stdlib.h>

enum { FIRST_SLAB_CHUNKS = 8, SLAB_CHUNKS_MAX = 256 };

struct slab {
	struct list_node node;
	struct region region;
	struct chunk chunks[];
};

COLD static int grow(struct chunk_pool *pool, struct nic_set *set)
{
	uint32_t count = min_u32(max_u32(pool->total, FIRST_SLAB_CHUNKS), SLAB_CHUNKS_MAX);
	struct slab *slab = calloc(1, sizeof(*slab) + count * sizeof(struct chunk));

	if (!slab)
		return fail(ENOMEM, "no memory to retain messages in");

	int ret = region_allocate(set, (size_t)count * pool->chunk_size, 0, &slab->region);

	if (ret) {
		free(slab);
		return ret;
	}
	for (uint32_t i = count; i-- > 0;) {
		slab->chunks[i].start = slab->region.base + (size_t)i * pool->chunk_size;
		slab->chunks[i].region = &slab->region;
		chunk_give_back(pool, &slab->chunks[i]);
	}
	list_append(&pool->slabs, &slab->node);
	pool->total += count;
	return 0;
}

struct chunk *chunk_take(struct chunk_pool *pool, struct nic_set *set)
{
	if (list_empty(&pool->free) && grow(pool, set))
		return NULL;

	struct chunk *chunk = container_of(pool->free.last, struct chunk, node); /* the warmest */

	list_remove(&pool->free, &chunk->node);
	return chunk;
}

void chunk_give_back(struct chunk_pool *pool, struct chunk *chunk)
{
	list_append(&pool->free, &chunk->node);
}

void chunk_pool_free(struct chunk_pool *pool, struct nic_set *set)
{
	list_for_each(struct slab, slab, &pool->slabs, node) {
		region_release(set, &slab->region);
		free(slab);
	}
}
