#include "cm/address.h"

#include "util/error.h"

#include <arpa/inet.h>
#include <string.h>

static const union ibv_gid ipv4_loopback = {
	.raw = { [10] = 0xff, [11] = 0xff, [IPV4_IN_GID] = IN_LOOPBACKNET, [15] = 1 }
};
static const union ibv_gid ipv6_loopback = { .raw = { [15] = 1 } };

union ibv_gid address_gid(const union adv_cm_address *address)
{
	union ibv_gid gid = ipv4_loopback;

	if (address->any.sa_family == AF_INET)
		memcpy(gid.raw + IPV4_IN_GID, &address->v4.sin_addr, sizeof(address->v4.sin_addr));
	else
		memcpy(gid.raw, &address->v6.sin6_addr, sizeof(gid.raw));
	return gid;
}

union adv_cm_address address_make(sa_family_t family, const union ibv_gid *gid, uint16_t port)
{
	union adv_cm_address address = { .v6 = { .sin6_family = family,
						 .sin6_port = htons(port) } };

	if (family == AF_INET)
		memcpy(&address.v4.sin_addr, gid->raw + IPV4_IN_GID, sizeof(address.v4.sin_addr));
	else
		memcpy(&address.v6.sin6_addr, gid->raw, sizeof(gid->raw));
	return address;
}

union adv_cm_address address_of_gid(const union ibv_gid *gid)
{
	return address_make(gid_is_ipv4(gid) ? AF_INET : AF_INET6, gid, 0);
}

/* Both families keep the port in the same place. */
uint16_t address_port(const union adv_cm_address *address)
{
	return ntohs(address->v6.sin6_port);
}

void address_set_port(union adv_cm_address *address, uint16_t port)
{
	address->v6.sin6_port = htons(port);
}

union adv_cm_address address_loopback(sa_family_t family, uint16_t port)
{
	return address_make(family, family == AF_INET ? &ipv4_loopback : &ipv6_loopback, port);
}

bool address_is_ip(const union adv_cm_address *address)
{
	return address->any.sa_family == AF_INET || address->any.sa_family == AF_INET6;
}

bool address_is_wildcard(const union adv_cm_address *address)
{
	if (address->any.sa_family == AF_INET)
		return address->v4.sin_addr.s_addr == htonl(INADDR_ANY);
	return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

bool address_is_multicast(const union adv_cm_address *address)
{
	union ibv_gid gid = address_gid(address);

	return gid_is_multicast(&gid);
}

bool address_is_link_local(const union adv_cm_address *address)
{
	return address->any.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr);
}

uint32_t address_scope(const union adv_cm_address *address)
{
	return address_is_link_local(address) ? address->v6.sin6_scope_id : 0;
}

int address_check_usable(const union adv_cm_address *address)
{
	if (!address_is_ip(address))
		return fail(EINVAL, "address family %u is neither IPv4 nor IPv6",
			    address->any.sa_family);
	if (address_is_link_local(address) && !address->v6.sin6_scope_id)
		return fail(EINVAL, "%s needs a scope", address_text(address).text);
	return 0;
}

union ibv_gid listed_form(const union ibv_gid *gid)
{
	return gid_is_ipv4(gid) && gid_is_loopback(gid) ? ipv4_loopback : *gid;
}

bool local_entry(const struct gid_table *table, const union ibv_gid *gid,
		 struct ibv_gid_entry *entry)
{
	const union ibv_gid listed = listed_form(gid);
	const int index = gids_find(table, &listed);

	/* The device takes 127/8 for local even while the loopback interface is down. */
	if (index < 0)
		return gid_equals(&listed, &ipv4_loopback) && gids_get(table, 0, entry);
	return gids_get(table, (uint32_t)index, entry);
}

struct address_text address_text(const union adv_cm_address *address)
{
	struct address_text result = { "" };
	bool ipv4 = address->any.sa_family == AF_INET;

	inet_ntop(address->any.sa_family,
		  ipv4 ? (const void *)&address->v4.sin_addr : &address->v6.sin6_addr, result.text,
		  sizeof(result.text));
	return result;
}
