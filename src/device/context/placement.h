/* Chooses the shard for a new QP or XRC SRQ. Their creation calls this inside context_enter(). */
#pragma once

#include "device/qp/qp.h"

/*
 * Puts the QP's CQs and SRQ under one lock, and returns a shard under that lock with a free QP
 * number. A QP whose CQs and SRQ are unused joins its thread domain's shard, or else gets a new one
 * while the context may have more.
 */
struct shard *placement_for_qp(const struct qp *qp);
/* Moves the CQ to the first shard, which has XRC's receiving side and numbers the SRQs. */
void placement_for_xrc(struct cq *cq);
