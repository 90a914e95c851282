/* The way to an id's destination: on this host, or by the kernel's route to another. */
#include "cm/address.h"
#include "cm/channel.h"
#include "cm/faults.h"
#include "cm/id.h"
#include "cm/manager.h"
#include "diagnose/log.h"
#include "link/common/ip_route.h"
#include "util/error.h"
#include "util/number.h"

enum { HOP_LIMIT = 64, DEFAULT_ACK_TIMEOUT = 17 };

/* The first of this host's addresses in the destination's family. */
static int first_source(const struct adv_cm_id *id, union ibv_gid *source)
{
	union ibv_gid destination = address_gid(&id->destination);
	struct ibv_gid_entry entry;

	for (uint32_t i = 0, end = gids_end(&manager->gids); i < end; i++) {
		if (!gids_get(&manager->gids, i, &entry))
			continue;
		*source = entry.gid;
		if (gid_is_ipv4(source) == gid_is_ipv4(&destination))
			return 0;
	}
	return fail(EHOSTUNREACH, "this host has no address from which to reach %s",
		    address_text(&id->destination).text);
}

static int find_route(const struct adv_cm_id *id, struct ip_route *route)
{
	union ibv_gid source = address_gid(&id->source),
		      destination = address_gid(&id->destination);
	uint32_t scope = max_u32(address_scope(&id->destination), address_scope(&id->source));

	return ip_route_find(address_is_wildcard(&id->source) ? NULL : &source, &destination, scope,
			     route);
}

static int choose_route(struct adv_cm_id *id, struct ip_route *route)
{
	union ibv_gid destination = address_gid(&id->destination);
	enum link_choice link = manager->settings.choice;

	id->distant = false;
	*route = (struct ip_route){ .source = listed_form(&destination), .mtu = IBV_MTU_4096 };
	/* A group with no route still has this host's members. */
	if (gid_is_multicast(&destination))
		return link != LINK_SHM && find_route(id, route) == 0
			       ? 0
			       : first_source(id, &route->source);
	if (link != LINK_UDP && gid_is_local(&manager->gids, &destination))
		return 0;
	if (link == LINK_SHM)
		return fail(EHOSTUNREACH,
			    "%s is another host, and ADVERB_LINK=shm keeps to this one",
			    address_text(&id->destination).text);
	id->distant = true;
	return find_route(id, route);
}

int id_resolve(struct adv_cm_id *id)
{
	sa_family_t family = id->destination.any.sa_family;
	const union adv_cm_address bound = id->source;
	struct ip_route route;

	if (address_is_wildcard(&id->destination))
		id->destination = address_loopback(family, address_port(&id->destination));

	int ret = devices_best() && faults_cut_off() ? fail(ENETUNREACH, "the port is down")
						     : choose_route(id, &route);

	if (ret)
		return ret;
	id->mtu = route.mtu;
	if (address_is_wildcard(&bound))
		id->source = address_make(family, &route.source, address_port(&bound));
	if (id_attach(id))
		return 0;
	ret = id_refuse_address(id);
	id->source = bound;
	return ret;
}

EXPORT int adv_cm_resolve_address(struct adv_cm_id *id, const union adv_cm_address *source,
				  const union adv_cm_address *destination)
{
	const union adv_cm_address anywhere = { .v6.sin6_family = destination->any.sa_family };
	int ret = address_check_usable(destination);

	if (ret == 0 && id->state == ID_IDLE)
		ret = id_bind(id, source->any.sa_family ? source : &anywhere, true);
	if (ret)
		return ret;
	if (id->state != ID_BOUND)
		return fail(EINVAL, "the id is in use, and cannot resolve an address");
	if (id->source.any.sa_family != destination->any.sa_family)
		return fail(EINVAL, "the source and the destination differ in address family");
	id->destination = *destination;
	if (faults_end_step(id, FAULT_ADDR_ERROR))
		return 0;
	ret = id_resolve(id);
	if (ret) {
		log_error("cannot resolve an address: %s", error_sentence());
		return event_add(id, ADV_CM_ADDR_ERROR, ret) ? 0 : -ENOMEM;
	}
	if (!event_add(id, ADV_CM_ADDR_RESOLVED, 0))
		return -ENOMEM;
	id->state = ID_ADDRESS_RESOLVED;
	return 0;
}

struct cm_path id_path_to(const struct adv_cm_id *id, union ibv_gid destination)
{
	return (struct cm_path){ .source = address_gid(&id->source),
				 .destination = destination,
				 .traffic_class = id->type_of_service,
				 .hop_limit = HOP_LIMIT,
				 .mtu = (uint8_t)id->mtu,
				 .ack_timeout = id->ack_timeout_set ? id->ack_timeout
								    : DEFAULT_ACK_TIMEOUT };
}

EXPORT int adv_cm_resolve_route(struct adv_cm_id *id)
{
	if (id->state != ID_ADDRESS_RESOLVED)
		return fail(EINVAL, "a route needs a newly resolved address");
	if (faults_end_step(id, FAULT_ROUTE_ERROR))
		return 0;
	if (!event_add(id, ADV_CM_ROUTE_RESOLVED, 0))
		return -ENOMEM;
	id->path = id_path_to(id, address_gid(&id->destination));
	id->state = ID_ROUTE_RESOLVED;
	return 0;
}
