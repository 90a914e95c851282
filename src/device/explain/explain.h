/*
 * Writes the sentences about failed work and dropped messages. The requester, the responder and
 * `adverb status` call it, under the shard's lock.
 */
#pragma once

#include "device/explain/cause.h"
#include "device/qp/qp.h"
#include "link/interface/upcalls.h"

/* Logs the sentence, and keeps it as the QP's failure unless the QP has one already. */
COLD PRINTF_LIKE(2, 3) void explain_failure(struct qp *qp, const char *format, ...);

/* The requester's side. These are about the WQE at sq->done. */
void explain_failed_wqe(struct qp *qp, enum ibv_wc_status status);
/* Why that WQE has not completed yet. */
struct phrase explain_wait(const struct qp *qp);
void explain_post_after_failure(const struct qp *qp, const char *what);

/* The responder's side. The cause is also left where the requester can read it. */
void explain_refusal(struct qp *qp, const struct request *request, struct refusal refusal,
		     enum ibv_wc_status receive_status);
/* `qp` is NULL if there is none. */
void explain_drop(struct shard *shard, struct qp *qp, enum drop drop, const char *what,
		  const char *why);
