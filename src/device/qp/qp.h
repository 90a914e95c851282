/*
 * A queue pair's state, which send/ and receive/ work on, and the verbs that create, modify, query
 * and destroy it.
 */
#pragma once

#include "device/cq/cq.h"
#include "device/receive/queue.h"
#include "link/interface/xrc.h"

enum {
	SEND_FROM_BIND_CALL = 1 << 30, /* beside the IBV_SEND flags: it comes from ibv_bind_mw() */
	SEND_FROM_BUILDER = 1 << 29,
};

/* The message that is arriving, between its first fragment and its last. */
struct arrival {
	bool open;
	bool holds_receive;
	uint8_t opcode;
	uint32_t next_offset, total;
	struct receive *receive; /* room for one taken from its queue */
};

struct qp {
	union {
		struct ibv_qp ibv;
		struct ibv_qp_ex extended;
		struct {
			char older[offsetof(struct ibv_qp_ex, wr_atomic_write) + sizeof(void *)];
			void (*wr_flush)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address,
					 size_t length, uint8_t type, uint8_t level);
		} newer; /* than the headers of rdma-core 44 */
	};
	struct shard *shard;
	struct context *context;
	enum ibv_qp_state state; /* ibv.state is only what the program last set or asked */

	/* Sending. */
	struct send_queue sq;
	uint32_t posted, freed; /* positions, like the send queue's */
	uint32_t drain_to;	/* in SQD: the work that had started */
	uint8_t forced_flags;
	bool backing_off;
	bool draining;
	uint8_t timeouts_used, rnr_used;
	struct cq *send_cq;
	struct ibv_qp_cap cap;

	/* Receiving. */
	struct receive_queue *receives; /* its own, or its SRQ's */
	struct cq *receive_cq;
	uint32_t expected_psn;
	bool established;
	bool starved; /* a request has found no receive */
	struct arrival arrival;

	struct {
		uint32_t receives;
		uint64_t retransmits, timeouts, rnr_received, rnr_sent, drops[DROPS];
	} counts;
	struct receive_queue own_receives;
	struct ibv_qp_attr attr;
	struct timer retry_timer;
	struct event_source async_events;
	struct object object;
	bool has_custom_queue; /* from a parent domain's allocator */
	struct builder *builder;
	struct qp_trace *trace;
	uint32_t ordinal; /* how many QPs of the process were connected before it */
	struct {
		uint32_t packets, messages;
	} captured;	 /* of those received */
	char *failure;	 /* why it went to ERR, where that is known */
	uint32_t groups; /* multicast groups that it is attached to */

	/* For an XRC target; see xrc.h. */
	struct xrcd *xrcd;
	struct xrc_target *target;
	uint32_t target_epoch;
	uint32_t events_seen[XRC_EVENTS]; /* a handle's */
	bool is_proxy;
};

static inline struct qp *qp_of(struct ibv_qp *qp)
{
	return container_of(qp, struct qp, ibv);
}

static inline bool qp_is_unreliable(const struct qp *qp)
{
	return qp->ibv.qp_type == IBV_QPT_UC || qp->ibv.qp_type == IBV_QPT_UD;
}

/* Whether the QP's state lets requests in. */
static inline bool qp_receives(const struct qp *qp)
{
	return qp->state >= IBV_QPS_RTR && qp->state < IBV_QPS_ERR;
}

struct ibv_qp *qp_create(struct ibv_pd *pd, struct ibv_qp_init_attr *init);
struct ibv_qp *qp_create_extended(struct ibv_context *ibv_context,
				  struct ibv_qp_init_attr_ex *init);
struct ibv_qp *qp_open(struct ibv_context *ibv_context, struct ibv_qp_open_attr *attr);
int qp_data_in_order(struct ibv_qp *ibv_qp, enum ibv_wr_opcode opcode, uint32_t flags);
int qp_query(struct ibv_qp *ibv_qp, struct ibv_qp_attr *attr, int mask,
	     struct ibv_qp_init_attr *init);
int qp_destroy(struct ibv_qp *ibv_qp);
int qp_modify(struct ibv_qp *ibv_qp, struct ibv_qp_attr *attr, int mask);
