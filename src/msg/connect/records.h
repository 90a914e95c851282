/*
 * Reading a connection's socket, and passing each record on. This file answers pipe_send_record(),
 * pipe_took_record() and pipe_lost_socket().
 */
#pragma once

#include "msg/connect/conn.h"

/* Starts to watch the socket. Returns 0, or a negative errno after closing it. */
int records_await(struct conn *conn);
