#include "ipoib/packet.h"

#include "util/error.h"
#include "util/number.h"

#include <stdlib.h>

int pool_open(struct pool *pool, struct ibv_pd *pd, uint32_t count, uint32_t size)
{
	const size_t stride = round_up_u32(size, CACHE_LINE);

	*pool = (struct pool){ adv_device_alloc_mr(pd, count * stride, IBV_ACCESS_LOCAL_WRITE),
			       .count = count, .size = size };
	if (!pool->mr)
		return fail(errno, "cannot allocate buffers: %s", adv_device_last_error());
	pool->packets = calloc(count, sizeof(*pool->packets));
	if (!pool->packets) {
		pool_close(pool);
		return fail(ENOMEM, "no memory for %u buffers", count);
	}
	for (uint32_t i = 0; i < count; i++)
		pool->packets[i] =
			(struct packet){ .pool = pool,
					 .bytes = (uint8_t *)pool->mr->addr + i * stride };
	pool_recall(pool);
	return 0;
}

void pool_recall(struct pool *pool)
{
	pool->free = (struct list){ 0 };
	pool->free_count = 0;
	for (; pool->free_count < pool->count; pool->free_count++)
		list_append(&pool->free, &pool->packets[pool->free_count].node);
}

void pool_close(struct pool *pool)
{
	if (pool->mr)
		adv_device_verbs()->dereg_mr(pool->mr);
	free(pool->packets);
	*pool = (struct pool){ 0 };
}

struct packet *packet_take(struct pool *pool)
{
	struct packet *packet = list_entry(pool->free.last, struct packet, node);

	if (packet) {
		list_remove(&pool->free, &packet->node);
		pool->free_count--;
	}
	return packet;
}

void packet_free(struct packet *packet)
{
	list_append(&packet->pool->free, &packet->node);
	packet->pool->free_count++;
}

struct ibv_sge packet_sge(const struct packet *packet, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)packet->bytes, length, packet->pool->mr->lkey };
}

bool pool_post(struct pool *pool)
{
	for (struct packet *packet; (packet = packet_take(pool));) {
		struct ibv_sge sge = packet_sge(packet, pool->size);
		struct ibv_recv_wr *refused, wr = { (uintptr_t)packet, NULL, &sge, 1 };

		if (pool->srq ? ibv_post_srq_recv(pool->srq, &wr, &refused)
			      : ibv_post_recv(pool->qp, &wr, &refused)) {
			packet_free(packet);
			return false;
		}
	}
	return true;
}
