#include "device/memory.h"

#include "adverb/device.h"

#include <stdlib.h>

enum {
	/* A slot rests behind this many others, so a key comes back only after 2^24 registrations.
	 */
	RESTING_MRS = 1024,
	KEY_TAG_MASK = (1 << KEY_TAG_BITS) - 1,
	KNOWN_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		       IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED |
		       IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE,
};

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

int pd_dealloc(struct ibv_pd *ibv_pd)
{
	struct context *context = context_of(ibv_pd->context);
	struct pd *pd = pd_of(ibv_pd);

	if (!context_enter(context))
		return EIO;
	if (pd->users > 0)
		return context_leave_with(
			context, fail(EBUSY, "the PD still has %u MRs, QPs or SRQs", pd->users));
	context_remove(context, OBJECT_PD, &pd->object);
	free(pd);
	return context_leave_with(context, 0);
}

static int check_access(unsigned access)
{
	if (access & ~(unsigned)KNOWN_ACCESS)
		return fail(EINVAL, "unknown access flags %#x", access & ~(unsigned)KNOWN_ACCESS);
	if (access & IBV_ACCESS_ON_DEMAND)
		return fail(EOPNOTSUPP, "the device does not offer on-demand paging");
	if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) &&
	    !(access & IBV_ACCESS_LOCAL_WRITE))
		return fail(EINVAL, "remote write or atomic access needs IBV_ACCESS_LOCAL_WRITE");
	return 0;
}

/* Gives the MR its key. Nothing is pinned, and nothing is allocated. */
static struct mr *take_slot(struct context *context, struct ibv_pd *pd)
{
	struct mr *mr;

	if (context_check_room(context, OBJECT_MR, MAX_MR))
		return NULL;
	if (context->free_mr_count < RESTING_MRS && context->mrs_touched < MAX_MR) {
		mr = &context->mrs[++context->mrs_touched];
	} else {
		mr = container_of(context->free_mrs.first, struct mr, object.node);
		list_remove(&context->free_mrs, &mr->object.node);
		context->free_mr_count--;
	}

	uint32_t index = (uint32_t)(mr - context->mrs);
	uint32_t first_tag = (index * context->key_salt) >> (32 - KEY_TAG_BITS);
	uint32_t key = index << KEY_TAG_BITS | ((first_tag + mr->uses++) & KEY_TAG_MASK);

	mr->ibv = (struct ibv_mr){
		.context = pd->context, .pd = pd, .handle = index, .lkey = key, .rkey = key
	};
	pd_of(pd)->users++;
	context_add(context, OBJECT_MR, &mr->object);
	return mr;
}

static void give_back_slot(struct context *context, struct mr *mr)
{
	pd_of(mr->ibv.pd)->users--;
	context_remove(context, OBJECT_MR, &mr->object);
	list_append(&context->free_mrs, &mr->object.node);
	context->free_mr_count++;
}

static void publish(struct context *context, const struct mr *mr, uint64_t iova, unsigned access,
		    bool is_segment)
{
	struct region *region = &context->rights->regions[mr->ibv.handle];

	store_relaxed(&region->pd, mr->ibv.pd->handle);
	store_relaxed(&region->access, access);
	store_relaxed(&region->is_segment, is_segment);
	store_relaxed(&region->iova, access & IBV_ACCESS_ZERO_BASED ? 0 : iova);
	store_relaxed(&region->length, mr->ibv.length);
	store_relaxed(&region->base, (uintptr_t)mr->ibv.addr);
	store_release(&region->key, mr->ibv.lkey);
}

struct ibv_mr *mr_register(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			   unsigned access)
{
	struct context *context = context_of(pd->context);

	if (check_access(access))
		return NULL;
	if (length > UINTPTR_MAX - (uintptr_t)address || length > UINT64_MAX - iova)
		return fail_null(EINVAL, "a region of %zu bytes at %p wraps around", length,
				 address);
	if (!address && length > 0)
		return fail_null(EFAULT, "a region of %zu bytes starts at NULL", length);
	if (!context_enter(context))
		return NULL;

	struct mr *mr = take_slot(context, pd);

	if (mr) {
		mr->ibv.addr = address;
		mr->ibv.length = length;
		publish(context, mr, iova, access, false);
	}
	context_leave(context);
	return mr ? &mr->ibv : NULL;
}

EXPORT struct ibv_mr *adv_device_alloc_mr(struct ibv_pd *pd, size_t length, unsigned access)
{
	if (!adv_device_owns(pd->context))
		return fail_null(EOPNOTSUPP, "the PD is another device's");
	if (length == 0)
		return fail_null(EINVAL, "cannot allocate 0 bytes");

	struct context *context = context_of(pd->context);

	if (check_access(access) || !context_enter(context))
		return NULL;

	struct mr *mr = take_slot(context, pd);

	if (mr && link_alloc_segment(context->link, mr->ibv.lkey, length,
				     access & IBV_ACCESS_REMOTE_WRITE, &mr->ibv.addr)) {
		give_back_slot(context, mr);
		mr = NULL;
	}
	if (mr) {
		mr->ibv.length = length;
		publish(context, mr, (uintptr_t)mr->ibv.addr, access, true);
	}
	context_leave(context);
	return mr ? &mr->ibv : NULL;
}

int mr_deregister(struct ibv_mr *ibv_mr)
{
	struct context *context = context_of(ibv_mr->context);
	struct mr *mr = container_of(ibv_mr, struct mr, ibv);

	if (!context_enter(context))
		return EIO;

	struct region *region = &context->rights->regions[mr - context->mrs];
	uint32_t key = load_relaxed(&region->key);

	if (key == 0)
		return context_leave_with(context, fail(EINVAL, "the MR is deregistered already"));
	store_relaxed(&region->key, 0);
	/* A peer that reads what the program stores from now on also sees the key dead. */
	atomic_thread_fence(memory_order_release);
	if (load_relaxed(&region->is_segment))
		link_free_segment(context->link, key);
	else if (load_relaxed(&region->access) & IBV_ACCESS_REMOTE_WRITE)
		link_fence_key(context->link, key);
	give_back_slot(context, mr);
	return context_leave_with(context, 0);
}
