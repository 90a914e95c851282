#include "util/gid.h"

#include <arpa/inet.h>
#include <string.h>

union ibv_gid gid_from_ipv4(struct in_addr address)
{
	union ibv_gid gid = { .raw = { [10] = 0xff, [11] = 0xff } };

	memcpy(gid.raw + IPV4_IN_GID, &address, sizeof(address));
	return gid;
}

bool gid_is_multicast(const union ibv_gid *gid)
{
	return gid->raw[0] == 0xff || (gid_is_ipv4(gid) && gid->raw[IPV4_IN_GID] >> 4 == 0xe);
}

bool gid_is_loopback(const union ibv_gid *gid)
{
	if (gid_is_ipv4(gid))
		return gid->raw[IPV4_IN_GID] == IN_LOOPBACKNET;
	return memcmp(gid, &in6addr_loopback, sizeof(*gid)) == 0;
}

struct gid_text gid_text(const union ibv_gid *gid)
{
	struct gid_text out;

	if (gid_is_ipv4(gid))
		inet_ntop(AF_INET, gid->raw + IPV4_IN_GID, out.text, sizeof(out.text));
	else
		inet_ntop(AF_INET6, gid->raw, out.text, sizeof(out.text));
	return out;
}

struct socket_address socket_address_of_gid(const union ibv_gid *gid, uint16_t port,
					    uint32_t interface)
{
	struct socket_address address = socket_address_wildcard(gid_family(gid), port);

	if (gid_is_ipv4(gid)) {
		memcpy(&address.ipv4.sin_addr, gid->raw + IPV4_IN_GID, sizeof(struct in_addr));
	} else {
		memcpy(&address.ipv6.sin6_addr, gid, sizeof(*gid));
		address.ipv6.sin6_scope_id = interface; /* ignored unless the address needs one */
	}
	return address;
}

union ibv_gid socket_address_gid(const struct socket_address *address)
{
	union ibv_gid gid;

	if (address->any.sa_family == AF_INET)
		return gid_from_ipv4(address->ipv4.sin_addr);
	memcpy(&gid, &address->ipv6.sin6_addr, sizeof(gid));
	return gid;
}

bool gid_learn_route(int socket, const union ibv_gid *source, const union ibv_gid *destination,
		     uint32_t interface, union ibv_gid *chosen_source, uint32_t *ip_mtu)
{
	const struct socket_address to =
		socket_address_of_gid(destination, ROCE_UDP_PORT, interface);
	struct socket_address from = source ? socket_address_of_gid(source, 0, interface)
					    : socket_address_wildcard(to.any.sa_family, 0);
	const bool is_ipv4 = gid_is_ipv4(destination);

	if (bind(socket, &from.any, from.length) || connect(socket, &to.any, to.length) ||
	    getsockname(socket, &from.any, &from.length) ||
	    getsockopt(socket, is_ipv4 ? SOL_IP : SOL_IPV6, is_ipv4 ? IP_MTU : IPV6_MTU, ip_mtu,
		       &(socklen_t){ sizeof(*ip_mtu) }))
		return false;
	*chosen_source = socket_address_gid(&from);
	return true;
}
