/* UDP sockets, and GIDs as their calls want them. */
#pragma once

#include "link/ends.h"

struct socket_address {
	union {
		struct sockaddr any;
		struct sockaddr_in ipv4;
		struct sockaddr_in6 ipv6;
	};
	socklen_t length;
};

static inline int gid_family(const union ibv_gid *gid)
{
	return gid_is_ipv4(gid) ? AF_INET : AF_INET6;
}

struct socket_address socket_address_of_gid(const union ibv_gid *gid, uint16_t port,
					    uint32_t interface);
struct socket_address socket_address_wildcard(int family, uint16_t port);
union ibv_gid socket_address_gid(const struct socket_address *address);
uint16_t socket_address_port(const struct socket_address *address);

/* A blocking UDP socket, or a negative errno. */
int udp_open(int family);
/* Returns whether the kernel took it. */
bool option_set(int socket, int level, int name, int value);
