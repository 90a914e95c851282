/* What the instruments note about a QP's send queue. It is made at their first use, under the lock.
 */
#pragma once

#include "device/qp.h"
#include "diagnose/fault/rules.h"

struct ledger_entry {
	int64_t due;	 /* when an injected delay is over */
	uint32_t digest; /* of the bytes, as they were posted */
	uint32_t psn;	 /* in the capture */
};

/* Positions are the flow's. */
struct ledger {
	struct qp *qp;
	/* The gate's. */
	uint32_t passed;
	uint32_t packets_passed; /* of the work at `passed` */
	uint32_t losses;	 /* of its next packet */
	int64_t silence, resume_at;
	struct packet_stream stream;
	struct timer timer;
	/* The capture's. */
	uint32_t captured, packets_captured;
	/* The checks'. */
	uint32_t guarded; /* the oldest work whose bytes must not change */
	struct ledger_entry entries[];
};

/* NULL if memory is short, and then the instruments pass the QP by. */
struct ledger *ledger_of(struct qp *qp);
/* The work at qp->posted is about to be posted. */
void ledger_enter(struct qp *qp);
void ledger_free(struct qp *qp);

static inline struct ledger_entry *ledger_entry(struct ledger *ledger, uint32_t position)
{
	return &ledger->entries[position & ledger->qp->flow.mask];
}
