/*
 * Large messages, puts and gets over a bare pipe. Their bytes go as pieces, as the pipe has room,
 * and operations take turns. Stopping one takes effect between two pieces, and touches no other.
 */
#pragma once

#include "msg/core/core.h"

/* Bytes [offset, offset + length) of a send's buffer; or all of a put's or a get's. */
void pieces_start(struct op *op, uint64_t offset, uint64_t length);
/* Afterwards neither the core nor the pipe reads the operation's buffer. */
/* Sends a put or a get that one packet holds, if nothing is in its way. Then flush. */
bool pieces_send_as_one(struct op *op);
void pieces_stop(struct op *op);
/* Sends what there is room for, up to a bound, and schedules the peer for the rest. */
void pieces_pump(struct peer *peer);
/* Returns NULL, or what the peer did wrong. */
const char *pieces_take_data(struct peer *peer, const struct packet *packet, const uint8_t *body);

/* The size of the next piece, when so many bytes are left. */
uint32_t piece_size(const struct pipe *pipe, uint64_t left);

enum { PUMPED_PER_TURN = 512 * KIB };
