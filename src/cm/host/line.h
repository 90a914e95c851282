/*
 * CM messages between processes of one user on this host. A listener has a door; a process that
 * calls it gets a line, which all its connections through that door share, and which it hangs up
 * after the last. A line that ends says that the peer has gone. Lines through the other kinds of
 * door only relay what was read from the wire.
 */
#pragma once

#include "cm/core/exchange.h"
#include "cm/host/names.h"
#include "link/roce/management.h"
#include "util/reactor.h"

/* It has no padding, so two can be compared as bytes. */
struct host_addresses {
	union ibv_gid local, remote;
	uint64_t interface; /* of a link-local `remote`, else 0 */
};

/* A message from another host. */
struct arrival {
	struct mad_datagram datagram;
	struct host_addresses addresses;
};

struct door {
	struct watch socket;
	enum door_kind kind;
	void (*relayed)(const struct arrival *arrival); /* NULL for DOOR_FOR_CALLS */
	bool open;
	struct timer rest; /* while descriptors are short */
};

/* The manager's thread must be running, for this and line_dial(). */
int door_open(struct door *door, enum door_kind kind, const struct service *service,
	      void (*relayed)(const struct arrival *arrival));
/* Connections made through it go on. Does nothing to a door that is not open. */
void door_close(struct door *door);

/* -ECONNREFUSED if no process of this user listens there. */
int line_dial(uint64_t service_id, const union ibv_gid *gid, struct cm_peer **peer);
/* Likewise, and never waits: a process that is stopped only loses what is relayed to it. */
int line_relay(enum door_kind kind, uint64_t service_id, const struct arrival *arrival);
/* The door through which the peer called, while that is open. */
struct door *line_door(struct cm_peer *peer);
void lines_close_all(void);

/* The exchange's hooks. */
void line_send(struct cm_peer *peer, const uint8_t mad[CM_MAD_SIZE]);
void line_idle(struct cm_peer *peer);
