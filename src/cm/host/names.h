/*
 * The CM's abstract Unix socket names, under the fabric's. The kernel arbitrates between
 * processes, and a dead one leaves nothing behind.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

enum reach { REACH_ONE_ADDRESS, REACH_ALL_IPV4, REACH_ALL_IPV6, REACH_ALL, REACH_COUNT };

/* A service ID at some of this host's addresses. */
struct service {
	uint64_t id;
	enum reach reach;
	union ibv_gid gid; /* for REACH_ONE_ADDRESS */
};

bool service_reaches(const struct service *service, const union ibv_gid *gid);

struct name {
	union {
		struct sockaddr any;
		struct sockaddr_un local;
	};
	socklen_t length;
};

enum door_kind {
	DOOR_FOR_CALLS,	   /* a listener's, for this host's processes */
	DOOR_FOR_REQUESTS, /* a listener's, for requests that another process has read from the wire
			    */
	DOOR_FOR_ANSWERS, /* a process's, for all else from the wire; the ID is its share of numbers
			   */
};

struct name name_of_door(enum door_kind kind, const struct service *service);
/* Held while an id is bound. Seat 0 is the exclusive one. */
struct name name_of_claim(const struct service *service, unsigned seat);
struct name name_of_port_block(uint16_t first);

/* These return a non-blocking socket that fd_own() has seen, or a negative errno. */
int name_socket(int type);
int name_bind(const struct name *name, int type);
