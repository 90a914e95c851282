/* One of an endpoint's devices, with the PD, CQ and receive slots that all its peers share. */
#pragma once

#include "adverb/device.h"
#include "msg/wire/record.h"

/* The low bits of a wr_id. Above them a receive has its slot's number. */
enum work_kind { WORK_RECEIVE, WORK_CONTROL, WORK_BULK, WORK_MARKER };
enum { WORK_KIND_BITS = 2, WORK_KIND_MASK = 3, COMPLETION_BATCH = 32 };

struct receive_slot {
	struct ibv_recv_wr wr;
	struct ibv_sge sge;
};

struct nic_needs {
	uint32_t slot_count, slot_size;
	uint32_t completions; /* besides those of the slots, to begin with */
};

struct nic {
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct receive_slot *slots;
	struct ibv_recv_wr *spent; /* slots to post again */
	uint32_t spent_count, repost_at;
	uint32_t slot_count;
	bool armed;
	uint32_t next_completion, completion_count; /* polled, and not yet all taken */
	struct ibv_wc completions[COMPLETION_BATCH];

	const struct adv_verbs *verbs;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_mr *slot_mr;
	void *slot_memory;
	size_t slot_memory_size;
	uint32_t completions_reserved;

	bool built_in;
	struct reach reach;
	uint8_t port;
	bool needs_grh;
	struct qp_address address; /* all but a QP's own part */
	struct ibv_device_attr limits;
	uint32_t max_message;
};

/* `name` is "adverb0", "system" or "system:NAME". */
int nic_open(struct nic *nic, const char *name, const struct nic_needs *needs);
void nic_close(struct nic *nic);
/* Describes a failed verb, given the errno that it set or returned. */
int nic_fail(const struct nic *nic, int code, const char *action);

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

/* A QP in INIT that can hold `depth` sends; *sge_count goes in as a wish. NULL on failure. */
struct ibv_qp *nic_create_qp(struct nic *nic, enum lane_kind kind, uint32_t depth,
			     uint32_t *sge_count);
/* Takes it to RTS. */
int nic_connect_qp(struct nic *nic, struct ibv_qp *qp, uint32_t psn, const struct qp_address *peer);
