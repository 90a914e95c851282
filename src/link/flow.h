/* The send queue of a QP, as the device hands it to a link. */
#pragma once

#include "link/sge.h"
#include "util/list.h"

/* A work request that has passed the checks made at posting. */
struct work {
	uint64_t wr_id;
	uint32_t length;
	uint8_t opcode; /* enum ibv_wr_opcode */
	uint8_t flags;	/* enum ibv_send_flags */
	uint8_t sge_count;
	uint32_t psn; /* of its first request; set by the link */
	__be32 immediate;
	uint64_t remote_address;
	uint32_t rkey;
	struct ibv_sge sge[]; /* or the bytes themselves, with IBV_SEND_INLINE */
};

/* Positions count work requests and wrap: done <= next <= limit. */
struct flow {
	uint8_t *works;
	uint32_t stride, mask;
	uint32_t done;	 /* the oldest not completed; the device moves it */
	uint32_t next;	 /* the first not wholly sent; the link moves it */
	uint32_t limit;	 /* the first that may not be sent yet */
	uint32_t offset; /* bytes of `next` already sent */
	uint32_t psn;
	uint32_t qpn, peer_qpn, pd;
	const struct rights *rights;

	/* The link's own. */
	struct shm_sender *sender;
	struct list_mark waiting;
	uint32_t fetched; /* bytes that the read at `done` has brought in */
	uint8_t way;	  /* how `next` is travelling, once `offset` is not 0 */
};

static inline struct work *flow_work(const struct flow *flow, uint32_t position)
{
	return (struct work *)(void *)(flow->works +
				       (size_t)(position & flow->mask) * flow->stride);
}

static inline bool work_is_send(uint8_t opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
}

static inline bool work_is_write(uint8_t opcode)
{
	return opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static inline struct sge_list work_sges(const struct flow *flow, const struct work *work)
{
	return (struct sge_list){ work->sge, work->sge_count, flow->pd, flow->rights };
}

static inline bool work_gather(const struct flow *flow, const struct work *work, uint32_t offset,
			       void *to, uint32_t length)
{
	if (!(work->flags & IBV_SEND_INLINE))
		return sge_gather(work_sges(flow, work), offset, to, length);
	copy_bytes(to, (const uint8_t *)work->sge + offset, length);
	return true;
}
