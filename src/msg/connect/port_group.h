/*
 * The endpoints of this process that share one listening port (ADV_EP_SHARE_PORT). Any of them may
 * accept a caller and read its hello. It then hands the caller to the member that should have it.
 */
#pragma once

#include "msg/connect/address.h"
#include "msg/wire/record.h"
#include "util/list.h"

/* All of it is under the mutex of port_group.c. */
struct port_member {
	uint64_t incarnation;
	int listening; /* its descriptor of the shared socket */
	int bell;      /* an eventfd, signalled when a caller has been handed over */
	struct socket_address bound;
	uint64_t group;	       /* the incarnation of its first member */
	uint64_t latest_turn;  /* at which it got a new caller; UINT64_MAX if it takes no more */
	struct list handovers; /* callers that wait for it */
	struct list_mark listed;
};

/*
 * Joins the group that listens at one of the addresses, or else starts one with open_socket().
 * Returns the member's descriptor, or -1 with errno set.
 */
int port_group_join(struct port_member *member, const struct addrinfo *addresses,
		    int (*open_socket)(const struct addrinfo *addresses));
/* From now on the member gets only the callers that name it. */
void port_group_retire(struct port_member *member);
/* Closes the callers that wait for it. Does nothing if it has not joined. */
void port_group_leave(struct port_member *member);

/* False if the caller is this member's to deal with. Else the other member owns the socket. */
bool port_group_hand_over(struct port_member *member, int socket, const struct hello *hello);
/* The socket of a caller that was handed to it, or -1. */
int port_group_take(struct port_member *member, struct hello *hello);
