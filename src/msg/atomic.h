/*
 * Atomics of two devices on one word are not atomic against each other. So an endpoint with
 * several, or with one that has none, carries them all out itself, when a packet asks.
 */
#pragma once

#include "msg/op.h"

/* Sends an operation that has left the bulk queue. */
void atomic_ask(struct op *op);
/* These return NULL, or what the peer did wrong. */
const char *atomic_take_request(struct conn *conn, uint64_t id, const uint8_t *body);
const char *atomic_take_answer(struct conn *conn, const struct packet *packet, const uint8_t *body);
