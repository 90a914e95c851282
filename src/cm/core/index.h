/* Finds objects by a 32-bit key that each holds. All zeroes is an empty index. */
#pragma once

#include "util/compiler.h"

#include <stdbool.h>

struct index {
	void *root;
	uint32_t last_key;
};

/* These return false if memory is short. The second picks an unused key, never 0. */
bool index_add(struct index *index, uint32_t *key);
bool index_add_new(struct index *index, uint32_t *key);
void index_remove(struct index *index, const uint32_t *key);

void *index_owner(const struct index *index, uint32_t key, size_t offset);
#define index_find(index, key, type, member) \
	((type *)index_owner(index, key, offsetof(type, member)))
