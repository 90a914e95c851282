/*
 * The names of the CM's abstract Unix sockets, for ports.c and local_conn.c. The kernel arbitrates
 * between processes, and a dead one leaves nothing behind.
 */
#pragma once

#include "util/local.h"
#include <infiniband/verbs.h>
#include <stdbool.h>

enum reach { REACH_ONE_ADDRESS, REACH_ALL_IPV4, REACH_ALL_IPV6, REACH_ALL, REACH_COUNT };

/* A service ID at some of this host's addresses. */
struct service {
	uint64_t id;
	enum reach reach;
	union ibv_gid gid; /* for REACH_ONE_ADDRESS */
};

bool service_reaches(const struct service *service, const union ibv_gid *gid);

enum local_listener_kind {
	LOCAL_LISTENER_FOR_CALLS,    /* a listener's, for this host's processes */
	LOCAL_LISTENER_FOR_REQUESTS, /* a listener's, for requests that another process has read
				      * from the wire
				      */
	LOCAL_LISTENER_FOR_ANSWERS,  /* a process's, for all else from the wire; the ID is its share
				      * of numbers
				      */
};

struct name name_of_local_listener(enum local_listener_kind kind, const struct service *service);
/* The name that a bound id holds. Seat 0 is the exclusive one. */
struct name name_of_claim(const struct service *service, unsigned seat);
struct name name_of_port_block(uint16_t first);
