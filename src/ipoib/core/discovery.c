#include "ipoib/core/discovery.h"

#include "ipoib/core/ip.h"
#include "util/bytes.h"

#include <net/if_arp.h>
#include <netinet/icmp6.h>

enum {
	ARP_SENDER = 8,
	ARP_PARTY = LINK_ADDRESS_SIZE + 4,
	ARP_TARGET = ARP_SENDER + ARP_PARTY,
	ARP_SIZE = ARP_TARGET + ARP_PARTY,
	ND_TARGET = 8,
	ND_OPTIONS = 24,
	ND_OPTION_UNIT = 8,
	ND_LINK_OPTION = 24, /* its type, its length, two zeroes, the address */
	ND_SOLICITED = 0x40,
	ND_OVERRIDE = 0x20,
	ND_HOPS = 255,
};

static bool decode_arp(const uint8_t *arp, size_t length, struct discovery *message)
{
	if (length < ARP_SIZE || get_be16(arp) != ARPHRD_INFINIBAND ||
	    get_be16(arp + 2) != FRAME_IPV4 || arp[4] != LINK_ADDRESS_SIZE || arp[5] != 4)
		return false;
	*message = (struct discovery){ get_be16(arp + 6) == ARPOP_REQUEST,
				       ip_from_ipv4(arp + ARP_SENDER + LINK_ADDRESS_SIZE),
				       ip_from_ipv4(arp + ARP_TARGET + LINK_ADDRESS_SIZE),
				       .has_link = true };
	return (message->is_question || get_be16(arp + 6) == ARPOP_REPLY) &&
	       link_address_decode(arp + ARP_SENDER, &message->link);
}

static bool decode_options(const uint8_t *option, size_t left, struct discovery *message)
{
	const uint8_t wanted =
		message->is_question ? ND_OPT_SOURCE_LINKADDR : ND_OPT_TARGET_LINKADDR;

	for (size_t size; left > 0; option += size, left -= size) {
		size = left < 2 ? 0 : (size_t)option[1] * ND_OPTION_UNIT;
		if (size == 0 || size > left)
			return false;
		if (option[0] != wanted)
			continue;
		if (size != ND_LINK_OPTION || !link_address_decode(option + 4, &message->link))
			return false;
		message->has_link = true;
	}
	return true;
}

static bool decode_nd(const uint8_t *packet, const struct ip_summary *ip, struct discovery *message)
{
	const uint8_t *nd = packet + IPV6_HEADER;

	if (ip->length < IPV6_HEADER + ND_OPTIONS || packet[7] != ND_HOPS || nd[1] != 0 ||
	    !icmpv6_is_intact(packet))
		return false;

	const struct ip_address subject = ip_from_ipv6(nd + ND_TARGET);

	if (nd[0] == ND_NEIGHBOR_SOLICIT)
		*message = (struct discovery){ true, ip->source, .target = subject };
	else
		*message = (struct discovery){ false, subject, .target = ip->destination };
	return !ip_is_multicast(&subject) && !ip_is_ipv4(&subject) && !ip_is_ipv4(&ip->source) &&
	       decode_options(nd + ND_OPTIONS, ip->length - IPV6_HEADER - ND_OPTIONS, message);
}

static bool is_nd(const uint8_t *packet, size_t length, struct ip_summary *ip)
{
	return length > IPV6_HEADER && packet[6] == IPPROTO_ICMPV6 &&
	       (packet[IPV6_HEADER] == ND_NEIGHBOR_SOLICIT ||
		packet[IPV6_HEADER] == ND_NEIGHBOR_ADVERT) &&
	       ip_summarise(packet, length, ip) && ip->type == FRAME_IPV6;
}

enum discovery_verdict discovery_decode(const uint8_t *frame, size_t length,
					struct discovery *message)
{
	const uint16_t type = frame_type_of(frame, length);
	struct ip_summary ip;
	bool is_valid;

	if (type == FRAME_ARP)
		is_valid = decode_arp(frame + FRAME_HEADER, length - FRAME_HEADER, message);
	else if (type == FRAME_IPV6 && is_nd(frame + FRAME_HEADER, length - FRAME_HEADER, &ip))
		is_valid = decode_nd(frame + FRAME_HEADER, &ip, message);
	else
		return DISCOVERY_NONE;
	return is_valid && !ip_is_multicast(&message->sender) ? DISCOVERY_VALID
							      : DISCOVERY_MALFORMED;
}

static size_t encode_arp(uint8_t *arp, const struct discovery *message,
			 const struct link_address *asker)
{
	put_be16(arp, ARPHRD_INFINIBAND);
	put_be16(arp + 2, FRAME_IPV4);
	arp[4] = LINK_ADDRESS_SIZE;
	arp[5] = 4;
	put_be16(arp + 6, message->is_question ? ARPOP_REQUEST : ARPOP_REPLY);
	link_address_encode(arp + ARP_SENDER, &message->link);
	memcpy(arp + ARP_SENDER + LINK_ADDRESS_SIZE, message->sender.bytes + IPV4_AT, 4);
	if (asker)
		link_address_encode(arp + ARP_TARGET, asker);
	memcpy(arp + ARP_TARGET + LINK_ADDRESS_SIZE, message->target.bytes + IPV4_AT, 4);
	return ARP_SIZE;
}

static size_t encode_nd(uint8_t *packet, const struct discovery *message, bool is_solicited)
{
	const struct ip_address group = discovery_group(message);
	uint8_t *nd = packet + IPV6_HEADER, *option = nd + ND_OPTIONS;

	nd[0] = message->is_question ? ND_NEIGHBOR_SOLICIT : ND_NEIGHBOR_ADVERT;
	if (!message->is_question)
		nd[4] = ND_OVERRIDE | (is_solicited ? ND_SOLICITED : 0);
	memcpy(nd + ND_TARGET, message->is_question ? &message->target : &message->sender,
	       sizeof(group));
	option[0] = message->is_question ? ND_OPT_SOURCE_LINKADDR : ND_OPT_TARGET_LINKADDR;
	option[1] = ND_LINK_OPTION / ND_OPTION_UNIT;
	link_address_encode(option + 4, &message->link);
	icmpv6_seal(packet, &message->sender, message->is_question ? &group : &message->target,
		    ND_OPTIONS + ND_LINK_OPTION);
	return IPV6_HEADER + ND_OPTIONS + ND_LINK_OPTION;
}

size_t discovery_encode(uint8_t frame[DISCOVERY_FRAME_MAX], const struct discovery *message,
			const struct link_address *asker)
{
	const bool is_arp = ip_is_ipv4(&message->sender);

	memset(frame, 0, DISCOVERY_FRAME_MAX);
	frame_encode(frame, is_arp ? FRAME_ARP : FRAME_IPV6);
	return FRAME_HEADER + (is_arp ? encode_arp(frame + FRAME_HEADER, message, asker)
				      : encode_nd(frame + FRAME_HEADER, message, asker != NULL));
}

struct ip_address discovery_group(const struct discovery *message)
{
	if (ip_is_ipv4(&message->sender))
		return ip_broadcast;
	return message->is_question ? ip_solicited_group(&message->target) : ip_all_nodes;
}

struct discovery discovery_announcement(const struct ip_address *address,
					const struct link_address *link)
{
	const bool is_arp = ip_is_ipv4(address);

	return (struct discovery){ is_arp, *address, is_arp ? *address : ip_all_nodes, true,
				   *link };
}
