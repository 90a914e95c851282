/* Memory regions. */
#include "device/memory/mr.h"
#include "adverb/device.h"
#include "device/check/check.h"
#include "device/memory/pages.h"
#include "diagnose/finding.h"
#include "link/interface/upcalls.h"
#include "util/fd.h"
#include "util/memfd.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	KNOWN_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		       IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED |
		       IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE |
		       ACCESS_FLUSH_GLOBAL | ACCESS_FLUSH_PERSISTENT,
};

static struct key_slot *slot_of(struct ibv_mr *mr)
{
	return container_of(mr, struct key_slot, mr);
}

static int check_access(unsigned access)
{
	if (access & ~(unsigned)KNOWN_ACCESS)
		return fail(EINVAL, "unknown access flags %#x", access & ~(unsigned)KNOWN_ACCESS);
	if (access & ACCESS_FLUSH_PERSISTENT) /* with the code that Linux gives for other memory */
		return fail(EINVAL, "the device does not offer IBV_ACCESS_FLUSH_PERSISTENT");
	if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) &&
	    !(access & IBV_ACCESS_LOCAL_WRITE))
		return fail(EINVAL, "remote write or atomic access needs IBV_ACCESS_LOCAL_WRITE");
	return 0;
}

static int check_addresses(void *address, size_t length, uint64_t iova, unsigned access)
{
	if (length > UINTPTR_MAX - (uintptr_t)address || length > UINT64_MAX - iova)
		return fail(EINVAL, "a region of %zu bytes at %p wraps around", length, address);
	if (length == 0 || access & IBV_ACCESS_ON_DEMAND)
		return 0;
	if (!address)
		return fail(EFAULT, "not all of the %zu bytes at %p are mapped", length, address);
	return access & ADV_ACCESS_UNCHECKED
		       ? 0
		       : pages_check(address, length, access & IBV_ACCESS_LOCAL_WRITE);
}

/* What an adapter would lock for the region: whole pages, however many regions share them. */
static uint64_t pinned_by(struct context *context, const struct key_slot *slot)
{
	const uint64_t page = (uint64_t)getpagesize(), start = (uintptr_t)slot->mr.addr;

	if (slot->owner_users || slot->mr.length == 0 ||
	    load_relaxed(&key_region(context, slot)->access) & IBV_ACCESS_ON_DEMAND)
		return 0;
	return (start % page + slot->mr.length + page - 1) / page * page;
}

/* `step` is 1 or -1. */
static void count_pinned(struct context *context, const struct key_slot *slot, int step)
{
	struct rlimit limit;

	context->pinned_bytes += (uint64_t)step * pinned_by(context, slot);
	if (step > 0 && instrument_is_on(INSTRUMENT_CHECK) && geteuid() != 0 &&
	    getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && context->pinned_bytes > limit.rlim_cur)
		finding(FINDING_LOCKED_MEMORY,
			"region %#x brings the registered memory to %llu bytes, and an adapter "
			"stops at the %llu of 'ulimit -l'",
			slot->mr.lkey, (unsigned long long)context->pinned_bytes,
			(unsigned long long)limit.rlim_cur);
}

static void publish(struct ibv_mr *mr, uint64_t iova, unsigned access, bool is_segment)
{
	key_publish(
		context_of(mr->context),
		&(struct key_attr){ .key = mr->lkey,
				    .pd = mr->pd->handle,
				    .access = access | ACCESS_BY_LKEY |
					      (access & IBV_ACCESS_ON_DEMAND ? 0U : ACCESS_PRESENT),
				    .is_segment = is_segment,
				    .iova = iova,
				    .length = mr->length,
				    .base = (uintptr_t)mr->addr });
	count_pinned(context_of(mr->context), slot_of(mr), 1);
	if (instrument_is_on(INSTRUMENT_CHECK))
		check_registration(context_of(mr->context), slot_of(mr));
}

/* An allocated one is never used again, so a peer stopped in mid-copy writes where nobody looks. */
static void free_segment(struct context *context, struct key_slot *slot)
{
	for_each_shard(shard, context)
		link_retire_segment(shard->link, slot->mr.lkey);
	if (slot->owns_segment)
		munmap(slot->mr.addr, slot->mr.length);
	fd_close(&slot->segment_fd);
}

int responder_segment(struct shard *shard, uint32_t key)
{
	const struct key_slot *slot = key_find(shard->context, key);

	return slot ? slot->segment_fd : -1;
}

void mr_detach_child(struct context *context)
{
	list_for_each(struct key_slot, slot, &context->sets[OBJECT_MR].objects, object.node)
		if (slot->segment_fd >= 0 && slot->owns_segment)
			memfd_make_private(slot->segment_fd, slot->mr.addr, slot->mr.length);
}

/* What a region's memory is, if it is not the program's ordinary memory. */
struct backing {
	int segment_fd; /* which the region takes over; or -1 */
	bool owns_segment;
	uint32_t *owner_users;
};

static struct ibv_mr *make_mr(struct ibv_mr shape, uint64_t iova, unsigned access,
			      struct backing backing)
{
	struct context *context = context_of(shape.context);

	if (!context_enter(context))
		return NULL;

	struct key_slot *slot = key_take_slot(context, OBJECT_MR, &shape.lkey);

	if (slot) {
		shape.rkey = shape.lkey;
		shape.handle = shape.lkey >> KEY_TAG_BITS;
		slot->mr = shape;
		slot->segment_fd = backing.segment_fd;
		slot->owns_segment = backing.owns_segment;
		slot->owner_users = backing.owner_users;
		pd_of(shape.pd)->users++;
		publish(&slot->mr, iova, access, backing.segment_fd >= 0);
	}
	if (slot && backing.owner_users) {
		++*backing.owner_users;
		slot->mr.addr = NULL;
	}
	context_leave(context);
	return slot ? &slot->mr : NULL;
}

struct ibv_mr *mr_register(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			   unsigned access)
{
	if (check_access(access) || check_addresses(address, length, iova, access))
		return NULL;
	return make_mr(
		(struct ibv_mr){
			.context = pd->context, .pd = pd, .addr = address, .length = length },
		iova, access, (struct backing){ .segment_fd = -1 });
}

struct ibv_mr *mr_register_owned(struct ibv_pd *pd, void *bytes, size_t length, unsigned access,
				 uint32_t *users)
{
	if (check_access(access))
		return NULL;
	return make_mr(
		(struct ibv_mr){
			.context = pd->context, .pd = pd, .addr = bytes, .length = length },
		0, access, (struct backing){ .segment_fd = -1, .owner_users = users });
}

static struct ibv_mr *make_segment(struct ibv_pd *pd, void *address, size_t length, unsigned access,
				   struct backing backing)
{
	struct ibv_mr *mr = make_mr(
		(struct ibv_mr){
			.context = pd->context, .pd = pd, .addr = address, .length = length },
		(uintptr_t)address, access, backing);

	if (!mr)
		fd_close(&backing.segment_fd);
	return mr;
}

struct ibv_mr *mr_allocate(struct ibv_pd *pd, size_t length, unsigned access)
{
	const unsigned flags =
		MEMFD_USER_MEMORY | (access & IBV_ACCESS_REMOTE_WRITE ? MEMFD_PEERS_WRITE : 0);
	void *memory;

	if (length == 0)
		return fail_null(EINVAL, "cannot allocate 0 bytes");
	if (check_access(access))
		return NULL;

	const int fd = memfd_make("adverb-segment", length, flags, &memory);

	if (fd < 0)
		return NULL;

	struct ibv_mr *mr = make_segment(pd, memory, length, access,
					 (struct backing){ fd, .owns_segment = true });

	if (!mr)
		memfd_unmap(memory, length);
	return mr;
}

struct ibv_mr *mr_register_memfd(struct ibv_pd *pd, void *address, size_t length, int fd,
				 unsigned access)
{
	if (check_access(access) || check_addresses(address, length, 0, access))
		return NULL;

	const int copy = fd_own(fcntl(fd, F_DUPFD_CLOEXEC, 0));

	return copy < 0 ? fail_null(errno, "cannot keep the region's descriptor: %m")
			: make_segment(pd, address, length, access,
				       (struct backing){ .segment_fd = copy });
}

static int check_changeable(struct context *context, struct key_slot *slot)
{
	if (slot->is_window || load_relaxed(&key_region(context, slot)->key) == 0)
		return fail(EINVAL, "the MR is deregistered already");
	if (slot->bound_windows > 0)
		return fail(EBUSY, "%u memory windows are bound to the MR", slot->bound_windows);
	return 0;
}

/* `wanted` has the new PD, address and length where `flags` say so. */
static int reregister(struct ibv_mr *mr, int flags, const struct ibv_mr *wanted, unsigned access)
{
	struct context *context = context_of(mr->context);
	const struct region *region = key_region(context, slot_of(mr));
	int ret = check_changeable(context, slot_of(mr));

	if (ret)
		return ret;
	if (load_relaxed(&region->is_segment) || slot_of(mr)->owner_users)
		return fail(EINVAL,
			    "memory that the device has allocated cannot be registered anew");
	if (!(flags & IBV_REREG_MR_CHANGE_ACCESS))
		access = load_relaxed(&region->access) &
			 ~(uint32_t)(ACCESS_BY_LKEY | ACCESS_PRESENT);

	const struct ibv_mr *place = flags & IBV_REREG_MR_CHANGE_TRANSLATION ? wanted : mr;
	uint64_t iova = place == wanted ? (uintptr_t)wanted->addr : load_relaxed(&region->iova);

	if (flags & ~IBV_REREG_MR_CHANGE_PD &&
	    check_addresses(place->addr, place->length, iova, access))
		return negative_errno();
	count_pinned(context, slot_of(mr), -1);
	key_revoke(context, slot_of(mr));
	if (flags & IBV_REREG_MR_CHANGE_PD) {
		pd_of(mr->pd)->users--;
		mr->pd = wanted->pd;
		pd_of(mr->pd)->users++;
	}
	mr->addr = place->addr;
	mr->length = place->length;
	publish(mr, iova, access, false);
	return 0;
}

int mr_reregister(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *address, size_t length,
		  int access)
{
	struct context *context = context_of(mr->context);
	const struct ibv_mr wanted = { .pd = pd, .addr = address, .length = length };

	if (flags & ~IBV_REREG_MR_FLAGS_SUPPORTED ||
	    (access && !(flags & IBV_REREG_MR_CHANGE_ACCESS)) ||
	    (flags & IBV_REREG_MR_CHANGE_PD && (!pd || pd->context != mr->context)) ||
	    (flags & IBV_REREG_MR_CHANGE_TRANSLATION && (!address || length == 0))) {
		error_describe(EINVAL, "the flags of a re-registration do not fit its arguments");
		return IBV_REREG_MR_ERR_INPUT;
	}
	if (check_access((unsigned)access) || !context_enter(context) ||
	    context_leave_with(context, reregister(mr, flags, &wanted, (unsigned)access)))
		return IBV_REREG_MR_ERR_CMD;
	return 0;
}

int mr_deregister(struct ibv_mr *mr)
{
	struct context *context = context_of(mr->context);
	struct key_slot *slot = slot_of(mr);

	if (!context_enter(context))
		return EIO;

	int ret = check_changeable(context, slot);

	if (ret)
		return context_leave_with(context, ret);
	count_pinned(context, slot, -1);
	key_revoke(context, slot);
	if (slot->segment_fd >= 0)
		free_segment(context, slot);
	if (slot->owner_users)
		--*slot->owner_users;
	pd_of(mr->pd)->users--;
	key_give_back_slot(context, slot);
	return context_leave_with(context, 0);
}
