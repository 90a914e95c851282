/* Puts, gets and atomics, at the end that posts them. */
#pragma once

#include "msg/core/core.h"

/* The peer is open, the buffers have been measured, and the key allows the work. */
struct rma_post {
	struct post post;
	enum op_kind kind;
	struct remote_key key;
};

adv_op rma_post(const struct rma_post *work, uint64_t offset, const struct iovec *iov,
		size_t count);
adv_op rma_post_batch(const struct rma_post *work, const struct adv_range *ranges, size_t count);
/* With no `operand`, and unless it only reads, the operands are atomic->words. */
adv_op rma_post_atomic(const struct rma_post *work, const struct atomic_work *atomic);

/* Starts what can start, in order. */
void rma_advance(struct peer *peer);
void rma_succeed(struct op *op);
void rma_transfer_ended(struct op *op, bool succeeded);
/* Returns NULL, or what the peer did wrong. */
const char *rma_take_done(struct peer *peer, const struct packet *packet, const uint8_t *body);
