/*
 * Attaches UD QPs to multicast groups, for the API. datagram.c also delivers the datagrams that the
 * links bring.
 */
#pragma once

#include "device/qp/qp.h"

int multicast_attach(struct ibv_qp *ibv_qp, const union ibv_gid *gid, uint16_t lid);
int multicast_detach(struct ibv_qp *ibv_qp, const union ibv_gid *gid, uint16_t lid);
/* Call under the lock, for a context that is being closed. */
void multicast_detach_all(struct context *context);
