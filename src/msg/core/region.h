/*
 * Memory that the program has registered. A key names it by a number that cannot be guessed, and
 * means the same on every transport. No device pins it until a peer of that device needs it.
 */
#pragma once

#include "msg/core/allocation.h"
#include "msg/transport/transport.h"
#include "msg/wire/blobs.h"
#include "util/number.h"

struct core;

enum { REGION_INDEX_BITS = 24, REGION_INDEX_MASK = (1 << REGION_INDEX_BITS) - 1 };

struct region_pin {
	struct transport *transport; /* NULL if there is none */
	struct pin pin;
};

struct adv_mem {
	uint64_t name; /* random, above its index in the table */
	uint8_t *base;
	uint64_t length;
	uint32_t access; /* ADV_REMOTE_* */
	bool is_plain;	 /* no access to it can fault: see guard.h */
	uint64_t guarded_uses;

	struct core *core;
	uint32_t users; /* operations that name it */
	bool is_allocated;
	bool is_mappable;
	bool may_have_copier;	       /* a peer has it mapped, and we cannot see it copy */
	struct allocation *allocation; /* that it is part of, or NULL */
	struct list grants;
	struct region_pin pins[REACHES_MAX]; /* by the transport's index */
};

struct region_table {
	struct adv_mem **regions;
	uint32_t *free_indexes; /* the first used - count are valid */
	uint32_t count, used, capacity;
};

/* Releases every region. */
void region_table_free(struct region_table *table);

/* These two return NULL, with the failure described. */
struct adv_mem *region_register(struct core *core, void *base, size_t length, uint32_t access);
struct adv_mem *region_allocate(struct core *core, size_t length, uint32_t access);
int region_release(struct adv_mem *region);

struct remote_key region_key(const struct adv_mem *region);
bool region_holds(const struct adv_mem *region, const void *base, size_t length);
/* The region's registration on a device, made on first use. NULL if the device refuses. */
const struct pin *region_pin(struct adv_mem *region, struct transport *transport);

static inline struct adv_mem *region_named(const struct region_table *table, uint64_t name)
{
	const uint32_t index = name & REGION_INDEX_MASK;
	struct adv_mem *region = index < table->used ? table->regions[index] : NULL;

	return region && region->name == name ? region : NULL;
}

/* The region, if it exists and grants a peer this access to this range. */
static inline struct adv_mem *region_allowing(const struct region_table *table, uint64_t name,
					      uint32_t access, uint64_t offset, uint64_t length)
{
	struct adv_mem *region = region_named(table, name);

	return region && region->access & access && range_fits(offset, length, region->length)
		       ? region
		       : NULL;
}
