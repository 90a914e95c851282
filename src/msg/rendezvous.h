/*
 * Large messages. The sender requests; once a receive matches, the receiver reads what it can,
 * grants the sender the rest to write, a few pieces at a time, and says when it has finished.
 * A transfer that ends early loses its registration, which shuts the peer out.
 */
#pragma once

#include "msg/op.h"

/* Puts a send's request in the outbox. */
int rendezvous_request(struct op *send);
/* The receive is bound to the connection, and its `len` is set. */
void rendezvous_accept(struct op *receive, const struct large_request *request);
/* The receive's read, or the send's write, is over. */
void rendezvous_transfer_done(struct op *op);
/* To the next bounced receive, if the sink is free. */
void rendezvous_pass_sink_on(struct conn *conn);
/* A grant, written, finished or cancel. Returns NULL, or what the peer did wrong. */
const char *rendezvous_take_reply(struct conn *conn, const struct packet *packet,
				  const uint8_t *body);
