/*
 * A buffer that cannot be registered, as when locked memory has run out, passes in chunks through
 * registered memory of ours. A connection has one stage for its own reads and writes, and another
 * that it grants to the peer. Neither waits for the other, so two such ends cannot block each
 * other.
 */
#pragma once

#include "msg/op.h"

enum { STAGE_SIZE = 256 * 1024 };

/* While it has an operation, it holds or awaits these bytes of that one's buffer. */
struct stage {
	struct ibv_mr *mr; /* only while there is work for it */
	struct op *op;
	uint64_t offset, length;
};

/* Registers the first `length` bytes of the operation's buffer, or else marks it as bounced. */
int bounce_or_register(struct op *op, uint64_t length, unsigned access);

/* Gives a free stage to up to `wanted` bytes. Fails if there is no memory for it. */
int stage_begin(struct stage *stage, struct op *op, uint64_t offset, uint64_t wanted,
		unsigned access);
void stage_fill(const struct stage *stage);
void stage_empty(const struct stage *stage);
/* Gives back its memory, and with it the key. */
void stage_close(struct stage *stage, struct nic *nic);
