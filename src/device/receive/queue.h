/* A queue of posted receives, for one QP or shared. The API posts, and the responder takes. */
#pragma once

#include "device/context/context.h"

struct receive {
	uint64_t wr_id;
	uint32_t capacity;
	uint32_t sge_count;
	struct ibv_sge sge[];
};

struct receive_queue {
	uint8_t *receives;
	uint32_t stride, mask;
	uint32_t taken, posted; /* these wrap */
	uint32_t limit;		/* an SRQ's: raise an event when fewer than this are left */
	uint32_t pd;
	uint32_t max_wr, max_sge;
	bool newest_first;
};

struct srq {
	struct ibv_srq ibv;
	struct receive_queue queue;
	struct shard_ref ref;
	struct context *context;
	uint32_t users;
	struct event_source async_events;
	struct object object;

	/* XRC only. */
	struct xrcd *xrcd;
	struct cq *cq;
	struct list proxies;
	uint32_t proxy_count;
};

static inline struct srq *srq_of(struct ibv_srq *srq)
{
	return container_of(srq, struct srq, ibv);
}

static inline uint32_t receive_queue_depth(const struct receive_queue *queue)
{
	return queue->posted - queue->taken;
}

static inline struct receive *receive_at(const struct receive_queue *queue, uint32_t position)
{
	return (struct receive *)(void *)(queue->receives +
					  (size_t)(position & queue->mask) * queue->stride);
}

int receive_queue_init(struct receive_queue *queue, uint32_t pd, uint32_t max_wr, uint32_t max_sge);
int receive_queue_resize(struct receive_queue *queue, uint32_t max_wr);
void receive_queue_free(struct receive_queue *queue);
/* Stops at the first bad request, and names it. */
int receive_queue_post(struct receive_queue *queue, struct ibv_recv_wr *wr,
		       struct ibv_recv_wr **bad_wr);
/* Drops the oldest receive, which has been used or copied. */
void receive_queue_take(struct receive_queue *queue);

struct ibv_srq *srq_create(struct ibv_pd *pd, struct ibv_srq_init_attr *init);
struct ibv_srq *srq_create_extended(struct ibv_context *ibv_context,
				    struct ibv_srq_init_attr_ex *init);
int srq_number(struct ibv_srq *ibv_srq, uint32_t *number);
int srq_modify(struct ibv_srq *ibv_srq, struct ibv_srq_attr *attr, int mask);
int srq_query(struct ibv_srq *ibv_srq, struct ibv_srq_attr *attr);
int srq_destroy(struct ibv_srq *ibv_srq);
int srq_post(struct ibv_srq *ibv_srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);
void srq_limit_reached(struct srq *srq);
