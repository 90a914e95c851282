/*
 * Memory regions. One belongs to a domain, and is registered with the library on an endpoint
 * when a peer of that endpoint first asks what its key stands for.
 */
#pragma once

#include "fabric/domain.h"

struct endpoint;

/* What a region's 8-byte key stands for. It travels as it is, with its numbers little-endian. */
struct grant {
	struct adv_key key;
	uint64_t base;	 /* the remote address of the region's first byte */
	uint64_t access; /* ADV_REMOTE_* */
};

extern struct fi_ops_mr region_ops;

int region_grant(struct endpoint *ep, uint64_t key, struct grant *grant);
/* Before the library's endpoint is closed, which releases its registrations. */
void regions_forget_endpoint(struct endpoint *ep);
