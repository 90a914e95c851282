/* Protection domains and memory regions. */
#pragma once

#include "device/context.h"

struct pd {
	struct ibv_pd ibv; /* its handle is the number that regions and QPs carry */
	struct object object;
	uint32_t users;
};

struct mr {
	struct ibv_mr ibv;
	struct object object; /* or its place among the free ones */
	uint32_t uses;
};

static inline struct pd *pd_of(struct ibv_pd *pd)
{
	return container_of(pd, struct pd, ibv);
}

struct ibv_pd *pd_alloc(struct ibv_context *ibv_context);
int pd_dealloc(struct ibv_pd *ibv_pd);
struct ibv_mr *mr_register(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			   unsigned access);
int mr_deregister(struct ibv_mr *ibv_mr);
