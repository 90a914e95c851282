#include "device/gids.h"

#include "device/caps.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

enum rank { RANK_IPV4, RANK_IPV6, RANK_LINK_LOCAL, RANK_LOOPBACK_IPV4, RANK_LOOPBACK_IPV6, RANKS };

/* Returns RANKS for anything that makes no GID. */
static enum rank classify(const struct ifaddrs *interface, union ibv_gid *gid)
{
	const void *address = interface->ifa_addr;
	bool loopback = interface->ifa_flags & IFF_LOOPBACK;

	if (!address || !(interface->ifa_flags & IFF_UP))
		return RANKS;
	if (interface->ifa_addr->sa_family == AF_INET) {
		*gid = gid_from_ipv4(((const struct sockaddr_in *)address)->sin_addr);
		return loopback ? RANK_LOOPBACK_IPV4 : RANK_IPV4;
	}
	if (interface->ifa_addr->sa_family != AF_INET6)
		return RANKS;

	const struct in6_addr *ipv6 = &((const struct sockaddr_in6 *)address)->sin6_addr;

	memcpy(gid->raw, ipv6, sizeof(gid->raw));
	if (loopback)
		return RANK_LOOPBACK_IPV6;
	return IN6_IS_ADDR_LINKLOCAL(ipv6) ? RANK_LINK_LOCAL : RANK_IPV6;
}

static void add(struct gid_table *table, union ibv_gid gid, const char *interface)
{
	if (table->count == GID_TABLE_SIZE)
		return;
	table->entries[table->count] =
		(struct ibv_gid_entry){ .gid = gid,
					.gid_index = table->count,
					.port_num = PORT_NUMBER,
					.gid_type = IBV_GID_TYPE_ROCE_V2,
					.ndev_ifindex = if_nametoindex(interface) };
	table->count++;
}

void gids_read(struct gid_table *table)
{
	struct ifaddrs *interfaces = NULL;
	union ibv_gid gid;

	table->count = 0;
	if (getifaddrs(&interfaces) == 0) {
		for (enum rank rank = 0; rank < RANKS; rank++)
			for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next)
				if (classify(each, &gid) == rank)
					add(table, gid, each->ifa_name);
		freeifaddrs(interfaces);
	}
	if (table->count == 0) /* shared memory needs no interface */
		add(table, gid_from_ipv4((struct in_addr){ htonl(INADDR_LOOPBACK) }), "lo");
}

int gids_find(const struct gid_table *table, const union ibv_gid *gid)
{
	for (uint32_t i = 0; i < table->count; i++)
		if (gid_equals(&table->entries[i].gid, gid))
			return (int)i;
	return -1;
}

bool gid_is_local(const struct gid_table *table, const union ibv_gid *gid)
{
	struct gid_table now;

	if (gids_find(table, gid) >= 0 || gid_is_loopback(gid))
		return true;
	gids_read(&now); /* the peer may have opened the device after an address was added */
	return gids_find(&now, gid) >= 0;
}
