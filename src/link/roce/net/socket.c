#include "link/roce/net/socket.h"

#include "util/error.h"
#include "util/fd.h"

struct socket_address socket_address_wildcard(int family, uint16_t port)
{
	if (family == AF_INET)
		return (struct socket_address){ .ipv4 = { .sin_family = AF_INET,
							  .sin_port = htons(port) },
						.length = sizeof(struct sockaddr_in) };
	return (struct socket_address){ .ipv6 = { .sin6_family = AF_INET6,
						  .sin6_port = htons(port) },
					.length = sizeof(struct sockaddr_in6) };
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

uint16_t socket_address_port(const struct socket_address *address)
{
	return ntohs(address->any.sa_family == AF_INET ? address->ipv4.sin_port
						       : address->ipv6.sin6_port);
}

int udp_open(int family)
{
	int fd = fd_own(socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0));

	return fd >= 0 ? fd : fail(errno, "cannot open a UDP socket: %m");
}

bool option_set(int socket, int level, int name, int value)
{
	return setsockopt(socket, level, name, &value, sizeof(value)) == 0;
}
