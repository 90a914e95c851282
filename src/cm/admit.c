/* A request that has reached this process becomes an id, and an event of its listener's. */
#include "cm/address.h"
#include "cm/channel.h"
#include "cm/connect.h"
#include "cm/id.h"
#include "cm/ip_header.h"
#include "link/common/ip_route.h"

static enum ibv_qp_type qp_type_wanted(const struct cm_message *request)
{
	if (request->type == CM_SIDR_REQ)
		return IBV_QPT_UD;
	if (request->transport == CM_TRANSPORT_XRC)
		return IBV_QPT_XRC_RECV;
	return request->transport == CM_TRANSPORT_UC ? IBV_QPT_UC : IBV_QPT_RC;
}

static struct adv_cm_id *find_listener(struct cm_peer *peer, uint64_t service_id)
{
	if (peer->distant) {
		struct wire_listener *found =
			wire_find_listener(service_id, &host_of(peer)->addresses.local);

		return found ? container_of(found, struct adv_cm_id, wire_listener) : NULL;
	}

	struct local_listener *local_listener = local_conn_local_listener(peer);
	struct adv_cm_id *listener =
		local_listener ? container_of(local_listener, struct adv_cm_id, local_listener)
			       : NULL;

	return listener && listener->service.id == service_id ? listener : NULL;
}

/* Gives a request's id its addresses; false if they are not the listener's. */
static bool place(struct adv_cm_id *id, const struct adv_cm_id *listener,
		  const struct cm_connection *connection, const struct cm_message *request)
{
	if (id->port_space == SPACE_SERVICE) {
		id->source = address_of_gid(&connection->path.source);
		id->destination = address_of_gid(&connection->path.destination);
	} else if (!ip_header_read(request->private_data, &id->destination, &id->source)) {
		return false;
	}

	union ibv_gid called = address_gid(&id->source);

	address_set_port(&id->source, address_port(&listener->source));
	id->type_of_service = listener->type_of_service;
	id->distant = connection->peer->distant;
	if (id->distant && address_is_link_local(&id->destination))
		id->destination.v6.sin6_scope_id =
			(uint32_t)host_of(connection->peer)->addresses.interface;
	id->path = id_is_datagram(id) ? id_path_to(id, address_gid(&id->destination))
				      : connection->path;
	return service_reaches(&listener->service, &called) && id_attach(id);
}

static bool joins(const struct host_addresses *ip, union ibv_gid local, union ibv_gid remote)
{
	return gid_equals(&ip->local, &local) && gid_equals(&ip->remote, &remote);
}

/* A request from the wire must not aim our QP at a third host, or ask for more than fits. */
static enum cm_admission check_way_back(const struct adv_cm_id *id,
					struct cm_connection *connection)
{
	const struct host_addresses *ip = &host_of(connection->peer)->addresses;
	struct ip_route route;

	if (!joins(ip, id->path.source, id->path.destination) ||
	    !joins(ip, address_gid(&id->source), address_gid(&id->destination)))
		return CM_REFUSE_ADDRESSES;
	if (ip_route_find(&ip->local, &ip->remote, (uint32_t)ip->interface, &route))
		return CM_ADMIT_LATER;
	if (id_is_datagram(id) || connection->path.mtu <= route.mtu)
		return CM_ADMIT;
	connection->path.mtu = (uint8_t)route.mtu;
	return CM_REFUSE_MTU;
}

enum cm_admission connect_admit(struct cm_connection *connection, const struct cm_message *request)
{
	struct adv_cm_id *listener = find_listener(connection->peer, request->service_id);
	enum ibv_qp_type qp_type = qp_type_wanted(request);

	if (!listener)
		return CM_REFUSE_NO_LISTENER;
	if (listener->qp_type && listener->qp_type != qp_type)
		return CM_REFUSE;
	if (listener->backlog_left == 0)
		return CM_ADMIT_LATER;

	struct adv_cm_id *id = id_new(listener->channel, listener->port_space, qp_type);

	if (!id)
		return CM_ADMIT_LATER;

	enum cm_admission admission =
		place(id, listener, connection, request) ? CM_ADMIT : CM_REFUSE_NO_LISTENER;

	if (admission == CM_ADMIT && id->distant)
		admission = check_way_back(id, connection);

	struct event *event =
		admission == CM_ADMIT ? event_add(listener, ADV_CM_CONNECT_REQUEST, 0) : NULL;

	if (!event) {
		adv_cm_destroy(id);
		return admission == CM_ADMIT ? CM_ADMIT_LATER : admission;
	}
	listener->backlog_left--;
	id->state = ID_CONNECTING;
	id->unreported = true;
	id->connection = connection;
	connection->owner = id;
	event->request = id;
	event->content.handle = id->handle;
	id_read_params(id, &event->content.params, request);
	return CM_ADMIT;
}
