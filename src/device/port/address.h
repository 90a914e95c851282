/*
 * Address handles, and finding which link an address leads to. ibv_create_ah() and ibv_modify_qp()
 * call this.
 */
#pragma once

#include "device/context/context.h"

struct ah {
	struct ibv_ah ibv;
	struct object object;
	struct route route;
};

/* Checks the address of a QP or an address handle. */
int address_check(const struct context *context, const struct ibv_ah_attr *attr);
struct ip_info address_ip_info(const struct context *context, const struct ibv_ah_attr *attr);
/* Call under the lock, after address_check(). `mtu` is in bytes, or 0 for the largest that fits. */
int address_resolve(struct shard *shard, const struct ibv_ah_attr *attr, uint32_t mtu,
		    struct route *route);

/* A digest of a QP's two GIDs, in its own order or in its peer's. 0 if the QP has no GRH. */
uint32_t address_digest(const struct context *context, const struct ibv_ah_attr *attr,
			bool as_peer);

struct ibv_ah *ah_create(struct ibv_pd *pd, struct ibv_ah_attr *attr);
int ah_destroy(struct ibv_ah *ibv_ah);
int ah_attr_from_completion(struct ibv_context *ibv_context, uint8_t port, struct ibv_wc *wc,
			    struct ibv_grh *grh, struct ibv_ah_attr *attr);
