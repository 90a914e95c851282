/* Checking a send work request, and copying it into the form that the send queue keeps. */
#pragma once

#include "device/qp/qp.h"

/* The bit of IBV_QP_EX_WITH_* for each operation that a QP of this type offers. */
uint64_t operations_of(enum ibv_qp_type type);
uint64_t opcode_operation_bit(enum ibv_wr_opcode opcode);
enum ibv_wc_opcode completion_opcode_of(uint8_t opcode);

/* A send from one SGE to the QP's one peer, which needs no further check. */
bool wqe_is_plain_send(const struct qp *qp, const struct ibv_send_wr *wr);
void wqe_encode_plain_send(const struct qp *qp, const struct ibv_send_wr *wr, struct wqe *wqe);
/* Under the lock. */
int wqe_encode(const struct qp *qp, const struct ibv_send_wr *wr, struct wqe *wqe);
