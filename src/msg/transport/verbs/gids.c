#include "msg/transport/verbs/gids.h"

#include "util/error.h"
#include "util/fd.h"

/* IPv6, UDP, BTH, the longest extension headers and the ICRC, as the kernel reckons. */
enum { ROCE_OVERHEAD = 40 + 8 + 12 + 4 + 28 + 4 };

static bool is_link_local(const union ibv_gid *gid)
{
	return gid->raw[0] == 0xfe && (gid->raw[1] & 0xc0) == 0x80;
}

const struct ibv_gid_entry *gid_list_find(const struct gid_list *list, const union ibv_gid *gid)
{
	for (uint32_t i = 0; i < list->count; i++)
		if (gid_equals(&list->entries[i].gid, gid))
			return &list->entries[i];
	return NULL;
}

const struct ibv_gid_entry *gid_list_best(const struct gid_list *list)
{
	const struct ibv_gid_entry *best = NULL;

	for (uint32_t i = 0; i < list->count; i++) {
		if (gid_is_ipv4(&list->entries[i].gid))
			return &list->entries[i];
		if (!best && !is_link_local(&list->entries[i].gid))
			best = &list->entries[i];
	}
	return best;
}

struct socket_ends gids_of_socket(int socket)
{
	struct socket_address ours = socket_address_wildcard(AF_INET6, 0), theirs = ours;

	getsockname(socket, &ours.any, &ours.length);
	getpeername(socket, &theirs.any, &theirs.length);
	return (struct socket_ends){ socket_address_gid(&ours), socket_address_gid(&theirs) };
}

static enum ibv_mtu mtu_within(uint32_t ip_mtu)
{
	enum ibv_mtu mtu = IBV_MTU_4096;

	while (mtu > 0 && mtu_bytes(mtu) + ROCE_OVERHEAD > ip_mtu)
		mtu--;
	return mtu;
}

int gid_route(const struct ibv_gid_entry *from, const union ibv_gid *to, struct ip_route *route)
{
	int fd = fd_own(socket(gid_family(to), SOCK_DGRAM | SOCK_CLOEXEC, 0));
	uint32_t ip_mtu = 0;
	const bool found =
		fd >= 0 && gid_learn_route(fd, from ? &from->gid : NULL, to,
					   from ? from->ndev_ifindex : 0, &route->source, &ip_mtu);

	fd_close(&fd);
	route->mtu = mtu_within(ip_mtu);
	return found ? 0 : negative_errno();
}

bool gid_is_ours(const union ibv_gid *gid)
{
	struct ip_route route;

	return gid_is_loopback(gid) ||
	       (gid_route(NULL, gid, &route) == 0 && gid_equals(&route.source, gid));
}
