/* Reads this network namespace's IP addresses from the kernel, and hears of changes, for gids.c. */
#pragma once

#include "util/gid.h"

#include <stddef.h>

struct host_address {
	union ibv_gid gid;
	uint32_t interface;
	bool has_subnet; /* unlike the service addresses that container hosts have in thousands */
};

/*
 * Lists the addresses, those that reach furthest first. Returns how many, or -1. The caller frees
 * the array.
 */
ssize_t host_addresses_read(struct host_address **addresses);
/* A netlink socket that is readable when addresses may have changed, or -1 with errno set. */
int host_addresses_watch(void);
/* Empties that socket, and returns whether it had news. */
bool host_addresses_changed(int socket);
