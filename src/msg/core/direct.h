/*
 * Direct access, at the end that puts and gets: by RDMA, or through a mapping of the region. It is
 * asked for once for each region. Whenever it is refused or fails, the bytes go as pieces.
 */
#pragma once

#include "msg/core/core.h"

enum direct_way {
	DIRECT_NONE,
	DIRECT_WAIT,	/* for the owner's answer, after which the peer is scheduled */
	DIRECT_STARTED, /* as op->transfer */
	DIRECT_DONE,
};

enum direct_way direct_try(struct op *op);
/* ACCESS or REVOKED. Returns NULL, or what the peer did wrong. */
const char *direct_take_packet(struct peer *peer, const struct packet *packet, const uint8_t *body);
void direct_free(struct peer *peer);
