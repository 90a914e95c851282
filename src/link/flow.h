/* The send queue of a QP, as the device hands it to a link. */
#pragma once

#include "link/sequence.h"
#include "link/sge.h"
#include "util/bytes.h"
#include "util/flush.h"
#include "util/list.h"

/* A work request that has passed the checks made at posting. */
struct work {
	uint64_t wr_id;
	uint32_t length;
	uint8_t opcode; /* enum ibv_wr_opcode */
	uint8_t flags;	/* enum ibv_send_flags */
	uint8_t sge_count;
	uint8_t fault;	  /* enum ibv_wc_status: it fails when its turn comes */
	uint32_t psn;	  /* of its first request; set by the link */
	__be32 immediate; /* or the key to invalidate, or a FLUSH header */
	uint64_t remote_address;
	uint32_t rkey;	      /* or the Q_Key */
	uint32_t target;      /* the SRQ number on XRC, the QPN on UD */
	uint64_t operands[2]; /* an atomic's compare or add, and its swap; a FLUSH's length */
	struct ibv_sge sge[]; /* or the bytes themselves, with IBV_SEND_INLINE */
};

/* The device's own notes, beside the IBV_SEND flags. */
enum {
	WORK_FOREIGN_ADDRESS = 0x10, /* its address handle is another PD's */
	WORK_GUARDED = 0x20,	     /* its bytes have a digest */
	WORK_UNHEARD = 0x40,	     /* injected faults have lost every try */
	WORK_SPOILED = 0x80,	     /* its fault is an injected one */
};

/* A `fault`: it succeeds without having been sent. */
enum { WORK_VANISHES = 0xff };

enum { ATOMIC_SIZE = 8, DATAGRAM_MAX = 4096 };

/* A datagram's `remote_address` is 0, or what injected faults are to do to it on the shm link. */
enum {
	DATAGRAM_LOST = 1,
	DATAGRAM_DUPLICATED = 2,
	DATAGRAM_OVERTAKEN = 4,
	DATAGRAM_DELAY_SHIFT = 8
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
	uint8_t transport; /* enum ibv_qp_type */
	uint8_t read_depth;
	uint32_t opening; /* see opening_of() */

	/* The link's own. */
	struct shm_link *shm;
	struct roce_connection *roce; /* NULL unless its one peer is reached by RoCEv2 */
	struct shm_sender *sender;    /* on UD and XRC, that of the latest work, if any */
	struct list_mark waiting;
	uint32_t fetched; /* bytes that the read at `done` has brought in */
	uint32_t wired;	  /* on UD, the first work that RoCEv2 has not seen */
	uint8_t way;	  /* how `next` is travelling, once `offset` is not 0 */
};

static inline struct work *flow_work(const struct flow *flow, uint32_t position)
{
	return (struct work *)(void *)(flow->works +
				       (size_t)(position & flow->mask) * flow->stride);
}

/* It follows each work request of a UD QP. */
static inline struct course *work_course(const struct flow *flow, const struct work *work)
{
	return (struct course *)(void *)((uint8_t *)work + flow->stride) - 1;
}

static inline bool flow_is_reliable(const struct flow *flow)
{
	return flow->transport == IBV_QPT_RC || flow->transport == IBV_QPT_XRC_SEND;
}

/* Whether all its work goes to one place. */
static inline bool flow_has_one_peer(const struct flow *flow)
{
	return flow->transport == IBV_QPT_RC || flow->transport == IBV_QPT_UC;
}

static inline bool work_is_send(uint8_t opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
	       opcode == IBV_WR_SEND_WITH_INV;
}

static inline bool work_is_atomic(uint8_t opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/* Whether bytes come back. */
static inline bool work_fetches(uint8_t opcode)
{
	return opcode == IBV_WR_RDMA_READ || work_is_atomic(opcode);
}

/* Whether the device carries it out alone. */
static inline bool work_is_local(const struct work *work)
{
	return work->opcode == IBV_WR_BIND_MW || work->opcode == IBV_WR_LOCAL_INV || work->fault;
}

static inline bool work_is_write(uint8_t opcode)
{
	return opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static inline struct sge_list work_sges(const struct flow *flow, const struct work *work)
{
	return (struct sge_list){ work->sge, work->sge_count, flow->pd, flow->rights };
}

/*
 * Work that goes in pieces is checked whole first, so that a bad request moves nothing. As on an
 * adapter, the buffer of a read or an atomic is looked at only when the answer comes.
 */
static inline bool work_may_start(const struct flow *flow, const struct work *work, uint32_t piece)
{
	return work_fetches(work->opcode) || work->flags & IBV_SEND_INLINE ||
	       work->length <= piece || sge_check(work_sges(flow, work), 0, work->length);
}

static ALWAYS_INLINE bool work_gather(const struct flow *flow, const struct work *work,
				      uint32_t offset, void *to, uint32_t length)
{
	if (!(work->flags & IBV_SEND_INLINE))
		return sge_gather(work_sges(flow, work), offset, to, length);
	copy_bytes(to, (const uint8_t *)work->sge + offset, length);
	return true;
}
