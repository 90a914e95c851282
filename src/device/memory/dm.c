#include "device/memory/dm.h"

#include "device/memory/mr.h"
#include "diagnose/outcome.h"
#include "util/sparse.h"

#include <stdlib.h>
#include <string.h>

enum {
	LOG_ALIGNMENT_MAX = 12, /* of a page */
	COPY_UNIT = 4,		/* as on mlx5 */
};

static struct dm *dm_of(struct ibv_dm *dm)
{
	return container_of(dm, struct dm, ibv);
}

static int check_range(const struct dm *dm, uint64_t offset, size_t length, int code)
{
	if (range_fits(offset, length, dm->length))
		return 0;
	return fail(code, "%zu bytes at offset %llu are not within the %zu of the device memory",
		    length, (unsigned long long)offset, dm->length);
}

static int copy(const char *name, struct ibv_dm *dm, uint64_t offset, size_t length, void *into,
		const void *from)
{
	int ret = check_range(dm_of(dm), offset, length, EFAULT);

	if (ret == 0 && (offset | length) % COPY_UNIT)
		ret = fail(EINVAL, "the offset and the length must be multiples of %d", COPY_UNIT);
	if (ret) {
		outcome_refusal(name, -ret, error_sentence());
		return -ret;
	}
	if (length > 0)
		memcpy(into ? into : dm_of(dm)->bytes + offset,
		       from ? from : dm_of(dm)->bytes + offset, length);
	return 0;
}

static int copy_to(struct ibv_dm *dm, uint64_t offset, const void *from, size_t length)
{
	return copy("ibv_memcpy_to_dm", dm, offset, length, NULL, from);
}

static int copy_from(void *into, struct ibv_dm *dm, uint64_t offset, size_t length)
{
	return copy("ibv_memcpy_from_dm", dm, offset, length, into, NULL);
}

static int add_dm(struct context *context, struct dm *dm)
{
	if (dm->length > MAX_DM_SIZE - context->dm_bytes)
		return fail(ENOMEM, "only %zu bytes of device memory are left",
			    MAX_DM_SIZE - context->dm_bytes);
	dm->bytes = sparse_alloc(dm->length);
	if (!dm->bytes)
		return fail(ENOMEM, "no memory for %zu bytes of device memory", dm->length);
	context->dm_bytes += dm->length;
	context_add(context, OBJECT_DM, &dm->object);
	return 0;
}

struct ibv_dm *dm_alloc(struct ibv_context *ibv_context, struct ibv_alloc_dm_attr *attr)
{
	struct context *context = context_of(ibv_context);

	if (attr->comp_mask)
		return fail_null(EINVAL, "unknown attributes %#x of device memory",
				 attr->comp_mask);
	if (attr->length == 0 || attr->length > MAX_DM_SIZE ||
	    attr->log_align_req > LOG_ALIGNMENT_MAX)
		return fail_null(EINVAL, "device memory has 1 to %d bytes, aligned to at most 4096",
				 MAX_DM_SIZE);

	struct dm *dm = malloc(sizeof(*dm));

	if (!dm)
		return fail_null(ENOMEM, "no memory for device memory");
	*dm = (struct dm){ .ibv = { .context = ibv_context,
				    .memcpy_to_dm = copy_to,
				    .memcpy_from_dm = copy_from },
			   .length = attr->length };
	if (context_enter(context) && context_leave_with(context, add_dm(context, dm)) == 0)
		return &dm->ibv;
	free(dm);
	return NULL;
}

int dm_free(struct ibv_dm *ibv_dm)
{
	struct context *context = context_of(ibv_dm->context);
	struct dm *dm = dm_of(ibv_dm);

	if (!context_enter(context))
		return EIO;
	if (dm->users > 0)
		return context_leave_with(
			context, fail(EBUSY, "the device memory still has %u MRs", dm->users));
	context->dm_bytes -= dm->length;
	context_remove(context, OBJECT_DM, &dm->object);
	sparse_free(dm->bytes, dm->length);
	free(dm);
	return context_leave_with(context, 0);
}

struct ibv_mr *dm_register(struct ibv_pd *pd, struct ibv_dm *ibv_dm, uint64_t offset, size_t length,
			   unsigned access)
{
	struct dm *dm = dm_of(ibv_dm);

	if (pd->context != ibv_dm->context)
		return fail_null(EINVAL, "the device memory is another context's");
	if (!(access & IBV_ACCESS_ZERO_BASED) || access & IBV_ACCESS_ON_DEMAND)
		return fail_null(
			EINVAL,
			"device memory needs IBV_ACCESS_ZERO_BASED, and is not paged on demand");
	if (check_range(dm, offset, length, EINVAL))
		return NULL;
	return mr_register_owned(pd, dm->bytes + offset, length, access, &dm->users);
}
