/* What may be posted to a send queue, and the quickest way from there to the link. */
#pragma once

#include "device/qp/qp.h"

int qp_post_send(struct ibv_qp *ibv_qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
/* The same without the short cut, which passes the instruments by. */
int qp_post_send_in_turn(struct ibv_qp *ibv_qp, struct ibv_send_wr *wr,
			 struct ibv_send_wr **bad_wr);
/* Posts `count` results of wqe_encode(), all or none. */
int requester_post_encoded(struct qp *qp, const uint8_t *wqes, uint32_t count);
