/* The IP side of a packet: where it comes from and goes to, and how it is marked. */
#pragma once

#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <stdbool.h>

enum { GRH_SIZE = 40, IPV4_IN_GID = 12 };

/* It has no padding, so two can be compared as bytes. */
struct ends {
	union ibv_gid source, destination;
	uint32_t interface; /* for link-local and multicast destinations */
	uint32_t flow_label : 20;
	uint32_t unused : 12;
	uint16_t source_port, port;
	uint16_t ipv4_id;
	uint8_t traffic_class, hop_limit;
};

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

static inline uint32_t mtu_bytes(enum ibv_mtu mtu)
{
	return 128U << mtu;
}

union ibv_gid gid_from_ipv4(struct in_addr address);
bool gid_is_multicast(const union ibv_gid *gid);
bool gid_is_loopback(const union ibv_gid *gid);
/* As an IP address. */
struct gid_text gid_text(const union ibv_gid *gid);

/* The same as grh_write(), for a UDP datagram of that length. */
void ip_header_for_udp(uint8_t grh[GRH_SIZE], const struct ends *ends, uint16_t udp_length);
/* An IPv6 header, or 20 zero bytes and an IPv4 header, as RoCEv2 adapters give them. */
void grh_write(uint8_t grh[GRH_SIZE], const struct ends *ends, uint32_t payload);
struct ends grh_read(const uint8_t grh[GRH_SIZE]);
