/*
 * Asks the kernel for the route to another host, for link.c and the connection manager. Asking
 * sends nothing.
 */
#pragma once

#include "link/interface/ip_info.h"

enum { UDP_OVER_IPV4 = 20 + 8, UDP_OVER_IPV6 = 40 + 8 };

struct ip_route {
	union ibv_gid source;
	enum ibv_mtu mtu; /* the largest whose packets fit */
	uint32_t ip_mtu;
};

/* `source` may be NULL, to let the kernel choose. Link-local addresses need `interface`. */
int ip_route_find(const union ibv_gid *source, const union ibv_gid *destination, uint32_t interface,
		  struct ip_route *route);
/* The largest MTU whose packets fit on that interface. */
enum ibv_mtu ip_route_interface_mtu(uint32_t interface);
