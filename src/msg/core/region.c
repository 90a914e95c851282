#include "msg/core/region.h"

#include "msg/core/core.h"
#include "msg/core/grant.h"
#include "util/error.h"
#include "util/random.h"

#include <stdlib.h>
#include <unistd.h>

enum { WRITING = ADV_REMOTE_WRITE | ADV_REMOTE_ATOMIC };

static bool make_room(struct region_table *table)
{
	if (table->count < table->capacity)
		return true;

	const uint32_t capacity = min_u32(2 * table->capacity + 16, REGION_INDEX_MASK + 1);
	struct adv_mem **regions = reallocarray(table->regions, capacity, sizeof(struct adv_mem *));

	if (!regions)
		return false;
	table->regions = regions;

	uint32_t *free_indexes = reallocarray(table->free_indexes, capacity, sizeof(uint32_t));

	if (!free_indexes)
		return false;
	table->free_indexes = free_indexes;
	table->capacity = capacity;
	return table->count < capacity;
}

/* Makes a region that has no memory yet. */
static struct adv_mem *make(struct core *core, size_t length, uint32_t access)
{
	struct region_table *table = &core->regions;
	struct adv_mem *region = make_room(table) ? calloc(1, sizeof(*region)) : NULL;

	if (!region)
		return fail_null(ENOMEM, "no memory for a registration");

	const uint32_t index = table->count < table->used
				       ? table->free_indexes[table->used - table->count - 1]
				       : table->used++;

	table->count++;
	table->regions[index] = region;
	region->name = (random_u64() | 1) << REGION_INDEX_BITS | index;
	region->core = core;
	region->length = length;
	region->access = access;
	return region;
}

static void destroy(struct adv_mem *region)
{
	struct region_table *table = &region->core->regions;
	const uint32_t index = region->name & REGION_INDEX_MASK;

	for (size_t i = 0; i < REACHES_MAX; i++) {
		struct transport *transport = region->pins[i].transport;

		if (transport)
			transport->ops->rdma->unpin(transport, &region->pins[i].pin, true);
	}
	if (region->allocation)
		allocation_release(region->allocation);
	table->regions[index] = NULL;
	table->free_indexes[table->used - table->count--] = index;
	free(region);
}

void region_table_free(struct region_table *table)
{
	for (uint32_t i = 0; i < table->used; i++)
		if (table->regions[i])
			destroy(table->regions[i]);
	free(table->regions);
	free(table->free_indexes);
}

/* A peer maps whole pages, which must hold nothing else. */
static void attach(struct adv_mem *region, struct allocation *allocation)
{
	const size_t page = (size_t)getpagesize();
	const size_t start = (size_t)(region->base - allocation->base),
		     end = start + region->length;

	region->allocation = allocation;
	region->is_plain = true;
	region->is_mappable = allocation->fd >= 0 && start % page == 0 &&
			      (end % page == 0 || end == allocation->length) &&
			      (allocation->is_writable || !(region->access & WRITING));
}

struct adv_mem *region_register(struct core *core, void *base, size_t length, uint32_t access)
{
	if (length > INT64_MAX || length > UINTPTR_MAX - (uintptr_t)base)
		return fail_null(EINVAL, "%zu bytes at %p cannot be memory", length, base);

	struct adv_mem *region = make(core, length, access);
	struct allocation *allocation = region ? allocation_hold(base, length) : NULL;

	if (region)
		region->base = base;
	if (allocation)
		attach(region, allocation);
	return region;
}

static unsigned pin_flags(const struct adv_mem *region)
{
	return PIN_LASTING | PIN_LOCAL_WRITE |
	       (region->access & ADV_REMOTE_READ ? PIN_REMOTE_READ : 0U) |
	       (region->access & ADV_REMOTE_WRITE ? PIN_REMOTE_WRITE : 0U);
}

struct adv_mem *region_allocate(struct core *core, size_t length, uint32_t access)
{
	struct adv_mem *region = make(core, length, access);

	if (!region)
		return NULL;
	region->is_allocated = true;

	struct allocation *allocation = allocation_make(length, access & WRITING);

	if (!allocation) {
		destroy(region);
		return NULL;
	}
	region->base = allocation->base;
	attach(region, allocation);
	return region;
}

bool region_holds(const struct adv_mem *region, const void *base, size_t length)
{
	return length == 0 ||
	       range_fits((uintptr_t)base - (uintptr_t)region->base, length, region->length);
}

static bool has_buffer_in(struct op *op, const struct adv_mem *region)
{
	if (op->state == OP_FREE || op->state == OP_DONE)
		return false;
	op_promote(op);
	for (uint32_t i = 0; i < op->buffer.count; i++)
		if (region_holds(region, op->buffer.pieces[i].base, 1))
			return true;
	return false;
}

/* Releasing allocated memory frees it, so it counts whether an operation named it or not. */
static bool is_in_use(const struct adv_mem *region)
{
	const struct op_pool *pool = &region->core->ops;

	for (uint32_t i = 0; region->is_allocated && i < pool->touched; i++)
		if (has_buffer_in(&pool->ops[i], region))
			return true;
	return region->users > 0;
}

int region_release(struct adv_mem *region)
{
	if (is_in_use(region))
		return fail(EBUSY, "an operation still uses the memory");
	/* A late copy is harmless once the memory has gone, as it does with its last hold. */
	if (!grants_revoke(region, region->allocation && allocation_is_shared(region->allocation)))
		return fail(EBUSY, "a peer may be in the middle of a copy: release the memory's "
				   "other registrations first");
	destroy(region);
	return 0;
}

struct remote_key region_key(const struct adv_mem *region)
{
	return (struct remote_key){ .incarnation = region->core->incarnation,
				    .region = region->name,
				    .length = region->length,
				    .access = region->access,
				    .skew = (uintptr_t)region->base % WORD_SIZE,
				    .mappable = region->is_mappable };
}

const struct pin *region_pin(struct adv_mem *region, struct transport *transport)
{
	const struct rdma_ops *rdma = transport->ops->rdma;
	struct region_pin *own = &region->pins[transport->index];
	const unsigned flags = pin_flags(region);

	if (own->transport)
		return &own->pin;
	if (region->is_allocated && region->is_mappable &&
	    rdma->pin_memfd(transport, region->base, region->length, region->allocation->fd, flags,
			    &own->pin)) {
		region->may_have_copier = true;
		own->transport = transport;
		return &own->pin;
	}

	int ret = rdma->pin(transport, region->base, region->length, flags, &own->pin);

	/* Read-only memory can still be the source of a put, or of a peer's get. */
	if (ret == -EFAULT && !(flags & PIN_REMOTE_WRITE))
		ret = rdma->pin(transport, region->base, region->length,
				flags & ~(unsigned)PIN_LOCAL_WRITE, &own->pin);
	if (ret)
		return NULL;
	own->transport = transport;
	return &own->pin;
}
