#include "link/interface/ip_info.h"

#include "util/checksum.h"
#include "util/number.h"

#include <arpa/inet.h>
#include <netinet/ip.h>

enum {
	IPV4_IN_GRH = GRH_SIZE - sizeof(struct iphdr),
	ROCE_UD_OVERHEAD = 8 + 12 + 8 + 4, /* UDP, BTH, DETH and ICRC */
};

void ip_header_for_udp(uint8_t grh[GRH_SIZE], const struct ip_info *ip, uint16_t udp_length)
{
	if (!gid_is_ipv4(&ip->source) || !gid_is_ipv4(&ip->destination)) {
		const struct ibv_grh header = {
			.version_tclass_flow = htonl(6U << 28 | (uint32_t)ip->traffic_class << 20 |
						     ip->flow_label),
			.paylen = htons(udp_length),
			.next_hdr = IPPROTO_UDP,
			.hop_limit = ip->hop_limit,
			.sgid = ip->source,
			.dgid = ip->destination,
		};

		memcpy(grh, &header, sizeof(header));
		return;
	}

	struct iphdr header = { .version = 4,
				.ihl = sizeof(header) / 4,
				.tos = ip->traffic_class,
				.tot_len = htons((uint16_t)(sizeof(header) + udp_length)),
				.id = htons(ip->ipv4_id),
				.frag_off = htons(IP_DF),
				.ttl = ip->hop_limit,
				.protocol = IPPROTO_UDP };

	memcpy(&header.saddr, ip->source.raw + IPV4_IN_GID, sizeof(header.saddr));
	memcpy(&header.daddr, ip->destination.raw + IPV4_IN_GID, sizeof(header.daddr));
	memcpy(grh + IPV4_IN_GRH, &header, sizeof(header));
	header.check = htons(internet_checksum(0, grh + IPV4_IN_GRH, sizeof(header)));
	memset(grh, 0, IPV4_IN_GRH);
	memcpy(grh + IPV4_IN_GRH, &header, sizeof(header));
}

void grh_write(uint8_t grh[GRH_SIZE], const struct ip_info *ip, uint32_t payload)
{
	ip_header_for_udp(grh, ip, (uint16_t)(ROCE_UD_OVERHEAD + round_up_u32(payload, 4)));
}

struct ip_info grh_read(const uint8_t grh[GRH_SIZE])
{
	struct ibv_grh ipv6;
	struct iphdr ipv4;

	memcpy(&ipv6, grh, sizeof(ipv6));
	memcpy(&ipv4, grh + IPV4_IN_GRH, sizeof(ipv4));

	uint32_t first_word = ntohl(ipv6.version_tclass_flow);

	if (first_word >> 28 == 6)
		return (struct ip_info){ .source = ipv6.sgid,
					 .destination = ipv6.dgid,
					 .flow_label = first_word & FLOW_LABEL_MASK,
					 .traffic_class = (uint8_t)(first_word >> 20) };
	return (struct ip_info){ .source = gid_from_ipv4((struct in_addr){ ipv4.saddr }),
				 .destination = gid_from_ipv4((struct in_addr){ ipv4.daddr }),
				 .traffic_class = ipv4.tos };
}
