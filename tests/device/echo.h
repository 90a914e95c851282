/* Peer processes that several tests use, and the matching end in the parent. */
#pragma once

#include "traffic.h"

enum { ECHO_MAX = 64 * KIB, ECHO_REGION = 2 * ECHO_MAX };

/* A peer that connects, then sends every message back until it gets an empty one. It sleeps on
 * its channel in between. */
void echo_serve(struct peer *parent, void *unused);

/* A peer with a QP of the type that `type` points to, which connects and does nothing more. */
void linger(struct peer *parent, void *type);

/* One round trip, in two halves so that several can be under way. The node's region is at least
 * ECHO_REGION. Both completions carry `id`. */
void echo_begin(const struct node *node, uint64_t id, size_t length);
void echo_check(const struct node *node, uint64_t id, size_t length);
void echo(const struct node *node, uint64_t id, size_t length);
/* Ends the peer and reaps it. */
void echo_finish(const struct node *node, struct peer *peer);
