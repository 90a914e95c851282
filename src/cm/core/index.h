/*
 * Finds objects by a 32-bit key that each holds, for connections, ids and channels. All zeroes is
 * an empty index.
 */
#pragma once

#include "util/compiler.h"

#include <stdbool.h>

struct index {
	void *root;
	uint32_t last_key;
};

/* These return false if memory is short. */
bool index_add(struct index *index, uint32_t *key);
/* Picks an unused key, never 0, that is `prefix` outside `free_bits`; false if none is left. */
bool index_add_within(struct index *index, uint32_t *key, uint32_t prefix, uint32_t free_bits);
void index_remove(struct index *index, const uint32_t *key);

static inline bool index_add_new(struct index *index, uint32_t *key)
{
	return index_add_within(index, key, 0, UINT32_MAX);
}

void *index_owner(const struct index *index, uint32_t key, size_t offset);
#define index_find(index, key, type, member) \
	((type *)index_owner(index, key, offsetof(type, member)))
