/* Advice on regions that are paged on demand. The paging itself is the kernel's, as for any memory.
 */
#include "device/memory/mr.h"
#include "device/memory/pages.h"

/* The codes are those of ibv_advise_mr(3). */
static int resolve(struct context *context, uint32_t pd, const struct ibv_sge *sge, bool to_write,
		   uint64_t *address)
{
	const struct key_slot *slot = key_find(context, sge->lkey);

	if (!slot)
		return fail(ENOENT, "key %#x is wrong or has been deregistered", sge->lkey);

	const struct region *region = key_region(context, slot);
	const uint32_t access = load_relaxed(&region->access);

	if (!(access & IBV_ACCESS_ON_DEMAND))
		return fail(EINVAL, "key %#x is not that of an MR with IBV_ACCESS_ON_DEMAND",
			    sge->lkey);
	if (load_relaxed(&region->pd) != pd || (to_write && !(access & IBV_ACCESS_LOCAL_WRITE)))
		return fail(EPERM, "region %#x is in another PD, or cannot be written", sge->lkey);
	if (!region_resolve(context->shards[0]->rights, pd, 0,
			    (struct keyed_range){ sge->addr, sge->length, sge->lkey }, address))
		return fail(EFAULT, "the range is not within region %#x", sge->lkey);
	return 0;
}

int mr_advise(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
	      struct ibv_sge *sges, uint32_t count)
{
	struct context *context = context_of(pd->context);
	const bool to_write = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
	uint64_t address = 0;

	if (advice != IBV_ADVISE_MR_ADVICE_PREFETCH &&
	    advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT && !to_write)
		return verbs_status(fail(EOPNOTSUPP, "unknown advice %d", advice));
	if (flags & ~(uint32_t)IBV_ADVISE_MR_FLAG_FLUSH)
		return verbs_status(fail(EINVAL, "unknown flags %#x", flags));
	for (const struct ibv_sge *sge = sges; sge < sges + count; sge++) {
		if (!context_enter(context))
			return EIO;

		const int error = context_leave_with(
			context, resolve(context, pd->handle, sge, to_write, &address));

		if (error)
			return error;
		/* Without the flag an adapter works in the background, and reports nothing. */
		if (advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT &&
		    !pages_fault_in(pointer_from(address), sge->length, to_write) && flags)
			return verbs_status(fail(EFAULT,
						 "not all of the %u bytes at %p allow that access",
						 sge->length, pointer_from(address)));
	}
	return 0;
}
