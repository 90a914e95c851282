/*
 * What the checks, the fault filter and the capture note about a QP's send queue. The first of them
 * to need a trace makes it, under the lock.
 */
#pragma once

#include "device/qp/qp.h"
#include "diagnose/fault/rules.h"

struct qp_trace_entry {
	int64_t due;	 /* when an injected delay is over */
	uint32_t digest; /* of the bytes, as they were posted */
	uint32_t psn;	 /* in the capture */
};

/* Positions are the send queue's. */
struct qp_trace {
	struct qp *qp;
	/* For the fault filter. */
	uint32_t passed;
	uint32_t packets_passed; /* of the WQE at `passed` */
	uint32_t losses;	 /* of its next packet */
	int64_t silence, resume_at;
	struct packet_stream stream;
	struct timer timer;
	/* For the capture. */
	uint32_t captured, packets_captured;
	/* For the checks. */
	uint32_t guarded; /* the oldest WQE whose bytes must not change */
	struct qp_trace_entry entries[];
};

/* Returns NULL if memory is short. The instruments then ignore the QP. */
struct qp_trace *qp_trace_of(struct qp *qp);
/* Call just before the WQE at qp->posted is posted. */
void qp_trace_enter(struct qp *qp);
void qp_trace_free(struct qp *qp);

static inline struct qp_trace_entry *qp_trace_entry(struct qp_trace *trace, uint32_t position)
{
	return &trace->entries[position & trace->qp->sq.mask];
}
