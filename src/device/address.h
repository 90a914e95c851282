/* Address handles, and the 40 bytes that come before a datagram. */
#pragma once

#include "device/context.h"

struct ah {
	struct ibv_ah ibv;
	struct object object;
	union ibv_gid source;
	struct ibv_global_route route;
};

/* For a QP's path or an address handle. */
int address_check(const struct context *context, const struct ibv_ah_attr *attr);
bool gid_is_multicast(const union ibv_gid *gid);

struct ibv_ah *ah_create(struct ibv_pd *pd, struct ibv_ah_attr *attr);
int ah_destroy(struct ibv_ah *ibv_ah);
int ah_attr_from_completion(struct ibv_context *ibv_context, uint8_t port, struct ibv_wc *wc,
			    struct ibv_grh *grh, struct ibv_ah_attr *attr);

/* An IPv6 header, or 20 zero bytes and an IPv4 header, as RoCEv2 adapters give them. */
void grh_write(uint8_t grh[GRH_SIZE], const struct ah *ah, uint32_t payload);
/* `route` gets the destination. Returns whether it is IPv4. */
bool grh_read(const uint8_t grh[GRH_SIZE], union ibv_gid *source, struct ibv_global_route *route);
