/* The calls of adverb.h that register memory. */
#include "msg/api/endpoint.h"

enum { ALL_ACCESS = ADV_REMOTE_READ | ADV_REMOTE_WRITE | ADV_REMOTE_ATOMIC };

static int check(size_t length, uint32_t access, struct adv_mem *const *mem)
{
	if (access & ~(uint32_t)ALL_ACCESS)
		return fail(EINVAL, "unknown access flags %#x", access);
	if (length == 0 || !mem)
		return fail(EINVAL,
			    "registering needs at least one byte, and a place for the handle");
	return 0;
}

EXPORT int adv_mem_register(struct adv_ep *ep, void *buf, size_t len, uint32_t access,
			    struct adv_mem **mem)
{
	const int ret =
		buf ? check(len, access, mem) : fail(EINVAL, "the memory to register is NULL");

	if (ret)
		return ret;

	const struct call call = call_begin(ep);
	struct adv_mem *region = region_register(&ep->core, buf, len, access);

	if (region)
		*mem = region;
	return (int)call_end(&call, region ? 0 : negative_errno());
}

EXPORT int adv_mem_alloc(struct adv_ep *ep, size_t len, uint32_t access, void **buf,
			 struct adv_mem **mem)
{
	const int ret = buf ? check(len, access, mem)
			    : fail(EINVAL, "allocating needs a place for the address");

	if (ret)
		return ret;

	const struct call call = call_begin(ep);
	struct adv_mem *region = region_allocate(&ep->core, len, access);

	if (region) {
		*mem = region;
		*buf = region->base;
	}
	return (int)call_end(&call, region ? 0 : negative_errno());
}

/* What a key says never changes, so this needs no lock. */
EXPORT int adv_mem_key(struct adv_mem *mem, struct adv_key *key)
{
	if (!mem || !key)
		return fail(EINVAL, "making a key needs memory and a place for the key");

	const struct remote_key remote = region_key(mem);

	key_encode(key, &remote);
	return 0;
}

EXPORT int adv_mem_release(struct adv_mem *mem)
{
	if (!mem)
		return fail(EINVAL, "the memory to release is NULL");

	const struct call call = call_begin(endpoint_of(mem->core));

	return (int)call_end(&call, region_release(mem));
}
