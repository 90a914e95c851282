/* The inside of the TCP transport, for the files of this folder. */
#pragma once

#include "msg/transport/replay.h"
#include "msg/transport/upcalls.h"
#include "util/number.h"

struct tcp {
	struct transport transport;
	struct chunk_pool chunks;
	struct list readable;  /* pipes to read at the next turn */
	struct list hot;       /* pipes that have received lately */
	struct list unflushed; /* pipes to write at the next turn */
	uint32_t hot_count, pipe_count, turns;
};

/* Bytes that have been read, and are not yet whole frames or not yet passed up. */
struct tcp_input {
	struct chunk *chunk; /* only while there are any */
	uint32_t start, end;
	/* A DATA frame whose body is being read straight into the program's buffer. */
	bool is_placing;
	uint32_t placed;
	struct frame frame;
};

struct tcp_output {
	uint32_t partial; /* bytes of the first unsent frame that the socket has taken */
	uint32_t ack_left;
	uint8_t ack[FRAME_HEADER]; /* it goes before any further frame */
	bool is_blocked;	   /* the socket is full, or has failed */
	int error;		   /* of a send, which a read would then take for a hang-up */
	/* During commit_from(): the place of a body, and where its bytes are meanwhile. */
	const uint8_t *unfilled, *filling;
};

struct tcp_pipe {
	struct pipe pipe;
	struct tcp *tcp;
	struct replay replay;
	struct watch socket; /* not watched while there is none to use */
	struct tcp_input in;
	struct tcp_output out;
	bool is_resuming; /* the peer's first frame will say where to go on */
	bool wants_room;
	struct list_mark readable, hot, unflushed;
	uint32_t received_seen; /* at the last housekeeping */
	struct timer housekeeping;
};

static inline struct tcp_pipe *tcp_pipe_of(struct pipe *pipe)
{
	return container_of(pipe, struct tcp_pipe, pipe);
}

static inline bool tcp_has_socket(const struct tcp_pipe *pipe)
{
	return pipe->socket.ready != NULL;
}

/* Stops using the socket. */
static inline void tcp_leave_socket(struct tcp_pipe *pipe)
{
	reactor_forget(&pipe->pipe.transport->loop->reactor, &pipe->socket);
}

static inline void tcp_note_room(struct tcp_pipe *pipe)
{
	if (unlikely(pipe->wants_room)) {
		pipe->wants_room = false;
		pipe_has_room(pipe->pipe.peer);
	}
}
