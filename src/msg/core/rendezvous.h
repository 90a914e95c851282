/*
 * Large messages. The sender requests, and keeps its buffer. Once a receive matches, the receiver
 * reads what it can by RDMA, accepts the rest, and says when it has finished. The sender writes
 * the accepted part by RDMA, or else sends it as pieces.
 */
#pragma once

#include "msg/core/core.h"

/* Sends a send's request. Fails only for lack of memory. */
int rendezvous_request(struct op *send);
/* The receive is bound to the peer, and its `len` is set. */
void rendezvous_accept(struct op *receive, const struct arrival *arrival);
/* The accepted part of the receive has come. */
void rendezvous_part_has_come(struct op *receive);
/* The receive's read, or the send's write, is over. */
void rendezvous_transfer_ended(struct op *op, bool succeeded);
/* A started send or receive is being stopped. */
void rendezvous_stop(struct op *op, bool tell_peer);
/* ACCEPT, WRITTEN, FINISHED or CANCEL. Returns NULL, or what the peer did wrong. */
const char *rendezvous_take_packet(struct peer *peer, const struct packet *packet,
				   const uint8_t *body);
