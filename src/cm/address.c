#include "cm/address.h"

#include <arpa/inet.h>
#include <string.h>

enum { IPV4_AT = 12 };

static const union ibv_gid ipv4_loopback = {
	.raw = { [10] = 0xff, [11] = 0xff, [IPV4_AT] = IN_LOOPBACKNET, [15] = 1 }
};
static const union ibv_gid ipv6_loopback = { .raw = { [15] = 1 } };

union ibv_gid address_gid(const union adv_cm_address *address)
{
	union ibv_gid gid = ipv4_loopback;

	if (address->any.sa_family == AF_INET)
		memcpy(gid.raw + IPV4_AT, &address->v4.sin_addr, sizeof(address->v4.sin_addr));
	else
		memcpy(gid.raw, &address->v6.sin6_addr, sizeof(gid.raw));
	return gid;
}

union adv_cm_address address_make(sa_family_t family, const union ibv_gid *gid, uint16_t port)
{
	union adv_cm_address address = { .v6 = { .sin6_family = family,
						 .sin6_port = htons(port) } };

	if (family == AF_INET)
		memcpy(&address.v4.sin_addr, gid->raw + IPV4_AT, sizeof(address.v4.sin_addr));
	else
		memcpy(&address.v6.sin6_addr, gid->raw, sizeof(gid->raw));
	return address;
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

	return holds_ipv4(&gid) ? gid.raw[IPV4_AT] >> 4 == 0xe : gid.raw[0] == 0xff;
}

bool same_gid(const union ibv_gid *a, const union ibv_gid *b)
{
	return memcmp(a->raw, b->raw, sizeof(a->raw)) == 0;
}

bool holds_ipv4(const union ibv_gid *gid)
{
	return memcmp(gid->raw, ipv4_loopback.raw, IPV4_AT) == 0;
}

bool holds_loopback(const union ibv_gid *gid)
{
	return holds_ipv4(gid) ? gid->raw[IPV4_AT] == IN_LOOPBACKNET
			       : same_gid(gid, &ipv6_loopback);
}

union ibv_gid listed_form(const union ibv_gid *gid)
{
	return holds_ipv4(gid) && holds_loopback(gid) ? ipv4_loopback : *gid;
}

static const struct ibv_gid_entry *search(const struct gid_table *table, const union ibv_gid *gid)
{
	for (uint32_t i = 0; i < table->count; i++)
		if (same_gid(&table->entries[i].gid, gid))
			return &table->entries[i];
	return NULL;
}

const struct ibv_gid_entry *local_entry(struct gid_table *table, const union ibv_gid *gid)
{
	union ibv_gid listed = listed_form(gid);
	const struct ibv_gid_entry *entry = search(table, &listed);

	if (entry)
		return entry;
	gids_read(table);
	entry = search(table, &listed);
	/* The device takes 127/8 for local even while the loopback interface is down. */
	return !entry && same_gid(&listed, &ipv4_loopback) ? &table->entries[0] : entry;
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
