#include "msg/mem.h"

#include "msg/endpoint.h"
#include "util/random.h"

#include <stdlib.h>

bool mem_holds(const struct adv_mem *mem, const struct iovec *iov, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (iov[i].iov_len > 0 &&
		    !range_fits((uintptr_t)iov[i].iov_base - (uintptr_t)mem->region.base,
				iov[i].iov_len, mem->region.length))
			return false;
	return true;
}

struct adv_mem *mem_named(struct adv_ep *ep, uint64_t name)
{
	list_for_each(struct adv_mem, mem, &ep->named_mems, in_named)
		if (mem->name == name)
			return mem;
	return NULL;
}

/* With `base` NULL it allocates. */
static int make_mem(struct adv_ep *ep, void *base, size_t length, uint32_t access,
		    struct adv_mem **out)
{
	const bool device_does_atomics = ep->nics.count == 1 && nic_has_atomics(&ep->nics.nics[0]);
	/* A put is complete before any message can announce it, so its bytes need no order. */
	unsigned verbs_access =
		IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING |
		(access & ADV_REMOTE_READ ? IBV_ACCESS_REMOTE_READ : 0U) |
		(access & ADV_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0U) |
		(access & ADV_REMOTE_ATOMIC && device_does_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0U);

	if (access & ~(ADV_REMOTE_READ | ADV_REMOTE_WRITE | ADV_REMOTE_ATOMIC))
		return fail(EINVAL, "unknown access flags %#x", access);
	if (length == 0 || !out)
		return fail(EINVAL,
			    "registering needs at least one byte, and a place for the handle");

	struct adv_mem *mem = calloc(1, sizeof(*mem));

	if (!mem)
		return fail(ENOMEM, "no memory for a registration");

	int ret = base ? region_register(&ep->nics, base, length, verbs_access, &mem->region)
		       : region_allocate(&ep->nics, length, verbs_access, &mem->region);

	/* Read-only memory can still be the source of a put, or of a peer's get. */
	if (ret == -EFAULT && base && !(access & (ADV_REMOTE_WRITE | ADV_REMOTE_ATOMIC)))
		ret = region_register(&ep->nics, base, length,
				      verbs_access & ~(unsigned)IBV_ACCESS_LOCAL_WRITE,
				      &mem->region);
	if (ret) {
		free(mem);
		return ret;
	}
	mem->ep = ep;
	mem->access = access;
	list_append(&ep->mems, &mem->in_endpoint);
	if (access & ADV_REMOTE_ATOMIC && !device_does_atomics) {
		mem->name = random_u64() | 1;
		list_append(&ep->named_mems, &mem->in_named);
	}
	*out = mem;
	return 0;
}

EXPORT int adv_mem_register(struct adv_ep *ep, void *buf, size_t len, uint32_t access,
			    struct adv_mem **mem)
{
	if (!buf)
		return fail(EINVAL, "the memory to register is NULL");
	endpoint_enter(ep);
	return (int)endpoint_leave(ep, make_mem(ep, buf, len, access, mem));
}

EXPORT int adv_mem_alloc(struct adv_ep *ep, size_t len, uint32_t access, void **buf,
			 struct adv_mem **mem)
{
	if (!buf)
		return fail(EINVAL, "allocating needs a place for the address");
	endpoint_enter(ep);

	int ret = make_mem(ep, NULL, len, access, mem);

	if (ret == 0)
		*buf = (*mem)->region.base;
	return (int)endpoint_leave(ep, ret);
}

EXPORT int adv_mem_key(struct adv_mem *mem, struct adv_key *key)
{
	if (!mem || !key)
		return fail(EINVAL, "making a key needs memory and a place for the key");

	struct remote_key remote = { .incarnation = mem->ep->incarnation,
				     .address = (uintptr_t)mem->region.base,
				     .length = mem->region.length,
				     .access = mem->access,
				     .region = mem->name };

	for (uint32_t i = 0; i < mem->ep->nics.count; i++)
		remote.rkeys[i] = mem->region.mrs[i] ? mem->region.mrs[i]->rkey : 0;
	key_encode(key, &remote);
	return 0;
}

void mem_free(struct adv_mem *mem)
{
	region_release(&mem->ep->nics, &mem->region);
	list_remove(&mem->ep->mems, &mem->in_endpoint);
	if (mem->name)
		list_remove(&mem->ep->named_mems, &mem->in_named);
	free(mem);
}

/* Releasing allocated memory frees it, so it counts whether an operation named it or not. */
static bool mem_is_in_use(const struct adv_mem *mem)
{
	const struct op_pool *pool = &mem->ep->ops;

	for (uint32_t i = 0; mem->region.origin != REGION_BORROWED && i < pool->touched; i++) {
		struct op *op = &pool->ops[i];

		if (op->state == OP_POSTED)
			op_promote(op);

		for (uint32_t n = 0;
		     op->state != OP_FREE && op->state != OP_DONE && n < op->buffer.count; n++)
			if ((uintptr_t)op->buffer.pieces[n].base - (uintptr_t)mem->region.base <
			    mem->region.length)
				return true;
	}
	return mem->users > 0;
}

EXPORT int adv_mem_release(struct adv_mem *mem)
{
	if (!mem)
		return fail(EINVAL, "the memory to release is NULL");

	struct adv_ep *ep = mem->ep;

	endpoint_enter(ep);
	if (mem_is_in_use(mem))
		return (int)endpoint_leave(ep, fail(EBUSY, "an operation still uses the memory"));
	mem_free(mem);
	return (int)endpoint_leave(ep, 0);
}
