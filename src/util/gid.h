/*
 * GIDs as RoCEv2 has them: IP addresses, with IPv4 mapped into IPv6. The device, the links and
 * messaging convert them to and from socket addresses here.
 */
#pragma once

#include "util/socket_address.h"

#include "util/infiniband.h"

#include <netinet/in.h>
#include <stdbool.h>

enum { IPV4_IN_GID = 12 };

struct gid_text {
	char text[INET6_ADDRSTRLEN];
};

static inline bool gid_equals(const union ibv_gid *a, const union ibv_gid *b)
{
	return a->global.subnet_prefix == b->global.subnet_prefix &&
	       a->global.interface_id == b->global.interface_id;
}

static inline bool gid_is_ipv4(const union ibv_gid *gid)
{
	return gid->global.subnet_prefix == 0 && be64toh(gid->global.interface_id) >> 32 == 0xffff;
}

union ibv_gid gid_from_ipv4(struct in_addr address);
bool gid_is_multicast(const union ibv_gid *gid);
bool gid_is_loopback(const union ibv_gid *gid);
/* As an IP address. */
struct gid_text gid_text(const union ibv_gid *gid);

static inline int gid_family(const union ibv_gid *gid)
{
	return gid_is_ipv4(gid) ? AF_INET : AF_INET6;
}

struct socket_address socket_address_of_gid(const union ibv_gid *gid, uint16_t port,
					    uint32_t interface);
union ibv_gid socket_address_gid(const struct socket_address *address);

/*
 * Asks the kernel through a new UDP socket, which sends nothing. `source` may be NULL, to let it
 * choose. Returns false, with errno set, if there is no route.
 */
bool gid_learn_route(int socket, const union ibv_gid *source, const union ibv_gid *destination,
		     uint32_t interface, union ibv_gid *chosen_source, uint32_t *ip_mtu);
