#include "msg/verbs/gids.h"

#include "util/error.h"
#include "util/fd.h"

#include <arpa/inet.h>
#include <string.h>

enum {
	ROCE_PORT = 4791,
	/* IPv6, UDP, BTH, the longest extension headers and the ICRC, as the kernel reckons. */
	ROCE_OVERHEAD = 40 + 8 + 12 + 4 + 28 + 4,
	IPV4_AT = 12,
};

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static struct in6_addr ipv6_of(const union ibv_gid *gid)
{
	struct in6_addr address;

	memcpy(&address, gid->raw, sizeof(address));
	return address;
}

static bool is_ipv4(const union ibv_gid *gid)
{
	const struct in6_addr address = ipv6_of(gid);

	return IN6_IS_ADDR_V4MAPPED(&address);
}

static union ibv_gid gid_of(const union socket_address *address)
{
	union ibv_gid gid = { 0 };

	if (address->any.sa_family == AF_INET6) {
		memcpy(gid.raw, &address->v6.sin6_addr, sizeof(gid.raw));
	} else if (address->any.sa_family == AF_INET) {
		gid.raw[IPV4_AT - 2] = gid.raw[IPV4_AT - 1] = 0xff;
		memcpy(gid.raw + IPV4_AT, &address->v4.sin_addr, sizeof(address->v4.sin_addr));
	}
	return gid;
}

static union socket_address address_of(const union ibv_gid *gid, uint16_t port, uint32_t interface)
{
	union socket_address address = { .v6 = { AF_INET6, htons(port), .sin6_addr = ipv6_of(gid),
						 .sin6_scope_id = interface } };

	if (is_ipv4(gid)) {
		address.v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
		memcpy(&address.v4.sin_addr, gid->raw + IPV4_AT, sizeof(address.v4.sin_addr));
	}
	return address;
}

const struct ibv_gid_entry *gid_list_find(const struct gid_list *list, const union ibv_gid *gid)
{
	for (uint32_t i = 0; i < list->count; i++)
		if (memcmp(list->entries[i].gid.raw, gid->raw, sizeof(gid->raw)) == 0)
			return &list->entries[i];
	return NULL;
}

const struct ibv_gid_entry *gid_list_best(const struct gid_list *list)
{
	const struct ibv_gid_entry *best = NULL;

	for (uint32_t i = 0; i < list->count; i++) {
		const struct in6_addr address = ipv6_of(&list->entries[i].gid);

		if (IN6_IS_ADDR_V4MAPPED(&address))
			return &list->entries[i];
		if (!best && !IN6_IS_ADDR_LINKLOCAL(&address))
			best = &list->entries[i];
	}
	return best;
}

struct socket_ends gids_of_socket(int socket)
{
	union socket_address ours = { .v6 = { 0 } }, theirs = { .v6 = { 0 } };

	getsockname(socket, &ours.any, &(socklen_t){ sizeof(ours) });
	getpeername(socket, &theirs.any, &(socklen_t){ sizeof(theirs) });
	return (struct socket_ends){ gid_of(&ours), gid_of(&theirs) };
}

static enum ibv_mtu mtu_within(int ip_mtu)
{
	int code = IBV_MTU_4096;

	while (code > 0 && (128 << code) + ROCE_OVERHEAD > ip_mtu)
		code--;
	return (enum ibv_mtu)code;
}

int gid_route(const struct ibv_gid_entry *from, const union ibv_gid *to, struct ip_route *route)
{
	const uint32_t interface = from ? from->ndev_ifindex : 0;
	const union socket_address source = address_of(from ? &from->gid : to, 0, interface);
	const union socket_address destination = address_of(to, ROCE_PORT, interface);
	const bool v4 = is_ipv4(to);
	int fd = fd_own(socket(destination.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
	int mtu = 0, ret = 0;

	if (fd < 0 || (from && bind(fd, &source.any, sizeof(source))) ||
	    connect(fd, &destination.any, sizeof(destination)) ||
	    getsockopt(fd, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_MTU : IPV6_MTU, &mtu,
		       &(socklen_t){ sizeof(mtu) }))
		ret = negative_errno();
	else
		*route = (struct ip_route){ gids_of_socket(fd).ours, mtu_within(mtu) };
	fd_close(&fd);
	return ret;
}

bool gid_is_ours(const union ibv_gid *gid)
{
	struct ip_route route;

	if (is_ipv4(gid) && gid->raw[IPV4_AT] == IN_LOOPBACKNET)
		return true;
	return gid_route(NULL, gid, &route) == 0 &&
	       memcmp(route.source.raw, gid->raw, sizeof(gid->raw)) == 0;
}

const char *gid_format(const union ibv_gid *gid, char text[GID_TEXT_MAX])
{
	return is_ipv4(gid) ? inet_ntop(AF_INET, gid->raw + IPV4_AT, text, GID_TEXT_MAX)
			    : inet_ntop(AF_INET6, gid->raw, text, GID_TEXT_MAX);
}
