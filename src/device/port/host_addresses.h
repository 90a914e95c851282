/* The IP addresses of this network namespace, and the kernel's news of changes to them. */
#pragma once

#include "util/gid.h"

#include <stddef.h>

struct host_address {
	union ibv_gid gid;
	uint32_t interface;
	bool has_subnet; /* unlike the service addresses that container hosts have in thousands */
};

/* Those that reach furthest come first. Returns how many, or -1. The caller frees the array. */
ssize_t host_addresses_read(struct host_address **addresses);
/* A netlink socket that becomes readable when they may have changed, or -1 with errno set. */
int host_addresses_watch(void);
/* Empties that socket, and returns whether it had news. */
bool host_addresses_changed(int socket);
