/* Reading a pipe's socket, and cutting the stream into frames and records. */
#pragma once

#include "msg/transport/tcp/pipe.h"

enum input_result {
	INPUT_NONE, /* nothing had come */
	INPUT_ALL,  /* something had, and the socket seems empty now */
	INPUT_MORE, /* there may be more, in the socket or in our buffer */
};

/* Reads a bounded amount, and stops early once *enough. */
enum input_result input_read(struct tcp_pipe *pipe, const bool *enough);
/* Forgets what is buffered. The peer sends it again. */
void input_reset(struct tcp_pipe *pipe);
