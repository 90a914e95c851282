/* A connection whose socket is lost goes on over another, which the dialler makes. */
#pragma once

#include "msg/connect/conn.h"

/* Once conn->has_lost_socket, and no transport is in the middle of a call. */
void resume_after_loss(struct conn *conn);
/* Whether the peer is known to have died. */
bool resume_is_hopeless(const struct conn *conn);
/* The hellos have passed on a new socket. */
void resume_on_new_socket(struct conn *conn);
void resume_take_hello(struct connector *connector, struct caller *caller,
		       const struct hello *hello);
/* A new caller's hello may show that a connection which waits for a socket waits in vain. */
void resume_forget_predecessors(struct connector *connector, const struct caller *caller,
				const struct hello *hello);
