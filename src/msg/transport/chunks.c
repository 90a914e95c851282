#include "msg/transport/chunks.h"

#include "util/error.h"
#include "util/number.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { SPARES_KEPT = 2 };

#define TRIM_PERIOD (250 * MILLISECOND)

COLD static struct chunk *make(struct chunk_pool *pool)
{
	struct chunk *chunk = calloc(1, sizeof(*chunk));
	void *memory = chunk ? mmap(NULL, pool->chunk_size, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
			     : MAP_FAILED;

	if (memory == MAP_FAILED) {
		free(chunk);
		return fail_null(ENOMEM, "no memory for a connection's buffer");
	}
	chunk->start = memory;
	if (!pool->adopt || pool->adopt(pool, chunk))
		return chunk;
	munmap(memory, pool->chunk_size);
	free(chunk);
	return NULL;
}

static void destroy_coldest(struct chunk_pool *pool)
{
	struct chunk *chunk = list_entry(list_shift(&pool->spare), struct chunk, node);

	pool->spare_count--;
	if (pool->abandon)
		pool->abandon(pool, chunk);
	munmap(chunk->start, pool->chunk_size);
	free(chunk);
}

struct chunk *chunk_take(struct chunk_pool *pool)
{
	if (unlikely(list_empty(&pool->spare)))
		return make(pool);

	struct chunk *warmest = container_of(pool->spare.last, struct chunk, node);

	list_remove(&pool->spare, &warmest->node);
	pool->fewest_spare = min_u32(pool->fewest_spare, --pool->spare_count);
	return warmest;
}

static void trim(struct timer *timer);

static void watch_spares(struct chunk_pool *pool)
{
	if (likely(pool->spare_count <= SPARES_KEPT || pool->trim.running))
		return;
	pool->fewest_spare = pool->spare_count;
	loop_start_lazy_timer(pool->loop, &pool->trim, TRIM_PERIOD, trim);
}

static void trim(struct timer *timer)
{
	struct chunk_pool *pool = container_of(timer, struct chunk_pool, trim);

	for (uint32_t unused = pool->fewest_spare; unused > SPARES_KEPT; unused--)
		destroy_coldest(pool);
	watch_spares(pool);
}

void chunk_give_back(struct chunk_pool *pool, struct chunk *chunk)
{
	list_append(&pool->spare, &chunk->node);
	pool->spare_count++;
	watch_spares(pool);
}

void chunk_pool_free(struct chunk_pool *pool)
{
	if (pool->loop)
		timer_stop(&pool->loop->lazy_timers, &pool->trim);
	while (pool->spare_count > 0)
		destroy_coldest(pool);
}
