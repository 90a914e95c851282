/* Writing a pipe's frames to its socket. */
#pragma once

#include "msg/transport/tcp/pipe.h"

/* Writes what the socket takes. */
void output_write(struct tcp_pipe *pipe);
/* The same, after a frame that only acknowledges. */
void output_acknowledge(struct tcp_pipe *pipe);
/* The socket may have room again. */
void output_unblock(struct tcp_pipe *pipe);
