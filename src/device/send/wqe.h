/*
 * Checks a send work request, and copies it into a WQE, the form that the send queue keeps. post.c
 * and builder.c call this.
 */
#pragma once

#include "device/qp/qp.h"

/* The bit of IBV_QP_EX_WITH_* for each operation that a QP of this type offers. */
uint64_t operations_of(enum ibv_qp_type type);
uint64_t opcode_operation_bit(enum ibv_wr_opcode opcode);
enum ibv_wc_opcode completion_opcode_of(uint8_t opcode);

/* Whether the request sends one SGE to a connected peer, and so needs no further check. */
bool wqe_is_plain_send(const struct qp *qp, const struct ibv_send_wr *wr);
void wqe_encode_plain_send(const struct qp *qp, const struct ibv_send_wr *wr, struct wqe *wqe);
/* Call under the lock. */
int wqe_encode(const struct qp *qp, const struct ibv_send_wr *wr, struct wqe *wqe);
