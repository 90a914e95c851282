/*
 * The addresses and small formats of RFC 4391 and RFC 4755, for all of IPoIB. Fields are
 * big-endian.
 */
#pragma once

#include "util/infiniband.h"
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <string.h>

enum {
	FRAME_HEADER = 4,
	LINK_ADDRESS_SIZE = 20,
	TERMS_SIZE = 8,
	CONNECTED_MTU = 65520,
	IPV4_LEAST_MTU = 68,
	IPV6_LEAST_MTU = 1280,
	LINK_QKEY = 0xb1b,
	IPV4_AT = 12, /* in a struct ip_address */
};

enum frame_type { FRAME_IPV4 = 0x0800, FRAME_ARP = 0x0806, FRAME_IPV6 = 0x86dd };

/* IPv4 is mapped, as in ::ffff:192.0.2.1. */
struct ip_address {
	uint8_t bytes[16];
};

struct link_address {
	bool takes_connections;
	uint32_t qpn; /* of its UD QP */
	union ibv_gid gid;
};

/* The private data of every set-up message. */
struct terms {
	uint32_t qpn;
	uint32_t receive_mtu; /* with the frame's header */
};

static inline bool ip_equals(const struct ip_address *a, const struct ip_address *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

struct ip_address ip_from_ipv4(const uint8_t bytes[4]);
struct ip_address ip_from_ipv6(const uint8_t bytes[16]);
bool ip_is_ipv4(const struct ip_address *address);
bool ip_is_multicast(const struct ip_address *address);
bool ip_is_unspecified(const struct ip_address *address);
uint32_t ip_hash(const struct ip_address *address);
/* The group that hears solicitations for an IPv6 address. */
struct ip_address ip_solicited_group(const struct ip_address *address);
extern const struct ip_address ip_all_nodes, ip_broadcast;

void frame_encode(uint8_t header[FRAME_HEADER], enum frame_type type);
/* Returns 0 for a frame that is too short. */
uint16_t frame_type_of(const uint8_t *frame, size_t length);

void link_address_encode(uint8_t bytes[LINK_ADDRESS_SIZE], const struct link_address *address);
/* False unless the bytes name one ordinary QP. */
bool link_address_decode(const uint8_t bytes[LINK_ADDRESS_SIZE], struct link_address *address);
/* Compares two addresses by their bytes, with the flags zeroed. */
int link_address_compare(const struct link_address *a, const struct link_address *b);

/* The MGID of an IP group, or of ip_broadcast. */
union ibv_gid group_gid(const struct ip_address *group, uint16_t pkey);
/* RoCEv2 over IPv4 cannot carry an MGID, so a group in 239/8 stands for it. */
union ibv_gid group_gid_over_ipv4(const union ibv_gid *gid);

void terms_encode(uint8_t bytes[TERMS_SIZE], const struct terms *terms);
bool terms_decode(const uint8_t *bytes, size_t length, struct terms *terms);
