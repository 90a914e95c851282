#include "cm/wire/wire.h"

#include "cm/address.h"
#include "cm/faults.h"
#include "cm/manager.h"
#include "link/roce/management.h"
#include "util/error.h"
#include "util/random.h"

#include <string.h>

/* A connection number's top bits name a share, which one process holds by having its local
 * listener. */
enum { SHARE_SHIFT = 20, SHARE_COUNT = 1 << (32 - SHARE_SHIFT) };

static void take(const struct arrival *arrival)
{
	struct host *host = host_get(&arrival->addresses);

	management_capture(&arrival->datagram);
	if (!host || faults_cut_off())
		return;
	host->peer.error = 0;
	cm_receive(&manager->exchange, &host->peer, arrival->datagram.bytes + MAD_OFFSET,
		   CM_MAD_SIZE, clock_now());
}

struct wire_listener *wire_find_listener(uint64_t service_id, const union ibv_gid *local)
{
	list_for_each(struct wire_listener, listener, &manager->wire.listeners, in_wire)
		if (listener->service.id == service_id &&
		    service_reaches(&listener->service, local))
			return listener;
	return NULL;
}

static bool is_our_request(const struct arrival *arrival, const struct cm_message *request)
{
	if (wire_find_listener(request->service_id, &arrival->addresses.local))
		return true;

	/* A repeat may outlive its listener. */
	struct host *host = host_get(&arrival->addresses);

	return host && cm_knows(&manager->exchange, &host->peer, request);
}

/* True also if another process has the local listener, but cannot be reached now: the sender will
 * repeat. */
static bool relay(const struct arrival *arrival, const struct cm_message *message)
{
	uint32_t share = message->receiver_id >> SHARE_SHIFT;

	if (cm_is_request(message->type))
		return !is_our_request(arrival, message) &&
		       local_conn_relay(LOCAL_LISTENER_FOR_REQUESTS, message->service_id,
					arrival) != -ECONNREFUSED;
	return share != manager->exchange.id_prefix >> SHARE_SHIFT &&
	       local_conn_relay(LOCAL_LISTENER_FOR_ANSWERS, share, arrival) != -ECONNREFUSED;
}

static void arrived(__attribute__((unused)) void *user, const struct mad_datagram *datagram)
{
	const struct ip_info *ip = &datagram->ip;
	const union adv_cm_address sender = address_of_gid(&ip->source);
	const struct arrival arrival = {
		.datagram = *datagram,
		.addresses = { ip->destination, ip->source,
			       address_is_link_local(&sender) ? ip->interface : 0 },
	};
	struct cm_message message;

	if (gid_is_multicast(&ip->destination) ||
	    !cm_decode(datagram->bytes + MAD_OFFSET, MAD_SIZE, &message))
		management_capture(datagram);
	else if (!relay(&arrival, &message))
		take(&arrival);
}

static void bounced(__attribute__((unused)) void *user, const union ibv_gid *remote, int error)
{
	if (error != ECONNREFUSED && error != EHOSTUNREACH && error != ENETUNREACH &&
	    error != EACCES)
		return;
	list_for_each(struct host, host, &manager->wire.hosts.all, in_hosts) {
		if (!gid_equals(&host->addresses.remote, remote))
			continue;
		host->peer.error = error;
		cm_peer_bounced(&manager->exchange, &host->peer,
				error == ECONNREFUSED ? CM_PEER_GONE : CM_NO_ROUTE, clock_now());
	}
}

/* A message that does not leave is as good as lost, and is repeated. */
void wire_send(struct cm_peer *peer, const uint8_t mad[CM_MAD_SIZE])
{
	struct host *host = host_of(peer);
	int ret = management_send(manager->wire.management, mad, &host->addresses.local,
				  &host->addresses.remote, (uint32_t)host->addresses.interface);

	if (ret)
		host->peer.error = -ret;
}

/* Starts at random, so that a dead process's numbers are seldom the next one's. */
static int claim_share(void)
{
	uint64_t start = random_u64() % SHARE_COUNT;
	int ret = -EADDRINUSE;

	for (unsigned i = 0; i < SHARE_COUNT && ret == -EADDRINUSE; i++) {
		const struct service share = { .id = (start + i) % SHARE_COUNT,
					       .reach = REACH_ALL };

		if (share.id > 0) /* a receiver of 0 is none */
			ret = local_listener_open(&manager->wire.local_listener,
						  LOCAL_LISTENER_FOR_ANSWERS, &share, take);
		if (ret == 0) {
			manager->exchange.id_prefix = (uint32_t)share.id << SHARE_SHIFT;
			manager->exchange.id_free_bits = (1U << SHARE_SHIFT) - 1;
		}
	}
	if (ret == -EADDRINUSE)
		return fail(ENOMEM, "%d processes of fabric '%s' connect to other hosts already",
			    SHARE_COUNT - 1, manager->settings.fabric);
	return ret;
}

/* Whether the peer may count on the connection. An XRC target outlives the process that accepted.
 */
static bool needs_disconnect(const struct cm_connection *connection, enum cm_state state)
{
	return (state == CM_REP_SENT || state == CM_REP_RECEIVED || state == CM_ESTABLISHED ||
		state == CM_DREQ_SENT) &&
	       !(connection->passive && connection->transport == CM_TRANSPORT_XRC);
}

void wire_register(struct cm_connection *connection, enum cm_state state)
{
	struct reaper *reaper = &manager->wire.reaper;
	const bool is_needed = needs_disconnect(connection, state);

	if (is_needed && !connection->registry_slot) {
		const struct registration entry = { host_of(connection->peer)->addresses,
						    connection->transaction, connection->local_id,
						    connection->remote_id, connection->theirs.qpn };

		connection->registry_slot = registry_add(&reaper->registry, reaper->token, &entry);
	} else if (!is_needed && connection->registry_slot) {
		registry_remove(&reaper->registry, connection->registry_slot, reaper->token);
		connection->registry_slot = 0;
	}
}

static void register_all(void)
{
	list_for_each(struct host, host, &manager->wire.hosts.all, in_hosts) {
		list_for_each(struct cm_connection, connection, &host->peer.connections, in_peer) {
			connection->registry_slot = 0;
			wire_register(connection, connection->state);
		}
	}
}

static int open_wire(enum port_need need)
{
	struct wire *wire = &manager->wire;

	if (wire->management)
		return 0;

	int ret = claim_share();

	if (ret == 0)
		ret = management_open(&manager->settings, &manager->reactor, arrived, bounced, NULL,
				      need, &wire->management);
	if (ret) {
		local_listener_close(&wire->local_listener);
		return ret;
	}
	wire->reaper = (struct reaper){ &manager->settings, &manager->reactor, &manager->timers,
					.moved = register_all };
	reaper_open(&wire->reaper);
	return 0;
}

/*
 * Bind the local listener first, or another reader could refuse a request that opening QP1 lets in.
 */
int wire_listen(struct wire_listener *listener, const struct service *service)
{
	int ret = local_listener_open(&listener->local_listener, LOCAL_LISTENER_FOR_REQUESTS,
				      service, take);

	if (ret)
		return ret;
	listener->service = *service;
	list_append(&manager->wire.listeners, &listener->in_wire);
	ret = open_wire(manager->settings.choice == LINK_UDP ? PORT_NEEDED : PORT_WANTED);
	if (ret)
		wire_stop_listening(listener);
	return ret;
}

void wire_stop_listening(struct wire_listener *listener)
{
	if (listener->local_listener.open)
		list_remove(&manager->wire.listeners, &listener->in_wire);
	local_listener_close(&listener->local_listener);
}

int wire_dial(const struct host_addresses *addresses, struct cm_peer **peer)
{
	int ret = open_wire(PORT_NEEDED);

	if (ret)
		return ret;

	struct host *host = host_get(addresses);

	if (!host)
		return fail(ENOMEM, "no memory for a peer");
	*peer = &host->peer;
	return 0;
}

bool wire_is_disconnecting(void)
{
	list_for_each(struct host, host, &manager->wire.hosts.all, in_hosts)
		list_for_each(struct cm_connection, connection, &host->peer.connections, in_peer)
			if (connection->state == CM_DREQ_SENT)
				return true;
	return false;
}

void wire_close(void)
{
	struct wire *wire = &manager->wire;

	hosts_clear();
	reaper_close(&wire->reaper);
	local_listener_close(&wire->local_listener);
	if (wire->management)
		management_close(wire->management);
	wire->management = NULL;
}
