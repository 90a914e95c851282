/* Serving a peer's puts, gets and atomics that come as packets. */
#pragma once

#include "msg/core/core.h"

/* `start` is a private copy of the body's first PUT_START bytes. */
void responder_take_put(struct peer *peer, const struct packet *packet, const uint8_t *start,
			const uint8_t *bytes);
/* These return NULL, or what the peer did wrong. */
const char *responder_take_get(struct peer *peer, const struct packet *packet, const uint8_t *body);
const char *responder_take_atomic(struct peer *peer, const struct packet *packet,
				  const uint8_t *body);
/* Answers gets as far as there is room, up to a bound, and schedules the peer for the rest. */
void responder_pump(struct peer *peer);
void responder_free(struct peer *peer);
