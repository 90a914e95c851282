#include "device/memory/domain.h"

#include <stdlib.h>

struct ibv_pd *pd_alloc(struct ibv_context *ibv_context)
{
	struct context *context = context_of(ibv_context);
	struct pd *pd = NULL;

	if (!context_enter(context))
		return NULL;
	if (context_check_room(context, OBJECT_PD, MAX_PD) == 0) {
		pd = calloc(1, sizeof(*pd));
		if (!pd)
			error_describe(ENOMEM, "no memory for a PD");
	}
	if (pd) {
		context->last_pd = context->last_pd % UINT32_MAX + 1;
		pd->ibv = (struct ibv_pd){ .context = ibv_context, .handle = context->last_pd };
		context_add(context, OBJECT_PD, &pd->object);
	}
	context_leave(context);
	return pd ? &pd->ibv : NULL;
}

static int check_parent(const struct ibv_context *context,
			const struct ibv_parent_domain_init_attr *attr)
{
	if (attr->comp_mask & ~(uint32_t)(IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
					  IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT))
		return fail(EOPNOTSUPP, "unknown attributes %#x of a parent domain",
			    attr->comp_mask);
	if (!attr->pd || attr->pd->context != context || pd_of(attr->pd)->parent.pd ||
	    (attr->td && attr->td->context != context))
		return fail(EINVAL,
			    "a parent domain takes a plain PD and a thread domain of its context");
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS &&
	    (!attr->alloc || !attr->free))
		return fail(EINVAL, "a parent domain's allocator needs both its functions");
	return 0;
}

/* `step` is 1 or -1. */
static void count_use(const struct pd *pd, int step)
{
	if (pd->parent.pd)
		pd_of(pd->parent.pd)->users += (uint32_t)step;
	if (pd->parent.td)
		pd_thread_domain(pd)->users += (uint32_t)step;
}

static int add_parent(struct context *context, struct pd *pd)
{
	const int ret = context_check_room(context, OBJECT_PD, MAX_PD);

	if (ret == 0) {
		context_add(context, OBJECT_PD, &pd->object);
		count_use(pd, 1);
	}
	return ret;
}

struct ibv_pd *pd_alloc_parent(struct ibv_context *ibv_context,
			       struct ibv_parent_domain_init_attr *attr)
{
	struct context *context = context_of(ibv_context);

	if (check_parent(ibv_context, attr))
		return NULL;

	struct pd *pd = calloc(1, sizeof(*pd));

	if (!pd)
		return fail_null(ENOMEM, "no memory for a parent domain");
	pd->ibv = *attr->pd;
	pd->parent.pd = attr->pd;
	pd->parent.td = attr->td;
	/* An older program's struct ends before these. */
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS) {
		pd->parent.alloc = attr->alloc;
		pd->parent.free = attr->free;
	}
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)
		pd->parent.pd_context = attr->pd_context;
	if (context_enter(context) && context_leave_with(context, add_parent(context, pd)) == 0)
		return &pd->ibv;
	free(pd);
	return NULL;
}

int pd_dealloc(struct ibv_pd *ibv_pd)
{
	struct context *context = context_of(ibv_pd->context);
	struct pd *pd = pd_of(ibv_pd);

	if (!context_enter(context))
		return EIO;
	if (pd->users > 0)
		return context_leave_with(
			context, fail(EBUSY, "the PD still has %u objects in it", pd->users));
	count_use(pd, -1);
	context_remove(context, OBJECT_PD, &pd->object);
	free(pd);
	return context_leave_with(context, 0);
}

struct ibv_td *td_alloc(struct ibv_context *ibv_context, struct ibv_td_init_attr *attr)
{
	if (attr->comp_mask)
		return fail_null(EINVAL, "unknown attributes %#x of a thread domain",
				 attr->comp_mask);

	struct td *td = calloc(1, sizeof(*td));

	if (!td)
		return fail_null(ENOMEM, "no memory for a thread domain");
	td->ibv.context = ibv_context;
	if (context_adopt(context_of(ibv_context), OBJECT_TD, MAX_PD, &td->object, NULL) == 0)
		return &td->ibv;
	free(td);
	return NULL;
}

int td_dealloc(struct ibv_td *ibv_td)
{
	struct context *context = context_of(ibv_td->context);
	struct td *td = container_of(ibv_td, struct td, ibv);

	if (!context_enter(context))
		return EIO;
	if (td->users > 0)
		return context_leave_with(
			context,
			fail(EBUSY, "the thread domain is in %u parent domains", td->users));
	context_remove(context, OBJECT_TD, &td->object);
	free(td);
	return context_leave_with(context, 0);
}

/* The resource type is 0, the number of no driver. */
void *pd_alloc_queue(struct pd *pd, size_t size, bool *is_custom)
{
	void *queue = pd->parent.alloc ? pd->parent.alloc(&pd->ibv, pd->parent.pd_context, size,
							  CACHE_LINE, 0)
				       : NULL;

	*is_custom = pd->parent.alloc && (intptr_t)queue != -1; /* IBV_ALLOCATOR_USE_DEFAULT */
	return *is_custom ? queue : malloc(size);
}

void pd_free_queue(struct pd *pd, void *queue, bool is_custom)
{
	if (!is_custom)
		free(queue);
	else
		pd->parent.free(&pd->ibv, pd->parent.pd_context, queue, 0);
}
