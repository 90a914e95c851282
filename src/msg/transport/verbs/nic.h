/* One of an endpoint's devices, with the PD, CQ and receive slots that all its peers share. */
#pragma once

#include "msg/base/loop.h"
#include "msg/transport/verbs/cache.h"
#include "msg/transport/verbs/gids.h"
#include "msg/transport/verbs/xrc.h"
#include "msg/wire/frame.h"
#include "msg/wire/record.h"
#include "util/number.h"

/* The low bits of a wr_id. Above them a receive has its slot's number. */
enum work_kind { WORK_RECEIVE, WORK_CONTROL, WORK_BULK, WORK_MARKER };
enum { WORK_KIND_BITS = 2, WORK_KIND_MASK = 3, COMPLETION_BATCH = 32 };

struct receive_slot {
	struct ibv_recv_wr wr;
	struct ibv_sge sge;
};

struct nic {
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct receive_slot *slots;
	struct ibv_recv_wr *spent; /* slots to post again */
	uint32_t spent_count, repost_at;
	uint32_t slot_count, plain_slots;	    /* the rest are the XRC SRQ's */
	uint32_t next_completion, completion_count; /* polled, and not yet all taken */
	struct ibv_wc completions[COMPLETION_BATCH];

	struct loop *loop;
	const struct adv_verbs *verbs;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_mr *slot_mr;
	struct ibv_mr *whole_process; /* on an adapter that pages on demand; for local use only */
	void *slot_memory;
	size_t slot_memory_size;
	uint32_t completions_reserved;
	bool cq_is_fixed; /* it has refused to grow */

	bool built_in;
	bool is_gone;		   /* unplugged, or failed for good */
	bool reports_last_receive; /* it is known to raise IBV_EVENT_QP_LAST_WQE_REACHED */
	struct reach reach;	   /* less the GID and the XRC domain */
	uint8_t port;
	bool port_is_up, needs_grh;
	uint16_t lid;
	uint8_t mtu, read_depth;
	struct gid_list gids;
	struct ibv_device_attr limits;
	uint32_t max_message;
	uint16_t pkey_index;
	struct nic_xrc xrc;
	struct cache cache;
};

static inline uint32_t slot_size_for(uint32_t eager)
{
	return round_up_u32(FRAME_OVERHEAD + eager, CACHE_LINE);
}

/* Learns what the device is, and pins nothing. On failure nothing is left to close. */
int nic_open(struct nic *nic, const struct adv_verbs *verbs, struct ibv_device *device,
	     struct loop *loop);
/* Makes its queues, with so many CQ entries besides the slots'. Stop it even after a failure. */
int nic_start(struct nic *nic, uint32_t completions);
void nic_stop(struct nic *nic);
void nic_close(struct nic *nic);
/* Reads the port's state and addresses again. */
int nic_survey_port(struct nic *nic);

static inline const char *nic_name(const struct nic *nic)
{
	return nic->context->device->name;
}

static inline bool nic_is_software(const struct nic *nic)
{
	return nic->reach.flags & REACH_SOFTWARE;
}

/* Describes a failed verb, given the errno that it set or returned. */
int nic_fail(const struct nic *nic, int code, const char *action);

/* Why work on this QP ended so; valid until this thread's next failure. */
const char *nic_explain_failure(const struct nic *nic, struct ibv_qp *qp,
				enum ibv_wc_status status);

/* Grows the CQ so that it cannot overrun with `count` more sends outstanding. */
int nic_reserve_completions(struct nic *nic, uint32_t count);
void nic_release_completions(struct nic *nic, uint32_t count);

/* NULL, with the failure described. */
struct ibv_mr *nic_register(struct nic *nic, void *address, size_t length, unsigned access);
void nic_repost(struct nic *nic);

static inline const uint8_t *slot_bytes(const struct receive_slot *slot)
{
	return pointer_from(slot->sge.addr);
}

static inline void nic_spend(struct nic *nic, struct receive_slot *slot)
{
	slot->wr.next = nic->spent;
	nic->spent = &slot->wr;
	nic->spent_count++;
}

static inline bool nic_slot_is_shared(const struct nic *nic, uint64_t wr_id)
{
	return wr_id >> WORK_KIND_BITS >= nic->plain_slots;
}

/* Takes a new QP to INIT, if it has what was asked. Else destroys it, and returns NULL. */
struct ibv_qp *nic_initialise_qp(struct nic *nic, struct ibv_qp *qp, enum lane_kind kind,
				 const struct ibv_qp_cap *asked, const struct ibv_qp_cap *granted);
/* A QP in INIT that can hold `depth` sends; *sge_count goes in as a wish. NULL on failure. */
struct ibv_qp *nic_create_qp(struct nic *nic, enum lane_kind kind, uint32_t depth,
			     uint32_t *sge_count);
