/*
 * Carries CM messages between processes of one user on this host, for the exchange. A listening id
 * has a local listener, which is a Unix socket. A process that calls it gets a local connection,
 * which all its CM connections through that listener share, and which it closes after the last.
 * When a local connection ends, the peer has gone. The other kinds of local listener only take
 * messages that another process has read from the wire.
 */
#pragma once

#include "cm/core/exchange.h"
#include "cm/host/names.h"
#include "link/roce/management.h"
#include "util/acceptor.h"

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

struct local_listener {
	struct acceptor acceptor;
	enum local_listener_kind kind;
	void (*relayed)(const struct arrival *arrival); /* NULL for LOCAL_LISTENER_FOR_CALLS */
	bool open;
};

/* The manager's thread must be running, for this and local_conn_dial(). */
int local_listener_open(struct local_listener *local_listener, enum local_listener_kind kind,
			const struct service *service,
			void (*relayed)(const struct arrival *arrival));
/* Connections made through it go on. Does nothing to a local listener that is not open. */
void local_listener_close(struct local_listener *local_listener);

/* -ECONNREFUSED if no process of this user listens there. */
int local_conn_dial(uint64_t service_id, const union ibv_gid *gid, struct cm_peer **peer);
/* Likewise, and never waits: a process that is stopped only loses what is relayed to it. */
int local_conn_relay(enum local_listener_kind kind, uint64_t service_id,
		     const struct arrival *arrival);
/* The local listener through which the peer called, while that is open. */
struct local_listener *local_conn_local_listener(struct cm_peer *peer);
void local_conns_close_all(void);

/* The exchange's hooks. */
void local_conn_send(struct cm_peer *peer, const uint8_t mad[CM_MAD_SIZE]);
void local_conn_idle(struct cm_peer *peer);
