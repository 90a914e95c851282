/*
 * An id, which is what an rdma_cm_id stands for, and the calls on it that the files of cm/ share.
 */
#pragma once

#include "cm/address.h"
#include "cm/wire/wire.h"
#include "device/port/devices.h"

enum { DATAGRAM_QKEY = 0x01234567 };
/* The port space of an id that has a bare service ID, and no ports or IP header. */
enum { SPACE_SERVICE = 0 };

enum id_state {
	ID_IDLE,
	ID_BOUND,
	ID_LISTENING,
	ID_ADDRESS_RESOLVED,
	ID_ROUTE_RESOLVED,
	ID_CONNECTING, /* or any later stage: the connection knows which */
};

struct adv_cm_id {
	uint32_t handle;
	uint64_t cookie;
	struct adv_cm_channel *channel;
	struct list_node in_channel, in_manager;
	struct list events, groups;
	uint32_t events_taken;
	bool unreported; /* a request whose event still waits */

	enum id_state state;
	uint16_t port_space;
	enum ibv_qp_type qp_type;
	bool reuse_address;
	bool one_family, one_family_set;
	uint8_t type_of_service;
	uint8_t ack_timeout;
	bool ack_timeout_set;

	union adv_cm_address source, destination;
	const struct device *device; /* NULL while it is tied to none */
	uint8_t gid_index;
	bool distant; /* the destination is reached over the wire */
	enum ibv_mtu mtu;
	struct cm_path path;
	uint32_t psn;

	struct service service; /* what `claim` holds, or a bare one */
	int claim;
	bool claim_shared;
	bool has_source_port;

	struct local_listener local_listener;
	struct wire_listener wire_listener;
	uint32_t backlog_left;
	struct cm_connection *connection;
	struct timer redial;
	int64_t first_dialled;
};

/* NULL if memory is short. */
struct adv_cm_id *id_new(struct adv_cm_channel *channel, uint16_t port_space,
			 enum ibv_qp_type qp_type);

static inline bool id_is_datagram(const struct adv_cm_id *id)
{
	return id->qp_type == IBV_QPT_UD;
}

static inline uint64_t id_service_id(const struct adv_cm_id *id, uint16_t port)
{
	return (uint64_t)id->port_space << 16 | port;
}

static inline uint64_t id_wanted_service(const struct adv_cm_id *id)
{
	return id->port_space == SPACE_SERVICE ? id->service.id
					       : id_service_id(id, address_port(&id->destination));
}

/* bind.c */
int id_bind(struct adv_cm_id *id, const union adv_cm_address *address, bool outgoing);
/* On id->service. */
int id_listen(struct adv_cm_id *id, uint32_t backlog);
void id_unbind(struct adv_cm_id *id);
/* Ties the id to the device, at its source address. False if that is not this host's. */
bool id_attach(struct adv_cm_id *id);
/* Describes why id_attach() has failed. */
int id_refuse_address(const struct adv_cm_id *id);

/* resolve.c */
/* Finds the way to the id's destination, and its source if that is a wildcard. */
int id_resolve(struct adv_cm_id *id);
/* The way from the id's source to a GID. */
struct cm_path id_path_to(const struct adv_cm_id *id, union ibv_gid destination);

/* connect.c */
/* Sends the RTU, with private data if `data` is not NULL. */
int id_confirm(struct adv_cm_id *id, const struct adv_cm_data *data);
void id_read_params(const struct adv_cm_id *id, struct adv_cm_params *params,
		    const struct cm_message *message);

/* attributes.c */
struct ibv_ah_attr id_address_vector(const struct adv_cm_id *id, const struct cm_path *path);

/* multicast.c */
void id_leave_groups(struct adv_cm_id *id);
