/* Address handles, and where an address leads. */
#pragma once

#include "device/context/context.h"

struct ah {
	struct ibv_ah ibv;
	struct object object;
	struct route route;
};

/* For a QP's path or an address handle. */
int address_check(const struct context *context, const struct ibv_ah_attr *attr);
struct ip_info address_ip_info(const struct context *context, const struct ibv_ah_attr *attr);
/* Under the lock, after the check. `mtu` is in bytes, or 0 for the largest that fits. */
int address_resolve(struct shard *shard, const struct ibv_ah_attr *attr, uint32_t mtu,
		    struct route *route);

/* Of a QP's two GIDs, as it sees them or as its peer should. 0 if it has no GRH. */
uint32_t address_digest(const struct context *context, const struct ibv_ah_attr *attr,
			bool as_peer);

struct ibv_ah *ah_create(struct ibv_pd *pd, struct ibv_ah_attr *attr);
int ah_destroy(struct ibv_ah *ibv_ah);
int ah_attr_from_completion(struct ibv_context *ibv_context, uint8_t port, struct ibv_wc *wc,
			    struct ibv_grh *grh, struct ibv_ah_attr *attr);
