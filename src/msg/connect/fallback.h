/*
 * Taking the next transport when a first pipe does not come up. The dialler says hello again on
 * the same socket, without the transport that failed. An acceptor asks for that with UNFIT. Nothing
 * is lost, since the core uses no pipe before it is up. This file answers pipe_failed().
 */
#pragma once

#include "msg/connect/conn.h"

/* Once conn->pipe_is_unfit, and no transport is in the middle of a call. */
void fallback_begin(struct conn *conn);
void fallback_take_unfit(struct conn *conn, const struct goodbye *unfit);
void fallback_take_hello(struct conn *conn, const struct hello *hello);
