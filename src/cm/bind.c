/* An id's own address: binding and listening. */
#include "cm/address.h"
#include "cm/channel.h"
#include "cm/explain.h"
#include "cm/host/ports.h"
#include "cm/id.h"
#include "cm/manager.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/random.h"

#include <inttypes.h>
#include <stdio.h>

enum { BACKLOG_MAX = 1024 };

static bool host_binds_ipv6_only(void)
{
	FILE *setting = fopen("/proc/sys/net/ipv6/bindv6only", "re");
	bool only = setting && fgetc(setting) == '1';

	if (setting)
		fclose(setting);
	return only;
}

static struct service service_of(const struct adv_cm_id *id)
{
	struct service service = { .id = id_service_id(id, address_port(&id->source)) };
	bool ipv4 = id->source.any.sa_family == AF_INET;

	if (!address_is_wildcard(&id->source))
		service.gid = address_gid(&id->source);
	else if (id->one_family_set ? id->one_family : ipv4 || host_binds_ipv6_only())
		service.reach = ipv4 ? REACH_ALL_IPV4 : REACH_ALL_IPV6;
	else
		service.reach = REACH_ALL;
	return service;
}

static bool is_clash(int ret)
{
	return ret == -EADDRINUSE || ret == -EADDRNOTAVAIL;
}

static int claim(struct adv_cm_id *id, struct service service, enum sharing sharing)
{
	int fd = port_claim(&service, sharing);

	if (is_clash(fd))
		return fail(-fd, "port %u of %s is taken in fabric '%s'", address_port(&id->source),
			    address_text(&id->source).text, manager->settings.fabric);
	if (fd < 0)
		return fd;
	id->claim = fd;
	id->service = service;
	id->claim_shared = sharing != SHARE_NEVER;
	return 0;
}

static int claim_any_port(struct adv_cm_id *id)
{
	const unsigned count = FIRST_SOURCE_PORT - FIRST_PICKED_PORT;
	uint64_t start = random_u64() % count;

	for (unsigned i = 0; i < count; i++) {
		address_set_port(&id->source, (uint16_t)(FIRST_PICKED_PORT + (start + i) % count));

		int ret = claim(id, service_of(id), id->reuse_address ? SHARE_LATER : SHARE_NEVER);

		if (!is_clash(ret))
			return ret;
	}
	return fail(EADDRNOTAVAIL, "no port is free in fabric '%s'", manager->settings.fabric);
}

static int take_port(struct adv_cm_id *id, bool outgoing)
{
	if (address_port(&id->source))
		return claim(id, service_of(id), id->reuse_address ? SHARE_NOW : SHARE_NEVER);

	uint16_t port = outgoing && !id->reuse_address ? source_port_take() : 0;

	address_set_port(&id->source, port);
	id->has_source_port = port;
	return port ? 0 : claim_any_port(id);
}

void id_unbind(struct adv_cm_id *id)
{
	local_listener_close(&id->local_listener);
	wire_stop_listening(&id->wire_listener);
	if (id->has_source_port)
		source_port_return(address_port(&id->source));
	id->has_source_port = false;
	fd_close(&id->claim);
}

bool id_attach(struct adv_cm_id *id)
{
	union ibv_gid gid = address_gid(&id->source);
	struct ibv_gid_entry entry;

	if (!local_entry(&manager->gids, &gid, &entry))
		return false;
	id->device = devices_best();
	if (!id->device)
		return false;
	id->gid_index = (uint8_t)entry.gid_index;
	if (address_is_link_local(&id->source) && !id->source.v6.sin6_scope_id)
		id->source.v6.sin6_scope_id = entry.ndev_ifindex;
	if (address_is_link_local(&id->destination) && !id->destination.v6.sin6_scope_id)
		id->destination.v6.sin6_scope_id = entry.ndev_ifindex;
	return true;
}

int id_refuse_address(const struct adv_cm_id *id)
{
	if (!devices_best())
		return fail(ENODEV, "every device is unplugged");
	return fail(EADDRNOTAVAIL, "%s is not this host's", address_text(&id->source).text);
}

int id_bind(struct adv_cm_id *id, const union adv_cm_address *address, bool outgoing)
{
	int ret = address_check_usable(address);

	if (ret)
		return ret;
	if (id->state != ID_IDLE)
		return fail(EINVAL, "the id is bound already");
	id->source = *address;
	if (!address_is_wildcard(address) && !id_attach(id))
		ret = id_refuse_address(id);
	else
		ret = take_port(id, outgoing);
	if (ret) {
		id->source = (union adv_cm_address){ .v6 = { 0 } };
		id->device = NULL;
	} else {
		id->state = ID_BOUND;
	}
	return ret;
}

EXPORT int adv_cm_bind(struct adv_cm_id *id, const union adv_cm_address *address)
{
	union ibv_gid gid = address_gid(address);
	int ret = id_bind(id, address, false);
	struct ibv_gid_entry first;

	/*
	 * The kernel ties no device to a loopback address. libfabric binds to a free port there to
	 * find out, and if it gets one, offers no other address; yet it skips loopback otherwise.
	 */
	if (ret == 0 && gid_is_loopback(&gid) && !address_port(address) && !id_is_datagram(id) &&
	    gids_get(&manager->gids, 0, &first) && !gid_is_loopback(&first.gid))
		id->device = NULL;
	return ret;
}

/* A listener shares with nobody, and AFONLY may have changed since the bind. */
static int claim_for_listening(struct adv_cm_id *id)
{
	struct service wanted = service_of(id), held = id->service;
	bool was_shared = id->claim_shared, had_claim = id->claim >= 0;

	if (had_claim && !was_shared && wanted.reach == held.reach)
		return 0;
	fd_close(&id->claim);

	int ret = claim(id, wanted, SHARE_NEVER);

	if (ret && had_claim)
		claim(id, held, was_shared ? SHARE_NOW : SHARE_NEVER);
	return ret;
}

/* Without the UDP port a listener still serves this host, unless that too takes the wire. */
static int listen_to_other_hosts(struct adv_cm_id *id)
{
	enum link_choice link = manager->settings.choice;
	bool loopback = id->service.reach == REACH_ONE_ADDRESS && gid_is_loopback(&id->service.gid);

	if (link == LINK_SHM || (link == LINK_AUTO && loopback))
		return 0;

	int ret = wire_listen(&id->wire_listener, &id->service);

	if (ret == 0 || link == LINK_UDP)
		return ret;
	explain_deaf_listener();
	return 0;
}

int id_listen(struct adv_cm_id *id, uint32_t backlog)
{
	int ret = manager_start_thread();

	if (ret == 0)
		ret = local_listener_open(&id->local_listener, LOCAL_LISTENER_FOR_CALLS,
					  &id->service, NULL);
	if (ret == -EADDRINUSE)
		return fail(EADDRINUSE, "service ID %#" PRIx64 " of %s has a listener",
			    id->service.id, address_text(&id->source).text);
	if (ret == 0)
		ret = listen_to_other_hosts(id);
	if (ret) {
		local_listener_close(&id->local_listener);
		return ret;
	}
	id->state = ID_LISTENING;
	id->backlog_left = backlog > 0 && backlog < BACKLOG_MAX ? backlog : BACKLOG_MAX;
	return 0;
}

EXPORT int adv_cm_listen(struct adv_cm_id *id, uint32_t backlog)
{
	const union adv_cm_address anywhere = { .v6.sin6_family = AF_INET };
	int ret = id->state == ID_IDLE ? id_bind(id, &anywhere, false) : 0;

	if (ret == 0 && id->state != ID_BOUND)
		ret = fail(EINVAL, "the id is in use, and cannot listen");
	if (ret == 0)
		ret = claim_for_listening(id);
	return ret ? ret : id_listen(id, backlog);
}
