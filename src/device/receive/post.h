/* ibv_post_recv(): posts to a QP's own receive queue. */
#pragma once

#include "device/qp/qp.h"

int qp_post_receive(struct ibv_qp *ibv_qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);
int qp_post_receive_watched(struct ibv_qp *ibv_qp, struct ibv_recv_wr *wr,
			    struct ibv_recv_wr **bad_wr);
