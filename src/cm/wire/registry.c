#include "cm/wire/registry.h"

#include "util/fd.h"
#include "util/memfd.h"
#include "util/number.h"

#include <stdatomic.h>

#define FILLED UINT64_C(1)

struct registry_memory {
	_Atomic uint32_t last_slot; /* that has ever been used */
	struct registry_slot {
		_Atomic uint64_t state; /* its owner, and FILLED */
		_Atomic uint32_t reads;
		struct registration entry;
	} slots[REGISTRY_SIZE];
};

void registry_create(struct registry *registry)
{
	void *memory = NULL;
	const int fd =
		memfd_make("adverb-cm", sizeof(struct registry_memory), MEMFD_PEERS_WRITE, &memory);

	*registry = (struct registry){ fd >= 0 ? memory : NULL, .fd = fd };
}

void registry_map(struct registry *registry, int fd)
{
	*registry =
		(struct registry){ memfd_map(fd, sizeof(struct registry_memory), true), .fd = fd };
	if (!registry->memory)
		fd_close(&fd);
}

void registry_close(struct registry *registry)
{
	if (registry->memory)
		fd_close(&registry->fd);
	memfd_unmap(registry->memory, sizeof(struct registry_memory));
	registry->memory = NULL;
}

static struct registry_slot *slot_at(const struct registry *registry, uint32_t slot)
{
	return &registry->memory->slots[slot - 1];
}

uint32_t registry_add(struct registry *registry, uint64_t owner, const struct registration *entry)
{
	for (uint32_t tries = 0; registry->memory && tries < REGISTRY_SIZE; tries++) {
		const uint32_t slot = registry->next++ % REGISTRY_SIZE + 1;
		struct registry_slot *place = slot_at(registry, slot);
		uint64_t state = place->state;

		if (state || !atomic_compare_exchange_strong(&place->state, &state, owner))
			continue;
		for (uint32_t last = registry->memory->last_slot;
		     last < slot &&
		     !atomic_compare_exchange_weak(&registry->memory->last_slot, &last, slot);)
			continue;
		place->reads = 0;
		place->entry = *entry;
		place->state = owner | FILLED;
		return slot;
	}
	return 0;
}

void registry_remove(struct registry *registry, uint32_t slot, uint64_t owner)
{
	uint64_t state = slot_at(registry, slot)->state;

	if ((state & ~FILLED) == owner)
		atomic_compare_exchange_strong(&slot_at(registry, slot)->state, &state, 0);
	registry->next = min_u32(registry->next, slot - 1);
}

uint32_t registry_last_slot(const struct registry *registry)
{
	return registry->memory ? min_u32(registry->memory->last_slot, REGISTRY_SIZE) : 0;
}

uint64_t registry_owner(const struct registry *registry, uint32_t slot)
{
	return slot_at(registry, slot)->state & ~FILLED;
}

/* Another survivor may free the slot meanwhile, and a living process fill it. */
uint32_t registry_read(struct registry *registry, uint32_t slot, uint64_t owner,
		       struct registration *entry)
{
	struct registry_slot *place = slot_at(registry, slot);

	if (place->state != (owner | FILLED))
		return 0;
	*entry = place->entry;
	atomic_thread_fence(memory_order_acquire);
	return place->state == (owner | FILLED) ? ++place->reads : 0;
}
