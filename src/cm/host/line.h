/*
 * CM messages between processes of one user on this host. A listener has a door; a process that
 * calls it gets a line, which all its connections through that door share, and which it hangs up
 * after the last. A line that ends says that the peer has gone.
 */
#pragma once

#include "cm/core/exchange.h"
#include "cm/host/names.h"
#include "util/reactor.h"

struct door {
	struct watch socket;
	struct timer rest; /* while descriptors are short */
};

/* The manager's thread must be running, for this and line_dial(). */
int door_open(struct door *door, const struct service *service);
/* Connections made through it go on. */
void door_close(struct door *door);

/* -ECONNREFUSED if no process of this user listens there. */
int line_dial(uint64_t service_id, const union ibv_gid *gid, struct cm_peer **peer);
/* The door through which the peer called, while that is open. */
struct door *line_door(struct cm_peer *peer);
void lines_close_all(void);

/* The exchange's hooks. */
void line_send(struct cm_peer *peer, const uint8_t mad[CM_MAD_SIZE]);
void line_idle(struct cm_peer *peer);
