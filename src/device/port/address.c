#include "device/port/address.h"

#include "device/memory/mr.h"
#include "util/random.h"

#include <stdlib.h>

/* Hardware wants a GRH on an Ethernet port. Without one, the peer can only be on this host. */
int address_check(const struct context *context, const struct ibv_ah_attr *attr)
{
	if (attr->port_num != PORT_NUMBER)
		return fail(EINVAL, "the address names port %u, and the device has only port %d",
			    attr->port_num, PORT_NUMBER);
	if (!attr->is_global)
		return 0;
	if (!gids_get(&context->gids, attr->grh.sgid_index, &(struct ibv_gid_entry){ 0 }))
		return fail(EINVAL, "the port has no GID at source index %u", attr->grh.sgid_index);
	return 0;
}

struct ip_info address_ip_info(const struct context *context, const struct ibv_ah_attr *attr)
{
	const union ibv_gid loopback = gid_from_ipv4((struct in_addr){ htonl(INADDR_LOOPBACK) });

	if (!attr->is_global)
		return (struct ip_info){ .source = loopback, .destination = loopback };

	struct ibv_gid_entry source;

	gids_get(&context->gids, attr->grh.sgid_index, &source);
	return (struct ip_info){ .source = source.gid,
				 .destination = attr->grh.dgid,
				 .interface = source.ndev_ifindex,
				 .flow_label = attr->grh.flow_label & FLOW_LABEL_MASK,
				 .traffic_class = attr->grh.traffic_class,
				 .hop_limit = attr->grh.hop_limit };
}

uint32_t address_digest(const struct context *context, const struct ibv_ah_attr *attr, bool as_peer)
{
	if (!attr->is_global)
		return 0;

	const struct ip_info ip = address_ip_info(context, attr);
	const union ibv_gid gids[] = { as_peer ? ip.destination : ip.source,
				       as_peer ? ip.source : ip.destination };

	return (uint32_t)digest_add(DIGEST_START, gids, sizeof(gids)) | 1;
}

int address_resolve(struct shard *shard, const struct ibv_ah_attr *attr, uint32_t mtu,
		    struct route *route)
{
	const struct context *context = shard->context;
	const enum link_choice choice = link_choice(shard->link);
	const struct ip_info ip = address_ip_info(context, attr);
	const bool is_group = gid_is_multicast(&ip.destination);

	*route = (struct route){ .ip = ip, .mtu = mtu };
	route->local =
		choice != LINK_UDP && (is_group || gid_is_local(&context->gids, &ip.destination));
	if (!route->local) {
		route->remote = true;
		return link_set_route(shard->link, route);
	}
	/* A group has members on other hosts too, if the source address reaches any. */
	route->remote = is_group && !gid_is_loopback(&ip.source) &&
			gid_is_ipv4(&ip.source) == gid_is_ipv4(&ip.destination) &&
			link_set_route(shard->link, route) == 0;
	return 0;
}

/* A QP of any shard may use the handle. */
static int resolve_for_all(struct context *context, const struct ibv_ah_attr *attr,
			   struct route *route)
{
	int ret = address_resolve(context->shards[0], attr, 0, route);

	for_each_shard(shard, context)
		if (ret == 0 && route->remote)
			ret = link_follow_first(shard->link);
	return ret;
}

struct ibv_ah *ah_create(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct context *context = context_of(pd->context);
	struct route route;

	if (!attr->is_global)
		return fail_null(EINVAL,
				 "an address handle on an Ethernet port needs a GRH (is_global)");
	if (address_check(context, attr) || !context_enter(context) ||
	    context_leave_with(context, resolve_for_all(context, attr, &route)))
		return NULL;

	struct ah *ah = malloc(sizeof(*ah));

	if (!ah)
		return fail_null(ENOMEM, "no memory for an address handle");
	*ah = (struct ah){ .ibv = { .context = pd->context, .pd = pd }, .route = route };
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

	*attr = (struct ibv_ah_attr){ .dlid = wc->slid, .sl = wc->sl, .port_num = port };
	if (!(wc->wc_flags & IBV_WC_GRH))
		return 0;

	const struct ip_info ip = grh_read((const uint8_t *)grh);

	/* An answer comes from the address that was written to; for a group, from GID 0. */
	int index = gid_is_multicast(&ip.destination) ? 0 : gids_find(gids, &ip.destination);

	if (index < 0) {
		error_describe(ENOENT, "the GRH is not addressed to any of the port's GIDs");
		return -1;
	}
	attr->is_global = 1;
	attr->grh = (struct ibv_global_route){ .dgid = ip.source,
					       .flow_label = ip.flow_label,
					       .sgid_index = (uint8_t)index,
					       .hop_limit = UINT8_MAX,
					       .traffic_class = ip.traffic_class };
	return 0;
}
