/* A TCP socket that carries records: a caller's until its hello, and then a connection's. */
#pragma once

#include "msg/base/loop.h"
#include "msg/connect/address.h"
#include "msg/wire/record.h"

struct control_socket {
	struct watch watch; /* its descriptor is -1 while there is none */
	uint8_t *partial;   /* the start of a record, while the rest has not come */
	uint32_t filled;
	int error; /* of a send, which a read would then take for a hang-up */
};

enum control_result {
	CONTROL_NOTHING,
	CONTROL_RECORD,
	CONTROL_LOST,	       /* `error` says how; 0 for a hang-up */
	CONTROL_OTHER_VERSION, /* `error` is that version */
	CONTROL_MALFORMED,
};

static inline bool control_socket_is_open(const struct control_socket *socket)
{
	return socket->watch.fd >= 0;
}

/* Takes the descriptor. */
void control_socket_adopt(struct control_socket *socket, int fd, const struct tune *tune);
/* With `carries_frames`, a peer that keeps its window shut must not count as dead. */
void control_socket_keep_alive(const struct control_socket *socket, const struct tune *tune,
			       bool carries_frames);
/* Reads no further than the end of one record, since frames may follow it. */
enum control_result control_socket_read(struct control_socket *socket, struct record *record);
/* A failure shows at the next read. */
void control_socket_send(struct control_socket *socket, const struct record *record);

/* These do nothing to one that is not open. */

/* Gives up the descriptor without closing it. */
int control_socket_detach(struct control_socket *socket, struct loop *loop);
void control_socket_close(struct control_socket *socket, struct loop *loop);
/* Closes it with a reset, which the peer does not take for our death. */
void control_socket_abandon(struct control_socket *socket, struct loop *loop);
void control_socket_say_goodbye(struct control_socket *socket, struct loop *loop,
				const struct goodbye *goodbye);
