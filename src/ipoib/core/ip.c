#include "ipoib/core/ip.h"

#include "util/bytes.h"
#include "util/checksum.h"
#include "util/number.h"

#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>

enum { ICMP_HEADER = 8, QUOTED_DATA = 64, LINK_HOPS = 255 };

static void put_checksum(uint8_t *field, const uint8_t *bytes, size_t length)
{
	put_be16(field, 0);
	put_be16(field, internet_checksum(0, bytes, length));
}

static uint32_t ipv4_header_size(const uint8_t *packet)
{
	return 4U * (packet[0] & 0xf);
}

bool ip_summarise(const uint8_t *packet, size_t length, struct ip_summary *summary)
{
	if (length >= IPV6_HEADER && packet[0] >> 4 == 6) {
		*summary = (struct ip_summary){ FRAME_IPV6, ip_from_ipv6(packet + 8),
						ip_from_ipv6(packet + 24),
						IPV6_HEADER + (uint32_t)get_be16(packet + 4),
						.is_about_groups = packet[6] == IPPROTO_HOPOPTS };
		return summary->length <= length && !ip_is_ipv4(&summary->destination);
	}
	if (length < IPV4_HEADER || packet[0] >> 4 != 4)
		return false;
	*summary = (struct ip_summary){ FRAME_IPV4,
					ip_from_ipv4(packet + 12),
					ip_from_ipv4(packet + 16),
					get_be16(packet + 2),
					.may_fragment = !(get_be16(packet + 6) & IP_DF),
					.is_about_groups = packet[9] == IPPROTO_IGMP };
	return ipv4_header_size(packet) >= IPV4_HEADER &&
	       ipv4_header_size(packet) <= summary->length && summary->length <= length;
}

static uint16_t icmpv6_checksum(const uint8_t *packet)
{
	const uint32_t length = get_be16(packet + 4);

	/* The addresses lie just before the message. */
	return internet_checksum(length + IPPROTO_ICMPV6, packet + 8, 32 + length);
}

void icmpv6_seal(uint8_t *packet, const struct ip_address *source,
		 const struct ip_address *destination, uint16_t length)
{
	put_be32(packet, UINT32_C(6) << 28);
	put_be16(packet + 4, length);
	packet[6] = IPPROTO_ICMPV6;
	packet[7] = LINK_HOPS;
	memcpy(packet + 8, source, sizeof(*source));
	memcpy(packet + 24, destination, sizeof(*destination));
	put_be16(packet + IPV6_HEADER + 2, 0);
	put_be16(packet + IPV6_HEADER + 2, icmpv6_checksum(packet));
}

bool icmpv6_is_intact(const uint8_t *packet)
{
	return icmpv6_checksum(packet) == 0;
}

static size_t ipv6_too_big(const uint8_t *packet, uint32_t mtu, uint8_t *error)
{
	const struct ip_address source = ip_from_ipv6(packet + 8), to = ip_from_ipv6(packet + 24);
	const uint32_t quoted = min_u32(IPV6_HEADER + (uint32_t)get_be16(packet + 4),
					TOO_BIG_MAX - IPV6_HEADER - ICMP_HEADER);
	uint8_t *message = error + IPV6_HEADER;

	if (packet[6] == IPPROTO_ICMPV6 && quoted > IPV6_HEADER &&
	    !(packet[IPV6_HEADER] & ICMP6_INFOMSG_MASK))
		return 0;
	put_be32(message, (uint32_t)ICMP6_PACKET_TOO_BIG << 24);
	put_be32(message + 4, mtu);
	memcpy(message + ICMP_HEADER, packet, quoted);
	icmpv6_seal(error, ip_is_multicast(&to) ? &source : &to, &source,
		    (uint16_t)(ICMP_HEADER + quoted));
	return IPV6_HEADER + ICMP_HEADER + quoted;
}

/* A tunnel needs the inner header, to pass the error on. */
static uint32_t ipv4_quote_size(const uint8_t *packet)
{
	const uint32_t length = get_be16(packet + 2), outer = ipv4_header_size(packet);
	uint32_t inner = packet[9] == IPPROTO_IPV6 ? IPV6_HEADER : 0;

	if (packet[9] == IPPROTO_IPIP && outer < length)
		inner = ipv4_header_size(packet + outer);
	return min_u32(length, outer + inner + QUOTED_DATA);
}

static size_t ipv4_too_big(const uint8_t *packet, uint32_t mtu, uint8_t *error)
{
	const struct ip_address to = ip_from_ipv4(packet + 16);
	const uint32_t quoted = ipv4_quote_size(packet), header = ipv4_header_size(packet);
	const uint32_t length = IPV4_HEADER + ICMP_HEADER + quoted;
	uint8_t *message = error + IPV4_HEADER;

	if (ip_is_multicast(&to) || get_be16(packet + 6) & IP_OFFMASK ||
	    (packet[9] == IPPROTO_ICMP && quoted > header && !ICMP_INFOTYPE(packet[header])))
		return 0;
	put_be32(error, UINT32_C(0x45) << 24 | length);
	put_be32(error + 4, 0);
	error[8] = LINK_HOPS;
	error[9] = IPPROTO_ICMP;
	memcpy(error + 12, packet + 16, 4);
	memcpy(error + 16, packet + 12, 4);
	put_checksum(error + 10, error, IPV4_HEADER);
	put_be32(message, (uint32_t)ICMP_DEST_UNREACH << 24 | ICMP_FRAG_NEEDED << 16);
	put_be32(message + 4, mtu);
	memcpy(message + ICMP_HEADER, packet, quoted);
	put_checksum(message + 2, message, ICMP_HEADER + quoted);
	return length;
}

size_t ip_too_big(const uint8_t *packet, uint32_t mtu, uint8_t error[TOO_BIG_MAX])
{
	return packet[0] >> 4 == 6 ? ipv6_too_big(packet, mtu, error)
				   : ipv4_too_big(packet, mtu, error);
}

/* Some options belong in the first fragment only. */
static void blank_uncopied_options(uint8_t *header, uint32_t size)
{
	for (uint32_t at = IPV4_HEADER, length; at + 1 < size && header[at] != IPOPT_EOL;
	     at += length) {
		length = header[at] == IPOPT_NOP ? 1
						 : min_u32(max_u32(header[at + 1], 2), size - at);
		if (!IPOPT_COPIED(header[at]))
			memset(header + at, IPOPT_NOP, length);
	}
}

size_t ip_fragment(const uint8_t *packet, uint32_t mtu, uint32_t *offset, uint8_t *fragment)
{
	const uint32_t header = ipv4_header_size(packet), field = get_be16(packet + 6);
	const uint32_t left = get_be16(packet + 2) - header - *offset;
	const uint32_t taken = min_u32(left, (mtu - header) & ~UINT32_C(7));

	if (taken == 0)
		return 0;
	memcpy(mempcpy(fragment, packet, header), packet + header + *offset, taken);
	if (*offset > 0)
		blank_uncopied_options(fragment, header);
	put_be16(fragment + 2, (uint16_t)(header + taken));
	put_be16(fragment + 6, (uint16_t)((field + *offset / 8) | (taken < left ? IP_MF : 0)));
	put_checksum(fragment + 10, fragment, header);
	*offset += taken;
	return header + taken;
}
