#include "msg/verbs/region.h"

#include "util/error.h"

#include <sys/mman.h>

static int register_on_the_rest(struct nic_set *set, unsigned access, struct region *region)
{
	for (uint32_t i = 0; i < set->count; i++) {
		if (set->nics[i].is_gone)
			continue;
		if (!region->mrs[i])
			region->mrs[i] =
				nic_register(&set->nics[i], region->base, region->length, access);
		if (!region->mrs[i]) {
			int ret = negative_errno();

			region_release(set, region);
			return ret;
		}
	}
	return 0;
}

int region_register(struct nic_set *set, void *base, size_t length, unsigned access,
		    struct region *region)
{
	*region = (struct region){ .base = base, .length = length, .origin = REGION_BORROWED };
	return register_on_the_rest(set, access, region);
}

static bool allocate_from_device(struct nic_set *set, unsigned access, struct region *region)
{
	for (uint32_t i = 0; i < set->count; i++) {
		if (set->nics[i].built_in && !set->nics[i].is_gone)
			region->mrs[i] =
				adv_device_alloc_mr(set->nics[i].pd, region->length, access);
		if (region->mrs[i]) {
			region->base = region->mrs[i]->addr;
			region->origin = REGION_FROM_DEVICE;
			region->allocator = i;
			return true;
		}
	}
	return false;
}

int region_allocate(struct nic_set *set, size_t length, unsigned access, struct region *region)
{
	*region = (struct region){ .length = length, .origin = REGION_MAPPED };
	/* Each allocation there takes a descriptor. Ordinary memory works too, only slower. */
	if (!allocate_from_device(set, access, region)) {
		void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (memory == MAP_FAILED)
			return fail(ENOMEM, "no memory for a region of %zu bytes", length);
		region->base = memory;
	}
	return register_on_the_rest(set, access, region);
}

void region_release(struct nic_set *set, struct region *region)
{
	bool from_device = region->origin == REGION_FROM_DEVICE;

	for (uint32_t i = 0; i < set->count; i++)
		if (region->mrs[i] && !(from_device && i == region->allocator))
			set->nics[i].verbs->dereg_mr(region->mrs[i]);
	if (from_device)
		set->nics[region->allocator].verbs->dereg_mr(region->mrs[region->allocator]);
	else if (region->origin == REGION_MAPPED)
		munmap(region->base, region->length);
}
