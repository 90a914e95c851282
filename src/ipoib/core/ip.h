/* What input.c and output.c must know of IP packets, and what they do to those that are too big. */
#pragma once

#include "ipoib/core/address.h"

enum { IPV4_HEADER = 20, IPV6_HEADER = 40, TOO_BIG_MAX = IPV6_LEAST_MTU };

struct ip_summary {
	enum frame_type type;
	struct ip_address source, destination;
	uint32_t length; /* by its header */
	bool may_fragment;
	bool is_about_groups; /* it may be IGMP or MLD */
};

/* False unless a whole packet is there. */
bool ip_summarise(const uint8_t *packet, size_t length, struct ip_summary *summary);

/* These take a packet that ip_summarise() has accepted. */

/* Writes the ICMP error for the packet's sender. Returns the length, or 0 if none may be sent. */
size_t ip_too_big(const uint8_t *packet, uint32_t mtu, uint8_t error[TOO_BIG_MAX]);
/* Writes the fragment at *offset, from 0, and moves that on. Returns the length, or 0 at the end.
 */
size_t ip_fragment(const uint8_t *packet, uint32_t mtu, uint32_t *offset, uint8_t *fragment);

/* Writes the header of an ICMPv6 message that follows it, and that message's checksum. */
void icmpv6_seal(uint8_t *packet, const struct ip_address *source,
		 const struct ip_address *destination, uint16_t length);
bool icmpv6_is_intact(const uint8_t *packet);
