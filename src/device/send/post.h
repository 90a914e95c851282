/*
 * Posts to a send queue, for ibv_post_send(), ibv_wr_complete() and ibv_bind_mw(). It checks what
 * may be posted, and has a short cut to the link for tiny sends.
 */
#pragma once

#include "device/qp/qp.h"

int qp_post_send(struct ibv_qp *ibv_qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
/* Posts without the short cut, which the instruments would not see. */
int qp_post_send_in_turn(struct ibv_qp *ibv_qp, struct ibv_send_wr *wr,
			 struct ibv_send_wr **bad_wr);
/* Posts `count` results of wqe_encode(), all or none. */
int requester_post_encoded(struct qp *qp, const uint8_t *wqes, uint32_t count);
