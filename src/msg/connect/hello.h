/* What both ends say first, which transport they choose, and the pipe that follows from it. */
#pragma once

#include "msg/connect/conn.h"

struct choice {
	uint8_t dialler, acceptor; /* places in each end's list */
	struct reach ours;
	bool has_next;
};

/* A hello, or a welcome, for the connection's socket. */
struct record hello_make(struct conn *conn, enum record_type type);
/* For the acceptor. Returns false, with the failure described, if no two transports can talk. */
bool hello_choose(struct transports *transports, int socket, const struct hello *hello,
		  struct choice *choice);
/* For the acceptor: answers the hello, and starts the pipe. */
void hello_accept(struct conn *conn, const struct hello *hello, const struct choice *choice);
/* For the dialler: starts the pipe. */
void hello_take_welcome(struct conn *conn, const struct hello *welcome);
