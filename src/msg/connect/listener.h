/* The listening socket, and its callers. A caller costs only a socket until its hello has come. */
#pragma once

#include "msg/connect/advertise.h"
#include "msg/connect/control_socket.h"
#include "msg/connect/port_group.h"
#include "msg/connect/refusals.h"
#include "util/acceptor.h"

struct caller {
	struct control_socket socket;
	struct listener *listener;
	struct socket_address seen;
	struct list_node node;
	struct timer timeout;
};

struct listener {
	struct loop *loop; /* NULL if the endpoint does not listen */
	/* Must take, close or refuse the caller's socket. The caller is freed afterwards. */
	void (*take_hello)(struct caller *caller, const struct hello *hello);
	struct acceptor acceptor;
	int spare; /* a descriptor to give up, so that a caller can be told that none is left */
	struct list callers;
	uint32_t caller_count;
	struct socket_address bound;
	int preferred_family;
	struct advertised address;
	bool shares_port;
	struct port_member member;
	struct watch handovers;
	struct refusals refusals;
};

/* Set loop, take_hello, shares_port and member.incarnation first. Stop it even after a failure. */
int listener_start(struct listener *listener, const char *address);
void listener_stop(struct listener *listener);
/* The host's addresses may have changed. */
int listener_refresh_address(struct listener *listener);
/* Tells the caller, counts it and closes its socket. Both ends show this thread's last error. */
void listener_refuse(struct caller *caller, enum refusal_cause cause);
