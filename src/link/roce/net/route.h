/* What the kernel knows of the way to another host. Asking sends nothing. */
#pragma once

#include "link/ends.h"

enum { UDP_OVER_IPV4 = 20 + 8, UDP_OVER_IPV6 = 40 + 8 };

struct route {
	union ibv_gid source;
	enum ibv_mtu mtu; /* the largest whose packets fit */
	uint32_t ip_mtu;
};

/* `source` may be NULL, to let the kernel choose. Link-local addresses need `interface`. */
int route_find(const union ibv_gid *source, const union ibv_gid *destination, uint32_t interface,
	       struct route *route);
/* The largest MTU whose packets fit on that interface. */
enum ibv_mtu route_interface_mtu(uint32_t interface);
