/* The way from one of our devices to one of a peer's. */
#pragma once

#include "msg/transport/verbs/nic.h"

/* The later, the better. Any two adapters, or two that share memory, are taken as equally good. */
enum path_kind {
	PATH_NONE,
	PATH_UDP,   /* between two software devices */
	PATH_MIXED, /* RoCEv2 between a software device and an adapter */
	PATH_ADAPTERS,
	PATH_SHARED_MEMORY,
};

struct path {
	enum path_kind kind;
	union ibv_gid gid, peer_gid;
	uint8_t gid_index;
	uint8_t mtu; /* enum ibv_mtu */
};

/* What to say of the device in a hello that goes over this socket. */
struct reach path_advertise(const struct nic *nic, const struct socket_ends *ends);
/* By what the two say alone, with no look at the routes. */
enum path_kind path_kind_between(const struct reach *ours, const struct reach *theirs);
/* For the end that chooses. Its kind is PATH_NONE if there is no way. */
struct path path_find(const struct nic *nic, const struct socket_ends *ends,
		      const struct reach *theirs);
/* Looks up the GID's index and the MTU, as they are now. */
int path_survey(const struct nic *nic, struct path *path);
/* Ours, less a QP's own part. */
struct qp_address path_address(const struct nic *nic, const struct path *path);
/* Takes the QP to RTS. */
int path_connect_qp(struct nic *nic, const struct path *path, struct ibv_qp *qp, uint32_t psn,
		    const struct qp_address *peer);
