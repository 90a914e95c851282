/*
 * The other hosts with which this process has connections, each known by a pair of addresses.
 * wire.c looks them up.
 */
#pragma once

#include "cm/host/local_conn.h"

struct host {
	struct cm_peer peer;
	struct host_addresses addresses;
	struct list_node in_hosts;
	struct timer expiry;
};

struct hosts {
	void *tree;
	struct list all;
};

static inline struct host *host_of(struct cm_peer *peer)
{
	return container_of(peer, struct host, peer);
}

/* NULL if memory is short. A host lasts until the manager's thread finds it with no connection. */
struct host *host_get(const struct host_addresses *addresses);
/* The exchange's hook. */
void host_idle(struct cm_peer *peer);
/* Call after the hosts' connections have been freed. */
void hosts_clear(void);
