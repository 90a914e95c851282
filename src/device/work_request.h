/* Checking a send work request, and copying it into the form that the send queue keeps. */
#pragma once

#include "device/qp.h"

/* The bit of IBV_QP_EX_WITH_* for each operation that a QP of this type offers. */
uint64_t work_operations_of(enum ibv_qp_type type);
uint64_t work_operation_bit(enum ibv_wr_opcode opcode);
enum ibv_wc_opcode work_completion_opcode(uint8_t opcode);

/* A send from one SGE to the QP's one peer, which needs no further check. */
bool work_is_plain_send(const struct qp *qp, const struct ibv_send_wr *wr);
void work_encode_plain_send(const struct qp *qp, const struct ibv_send_wr *wr, struct work *work);
/* Under the lock. */
int work_encode(const struct qp *qp, const struct ibv_send_wr *wr, struct work *work);
