/* What providers say to each other: questions, their answers, and word of remote CQ data. */
#pragma once

#include "fabric/transfer/operation.h"
#include "fabric/transfer/tags.h"

/* Posts the standing receive, whose messages go to control_take(). */
int control_serve(struct endpoint *ep);
void control_take(struct endpoint *ep, const struct adv_event *event);

/* `done` gets the answer in the operation's bounce buffer, and frees the operation. */
int control_ask(struct endpoint *ep, adv_peer peer, enum control_kind kind, uint64_t argument,
		done_function *done, struct operation **out);
/* For `done`: fails unless the peer has answered with `length` bytes. */
int control_answer(struct endpoint *ep, const struct operation *op, const struct adv_event *event,
		   size_t length);

/* A done_function for a write or an atomic. It passes any remote CQ data on to the target. */
void control_written(struct endpoint *ep, struct operation *op, const struct adv_event *event);
