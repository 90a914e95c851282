/*
 * The ibv_wr_* calls of an extended QP. Requests are staged beside the send queue, and posted all
 * or none.
 */
#pragma once

#include "device/qp/qp.h"

/* `wanted` has IBV_QP_EX_WITH_* bits. Make the QP's queues first. */
int builder_create(struct qp *qp, uint64_t wanted);
void builder_free(struct qp *qp);
/* ibv_qp_to_qp_ex() */
struct ibv_qp_ex *builder_of(struct ibv_qp *ibv_qp);
