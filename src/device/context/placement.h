/* Which shard a new QP goes to. All of this is called inside context_enter(). */
#pragma once

#include "device/qp/qp.h"

/* Puts the QP's CQs and SRQ under one lock, and returns a shard under it that has a
 * free QP number. A QP that shares none of those joins its thread domain's, or gets a shard to
 * itself, as long as there are any.
 */
struct shard *placement_for_qp(const struct qp *qp);
/* XRC's receiving side is in the first shard, whose block numbers the SRQs. */
void placement_for_xrc(struct cq *cq);
