/* A QP's send queue and its WQEs. The device posts and completes them, and a link sends them. */
#pragma once

#include "link/interface/sequence.h"
#include "link/interface/sge.h"
#include "util/bytes.h"
#include "util/flush.h"
#include "util/list.h"

/* A work request that has passed the checks made at posting. */
struct wqe {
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

/* Flags that the device adds to the IBV_SEND flags. */
enum {
	WQE_FOREIGN_ADDRESS = 0x10, /* its address handle is another PD's */
	WQE_GUARDED = 0x20,	    /* its bytes have a digest */
	WQE_UNHEARD = 0x40,	    /* injected faults have lost every try */
	WQE_SPOILED = 0x80,	    /* its fault is an injected one */
};

/* A value of `fault`: the WQE succeeds without having been sent. */
enum { WQE_VANISHES = 0xff };

enum { ATOMIC_SIZE = 8, DATAGRAM_MAX = 4096 };

/* A datagram's `remote_address` is 0, or what injected faults are to do to it on the shm link. */
enum {
	DATAGRAM_LOST = 1,
	DATAGRAM_DUPLICATED = 2,
	DATAGRAM_OVERTAKEN = 4,
	DATAGRAM_DELAY_SHIFT = 8
};

/* What the shm link keeps in a send queue, since its fast path must not follow a pointer for it. */
struct shm_queue_state {
	struct shm_link *link;
	struct shm_sender *sender; /* on UD and XRC, that of the latest WQE, if any */
	struct list_mark waiting;
	uint32_t fetched; /* bytes that the read at `done` has brought in */
	uint8_t way;	  /* how `next` is travelling, once `offset` is not 0 */
};

/* Positions count work requests and wrap: done <= next <= limit. */
struct send_queue {
	uint8_t *wqes;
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

	/* Only the links use the rest. */
	struct link *link;
	struct shm_queue_state shm;
	struct roce_connection *roce; /* NULL unless its one peer is reached by RoCEv2 */
	uint32_t wired;		      /* on UD, the first WQE that RoCEv2 has not seen */
};

static inline struct wqe *sq_wqe(const struct send_queue *sq, uint32_t position)
{
	return (struct wqe *)(void *)(sq->wqes + (size_t)(position & sq->mask) * sq->stride);
}

/* On a UD QP, a route follows each WQE. */
static inline struct route *wqe_route(const struct send_queue *sq, const struct wqe *wqe)
{
	return (struct route *)(void *)((uint8_t *)wqe + sq->stride) - 1;
}

static inline bool sq_is_reliable(const struct send_queue *sq)
{
	return sq->transport == IBV_QPT_RC || sq->transport == IBV_QPT_XRC_SEND;
}

/* Whether all the queue's work goes to one peer. */
static inline bool sq_has_one_peer(const struct send_queue *sq)
{
	return sq->transport == IBV_QPT_RC || sq->transport == IBV_QPT_UC;
}

static inline bool opcode_is_send(uint8_t opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
	       opcode == IBV_WR_SEND_WITH_INV;
}

static inline bool opcode_is_atomic(uint8_t opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/* Whether the operation brings bytes back. */
static inline bool opcode_fetches(uint8_t opcode)
{
	return opcode == IBV_WR_RDMA_READ || opcode_is_atomic(opcode);
}

/* Whether the device carries the WQE out without a link. */
static inline bool wqe_is_local(const struct wqe *wqe)
{
	return wqe->opcode == IBV_WR_BIND_MW || wqe->opcode == IBV_WR_LOCAL_INV || wqe->fault;
}

static inline bool opcode_is_write(uint8_t opcode)
{
	return opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static inline struct sge_list wqe_sges(const struct send_queue *sq, const struct wqe *wqe)
{
	return (struct sge_list){ wqe->sge, wqe->sge_count, sq->pd, sq->rights };
}

/*
 * Work that goes in pieces is checked whole first, so that a bad request moves nothing. As on an
 * adapter, the buffer of a read or an atomic is looked at only when the answer comes.
 */
static inline bool wqe_may_start(const struct send_queue *sq, const struct wqe *wqe, uint32_t piece)
{
	return opcode_fetches(wqe->opcode) || wqe->flags & IBV_SEND_INLINE ||
	       wqe->length <= piece || sge_check(wqe_sges(sq, wqe), 0, wqe->length);
}

static ALWAYS_INLINE bool wqe_gather(const struct send_queue *sq, const struct wqe *wqe,
				     uint32_t offset, void *to, uint32_t length)
{
	if (!(wqe->flags & IBV_SEND_INLINE))
		return sge_gather(wqe_sges(sq, wqe), offset, to, length);
	copy_bytes(to, (const uint8_t *)wqe->sge + offset, length);
	return true;
}
