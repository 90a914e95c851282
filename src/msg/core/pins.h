/* Registering an operation's buffer for RDMA, and handing it to the transport. */
#pragma once

#include "msg/core/op.h"

/* NULL if the peer's transport has no RDMA, or is not to use it. */
const struct rdma_ops *pins_rdma_of(const struct peer *peer);
/*
 * Pins the pieces that hold the first `length` bytes, or borrows the pin of the memory in its
 * options. False if that cannot be; the bytes then go through the pipe.
 */
bool pins_acquire(struct op *op, uint64_t length, unsigned flags);
/* With `revoke`, no cache keeps a key that the peer has. */
void pins_release(struct op *op, bool revoke);
/* Starts op->transfer, of bytes [offset, offset + length) and op->extents. */
void pins_start_transfer(struct op *op, struct transfer transfer);
