/* Pools of registered buffers of one size, from which IPoIB sends and receives. */
#pragma once

#include "util/list.h"

#include <adverb/device.h>

/* A packet's address is the wr_id of its work request. */
struct packet {
	struct list_node node; /* in its pool, a queue or a sender */
	struct pool *pool;
	struct sender *sender; /* NULL for a receive */
	uint8_t *bytes;
	uint32_t length; /* of the frame */
};

struct pool {
	struct ibv_mr *mr;
	struct packet *packets;
	struct list free;
	uint32_t count, free_count, size;
	/* Where a pool of receives is posted: one of these. */
	struct ibv_qp *qp;
	struct ibv_srq *srq;
};

/* A pool that fails to open is left like one that was never opened, and may be closed too. */
int pool_open(struct pool *pool, struct ibv_pd *pd, uint32_t count, uint32_t size);
void pool_close(struct pool *pool);
/* Frees every packet. Call once the device has let go of those that were posted. */
void pool_recall(struct pool *pool);
/* Takes the packet used last, which is still in the cache; NULL if none is free. */
struct packet *packet_take(struct pool *pool);
void packet_free(struct packet *packet);
struct ibv_sge packet_sge(const struct packet *packet, uint32_t length);
/* Posts every free packet as a receive. False if some were refused; they stay free. */
bool pool_post(struct pool *pool);
