/*
 * Touching a region for a peer, without being killed by it. Pages may be read-only, or belong to a
 * file that has shrunk, so the kernel does the copying and reports a fault as an error. A region
 * that is busy is looked up in /proc once: if it is plain anonymous memory, it is copied directly.
 */
#pragma once

#include "msg/core/region.h"

/* The range lies in the region. These return false if the memory refuses. */
bool guard_copy(struct adv_mem *region, uint8_t *inside, uint8_t *outside, size_t length,
		bool writes);
bool guard_probe(struct adv_mem *region, uint8_t *inside, size_t length);

static inline bool guard_write(struct adv_mem *region, uint64_t offset, const uint8_t *bytes,
			       size_t length)
{
	if (unlikely(!region->is_plain))
		return guard_copy(region, region->base + offset, (uint8_t *)bytes, length, true);
	copy_bytes(region->base + offset, bytes, length);
	return true;
}

static inline bool guard_read(struct adv_mem *region, uint64_t offset, uint8_t *bytes,
			      size_t length)
{
	if (unlikely(!region->is_plain))
		return guard_copy(region, region->base + offset, bytes, length, false);
	copy_bytes(bytes, region->base + offset, length);
	return true;
}

/* For a range of at most a page. */
static inline bool guard_is_writable(struct adv_mem *region, uint64_t offset, size_t length)
{
	return likely(region->is_plain) || guard_probe(region, region->base + offset, length);
}
