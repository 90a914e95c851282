/*
 * The send queue of the UD QP or of a channel. It owns each packet from sender_add() until the send
 * completes or is refused.
 */
#pragma once

#include "ipoib/packet.h"

enum { SEND_BATCH = 4 };

struct sender {
	struct ibv_qp *qp;
	struct channel *channel; /* NULL for the UD QP */
	struct list packets;
	uint32_t slots, used;
	uint64_t bytes; /* of the buffers that it holds */
	uint64_t completed, refused;
	struct ibv_send_wr batch[SEND_BATCH];
	struct ibv_sge sges[SEND_BATCH];
	uint32_t batched;
};

/* Needs a free slot. Returns the request, which a later call posts. */
struct ibv_send_wr *sender_add(struct sender *sender, struct packet *packet);
void sender_flush(struct sender *sender);
void sender_complete(struct packet *packet);
/* Call after destroying the sender's QP. */
void sender_abandon(struct sender *sender);
