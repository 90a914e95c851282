/*
 * Whether a connection's link is up: the UP and STALLED events, and the time limit on coming up or
 * back. This file answers pipe_up(), pipe_stalled() and pipe_relinked().
 */
#pragma once

#include "msg/connect/conn.h"

/* Starts the clock, unless it runs. */
void outage_begin(struct conn *conn);
/* Gives the connection up if no new socket comes within `span`. 0 takes that back. */
void outage_limit(struct conn *conn, int64_t span);
/* The connection's timeout has changed. */
void outage_retune(struct conn *conn);
