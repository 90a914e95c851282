#include "device/address.h"

#include "device/memory.h"

#include <arpa/inet.h>
#include <netinet/ip.h>
#include <stdlib.h>

enum {
	IPV4_IN_GID = 12,
	IPV4_IN_GRH = GRH_SIZE - sizeof(struct iphdr),
	ROCE_UD_OVERHEAD = 8 + 12 + 8 + 4, /* UDP, BTH, DETH and ICRC */
	FLOW_LABEL_MASK = 0xfffff,
};

static bool gid_is_ipv4(const union ibv_gid *gid)
{
	struct in6_addr address;

	memcpy(&address, gid, sizeof(address));
	return IN6_IS_ADDR_V4MAPPED(&address);
}

bool gid_is_multicast(const union ibv_gid *gid)
{
	return gid->raw[0] == 0xff || (gid_is_ipv4(gid) && gid->raw[IPV4_IN_GID] >> 4 == 0xe);
}

/* Hardware wants a GRH on an Ethernet port. Without one, the peer can only be on this host. */
int address_check(const struct context *context, const struct ibv_ah_attr *attr)
{
	char text[INET6_ADDRSTRLEN];

	if (attr->port_num != PORT_NUMBER)
		return fail(EINVAL, "the address names port %u, and the device has only port %d",
			    attr->port_num, PORT_NUMBER);
	if (!attr->is_global)
		return 0;
	if (attr->grh.sgid_index >= context->gids.count)
		return fail(EINVAL, "source GID index %u is not below %u", attr->grh.sgid_index,
			    context->gids.count);
	if (!gid_is_multicast(&attr->grh.dgid) && !gid_is_local(&context->gids, &attr->grh.dgid))
		return fail(ENETUNREACH, "GID %s is not on this host",
			    inet_ntop(AF_INET6, attr->grh.dgid.raw, text, sizeof(text)));
	return 0;
}

struct ibv_ah *ah_create(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct context *context = context_of(pd->context);

	if (!attr->is_global)
		return fail_null(EINVAL,
				 "an address handle on an Ethernet port needs a GRH (is_global)");
	if (address_check(context, attr))
		return NULL;

	struct ah *ah = malloc(sizeof(*ah));

	if (!ah)
		return fail_null(ENOMEM, "no memory for an address handle");
	*ah = (struct ah){ .ibv = { .context = pd->context, .pd = pd },
			   .source = context->gids.entries[attr->grh.sgid_index].gid,
			   .route = attr->grh };
	if (context_adopt(context, OBJECT_AH, MAX_AH, &ah->object, &pd_of(pd)->users) == 0)
		return &ah->ibv;
	free(ah);
	return NULL;
}

int ah_destroy(struct ibv_ah *ibv_ah)
{
	struct context *context = context_of(ibv_ah->context);
	struct ah *ah = container_of(ibv_ah, struct ah, ibv);

	if (!context_enter(context))
		return EIO;
	pd_of(ibv_ah->pd)->users--;
	context_remove(context, OBJECT_AH, &ah->object);
	free(ah);
	return context_leave_with(context, 0);
}

int ah_attr_from_completion(struct ibv_context *ibv_context, uint8_t port, struct ibv_wc *wc,
			    struct ibv_grh *grh, struct ibv_ah_attr *attr)
{
	const struct gid_table *gids = &context_of(ibv_context)->gids;
	union ibv_gid sender;

	*attr = (struct ibv_ah_attr){ .dlid = wc->slid, .sl = wc->sl, .port_num = port };
	if (!(wc->wc_flags & IBV_WC_GRH))
		return 0;
	grh_read((const uint8_t *)grh, &sender, &attr->grh);

	/* The answer comes from the address that was written to; to a group, from the first. */
	int index = gid_is_multicast(&attr->grh.dgid) ? 0 : gids_find(gids, &attr->grh.dgid);

	if (index < 0) {
		error_describe(ENOENT, "the GRH is not addressed to any of the port's GIDs");
		return -1;
	}
	attr->is_global = 1;
	attr->grh.sgid_index = (uint8_t)index;
	attr->grh.dgid = sender;
	attr->grh.hop_limit = UINT8_MAX;
	return 0;
}

static uint16_t ipv4_checksum(const uint8_t *header)
{
	uint32_t sum = 0;

	for (size_t i = 0; i < sizeof(struct iphdr); i += 2)
		sum += (uint32_t)header[i] << 8 | header[i + 1];
	sum = (sum & UINT16_MAX) + (sum >> 16);
	return (uint16_t) ~(sum + (sum >> 16));
}

void grh_write(uint8_t grh[GRH_SIZE], const struct ah *ah, uint32_t payload)
{
	const struct ibv_global_route *route = &ah->route;
	uint16_t udp_length = (uint16_t)(ROCE_UD_OVERHEAD + round_up_u32(payload, 4));

	if (!gid_is_ipv4(&ah->source) || !gid_is_ipv4(&route->dgid)) {
		const struct ibv_grh header = {
			.version_tclass_flow =
				htonl(6U << 28 | (uint32_t)route->traffic_class << 20 |
				      (route->flow_label & FLOW_LABEL_MASK)),
			.paylen = htons(udp_length),
			.next_hdr = IPPROTO_UDP,
			.hop_limit = route->hop_limit,
			.sgid = ah->source,
			.dgid = route->dgid,
		};

		memcpy(grh, &header, sizeof(header));
		return;
	}

	struct iphdr header = { .version = 4,
				.ihl = sizeof(header) / 4,
				.tos = route->traffic_class,
				.tot_len = htons((uint16_t)(sizeof(header) + udp_length)),
				.frag_off = htons(IP_DF),
				.ttl = route->hop_limit,
				.protocol = IPPROTO_UDP };

	memcpy(&header.saddr, ah->source.raw + IPV4_IN_GID, sizeof(header.saddr));
	memcpy(&header.daddr, route->dgid.raw + IPV4_IN_GID, sizeof(header.daddr));
	memcpy(grh + IPV4_IN_GRH, &header, sizeof(header));
	header.check = htons(ipv4_checksum(grh + IPV4_IN_GRH));
	memset(grh, 0, IPV4_IN_GRH);
	memcpy(grh + IPV4_IN_GRH, &header, sizeof(header));
}

bool grh_read(const uint8_t grh[GRH_SIZE], union ibv_gid *source, struct ibv_global_route *route)
{
	struct ibv_grh ipv6;
	struct iphdr ipv4;

	memcpy(&ipv6, grh, sizeof(ipv6));
	memcpy(&ipv4, grh + IPV4_IN_GRH, sizeof(ipv4));

	uint32_t first_word = ntohl(ipv6.version_tclass_flow);

	if (first_word >> 28 == 6) {
		*source = ipv6.sgid;
		*route = (struct ibv_global_route){ .dgid = ipv6.dgid,
						    .flow_label = first_word & FLOW_LABEL_MASK,
						    .traffic_class = (uint8_t)(first_word >> 20) };
		return false;
	}
	*source = gid_from_ipv4((struct in_addr){ ipv4.saddr });
	*route = (struct ibv_global_route){ .dgid = gid_from_ipv4((struct in_addr){ ipv4.daddr }),
					    .traffic_class = ipv4.tos };
	return true;
}
