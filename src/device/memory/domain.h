/*
 * Protection domains, thread domains, and the parent domains that combine the two. MRs, QPs, CQs
 * and SRQs are created in them.
 */
#pragma once

#include "device/context/context.h"

struct td {
	struct ibv_td ibv;
	struct object object;
	uint32_t users;
	uint32_t qp_count;
	struct shard *shard; /* of its QPs, while it has any */
};

struct pd {
	struct ibv_pd ibv; /* its handle is the number that regions and QPs carry */
	struct object object;
	uint32_t users;
	/*
	 * Set in a parent domain, which has the handle of parent.pd and so gives the same
	 * protection.
	 */
	struct ibv_parent_domain_init_attr parent;
};

static inline struct pd *pd_of(struct ibv_pd *pd)
{
	return container_of(pd, struct pd, ibv);
}

/* NULL unless `pd` is a parent domain with a thread domain. */
static inline struct td *pd_thread_domain(const struct pd *pd)
{
	return pd->parent.td ? container_of(pd->parent.td, struct td, ibv) : NULL;
}

struct ibv_pd *pd_alloc(struct ibv_context *ibv_context);
struct ibv_pd *pd_alloc_parent(struct ibv_context *ibv_context,
			       struct ibv_parent_domain_init_attr *attr);
int pd_dealloc(struct ibv_pd *ibv_pd);
struct ibv_td *td_alloc(struct ibv_context *ibv_context, struct ibv_td_init_attr *attr);
int td_dealloc(struct ibv_td *ibv_td);

/* Memory for a queue, from a parent domain's allocator if that gives any. Sets *is_custom. */
void *pd_alloc_queue(struct pd *pd, size_t size, bool *is_custom);
void pd_free_queue(struct pd *pd, void *queue, bool is_custom);
