/*
 * The IP side of a packet: its addresses, ports and marks. The device and the links pass it around,
 * and convert it to and from the GRH of a UD receive.
 */
#pragma once

#include "util/gid.h"

/* It has no padding, so two can be compared as bytes. */
struct ip_info {
	union ibv_gid source, destination;
	uint32_t interface; /* for link-local and multicast destinations */
	uint32_t flow_label : 20;
	uint32_t unused : 12;
	uint16_t source_port, port;
	uint16_t ipv4_id;
	uint8_t traffic_class, hop_limit;
};

/* Like grh_write(), for a UDP datagram of `udp_length` bytes. */
void ip_header_for_udp(uint8_t grh[GRH_SIZE], const struct ip_info *ip, uint16_t udp_length);
/* An IPv6 header, or 20 zero bytes and an IPv4 header, as RoCEv2 adapters give them. */
void grh_write(uint8_t grh[GRH_SIZE], const struct ip_info *ip, uint32_t payload);
struct ip_info grh_read(const uint8_t grh[GRH_SIZE]);
