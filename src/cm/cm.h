/*
 * The connection manager, as the kernel's rdma_cm offers it: ids on event channels. It is exported
 * for the preload, and is no public interface. Calls return 0 or a negative errno, and
 * adv_device_last_error() says why.
 */
#pragma once

#include "diagnose/calls.h"

#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <stdbool.h>

struct adv_cm_channel;
struct adv_cm_id;

union adv_cm_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Numbered as librdmacm's RDMA_CM_EVENT_ constants. */
enum adv_cm_event_type {
	ADV_CM_ADDR_RESOLVED = 0,
	ADV_CM_ADDR_ERROR = 1,
	ADV_CM_ROUTE_RESOLVED = 2,
	ADV_CM_ROUTE_ERROR = 3,
	ADV_CM_CONNECT_REQUEST = 4,
	ADV_CM_CONNECT_RESPONSE = 5,
	ADV_CM_UNREACHABLE = 7,
	ADV_CM_REJECTED = 8,
	ADV_CM_ESTABLISHED = 9,
	ADV_CM_DISCONNECTED = 10,
	ADV_CM_DEVICE_REMOVAL = 11,
	ADV_CM_MULTICAST_JOIN = 12,
	ADV_CM_TIMEWAIT_EXIT = 15,
	ADV_CM_USER = 18,
	ADV_CM_INTERNAL = 19,
};

enum adv_cm_option {
	ADV_CM_TYPE_OF_SERVICE,
	ADV_CM_REUSE_ADDRESS,
	ADV_CM_ONE_FAMILY,
	ADV_CM_ACK_TIMEOUT,
};

struct adv_cm_data {
	uint8_t length;
	uint8_t bytes[UINT8_MAX];
};

/* Depths are always those of the side that holds the structure. */
struct adv_cm_params {
	uint32_t qpn;
	uint8_t responder_resources, initiator_depth;
	uint8_t retry_count, rnr_retry_count;
	bool flow_control, srq;
	struct adv_cm_data data;
};

struct adv_cm_event {
	enum adv_cm_event_type type;
	int status;	 /* a negative errno, or a reject's reason */
	uint64_t cookie; /* the id's; for a request the listener's, for a join the group's */
	uint32_t handle; /* for a request, the new id's */
	bool datagram;	 /* the id is for UD, so `address` and `qkey` count */
	struct adv_cm_params params;
	struct ibv_ah_attr address;
	uint32_t qkey;
	uint64_t argument; /* from adv_cm_post() */
};

struct adv_cm_route {
	union adv_cm_address source, destination;
	__be64 guid; /* 0 while the id is not tied to the device */
	uint8_t port;
	uint16_t pkey;
	union ibv_gid source_gid, destination_gid;
	bool resolved; /* the rest counts */
	uint32_t flow_label;
	uint8_t traffic_class, hop_limit, packet_lifetime;
	enum ibv_mtu mtu;
};

/*
 * Returns a channel's descriptor, which is readable while events wait. The caller closes it, after
 * adv_cm_close(). `flags` may have O_CLOEXEC and O_NONBLOCK.
 */
int adv_cm_open(int flags);
/* Destroys the channel's ids. False, and nothing happens, in a child that borrows our memory. */
bool adv_cm_close(int fd);
/* Waits as read(2) would on the descriptor, and can be cancelled. */
int adv_cm_next_event(int fd, struct adv_cm_event *event);

/*
 * These two enclose a program's call, outside the lock. The first fails if a fault says so. The
 * second traces or explains `result`, and returns it.
 */
int adv_cm_admit(enum call call);
int adv_cm_outcome(enum call call, uint32_t handle, int result);

/* Every call below is made between these two. A channel inherited through fork gives EACCES. */
void adv_cm_lock(void);
void adv_cm_unlock(void);

int adv_cm_find_channel(int fd, struct adv_cm_channel **channel);
int adv_cm_find(const struct adv_cm_channel *channel, uint32_t handle, struct adv_cm_id **id);

/* `port_space` is an RDMA_PS_ value. Only RDMA_PS_IB heeds `qp_type`. */
int adv_cm_create(struct adv_cm_channel *channel, uint16_t port_space, enum ibv_qp_type qp_type,
		  uint64_t cookie, uint32_t *handle);
/* These two return how many of the id's events have been taken. */
uint32_t adv_cm_destroy(struct adv_cm_id *id);
uint32_t adv_cm_migrate(struct adv_cm_id *id, struct adv_cm_channel *channel);
int adv_cm_set_option(struct adv_cm_id *id, enum adv_cm_option option, int value);
/* Queues an event of type ADV_CM_USER or ADV_CM_INTERNAL. */
int adv_cm_post(struct adv_cm_id *id, enum adv_cm_event_type type, int status, uint64_t argument);

int adv_cm_bind(struct adv_cm_id *id, const union adv_cm_address *address);
int adv_cm_listen(struct adv_cm_id *id, uint32_t backlog);
/* A `source` of family 0 leaves the choice to us. */
int adv_cm_resolve_address(struct adv_cm_id *id, const union adv_cm_address *source,
			   const union adv_cm_address *destination);
int adv_cm_resolve_route(struct adv_cm_id *id);
void adv_cm_query_route(const struct adv_cm_id *id, struct adv_cm_route *route);
/* What moves the id's QP to attr->qp_state. Returns the attribute mask. */
int adv_cm_qp_attributes(const struct adv_cm_id *id, struct ibv_qp_attr *attr);

int adv_cm_connect(struct adv_cm_id *id, const struct adv_cm_params *params);
/* A request's id reports nothing until this gives it a cookie. */
int adv_cm_accept(struct adv_cm_id *id, const struct adv_cm_params *params, uint64_t cookie);
/* The active side's answer to ADV_CM_CONNECT_RESPONSE. */
int adv_cm_establish(struct adv_cm_id *id);
/* A `reason` of 0 stands for the usual one. */
int adv_cm_reject(struct adv_cm_id *id, uint8_t reason, const struct adv_cm_data *data);
int adv_cm_notify(struct adv_cm_id *id, enum ibv_event_type event);
int adv_cm_disconnect(struct adv_cm_id *id);

int adv_cm_join(struct adv_cm_id *id, const union adv_cm_address *address, uint64_t cookie,
		uint32_t *handle);
int adv_cm_leave(const struct adv_cm_channel *channel, uint32_t handle, uint32_t *events_taken);
