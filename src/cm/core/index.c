#include "cm/core/index.h"

#include <search.h>

static int compare(const void *first, const void *second)
{
	uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;

	return (a > b) - (a < b);
}

bool index_add(struct index *index, uint32_t *key)
{
	return tsearch(key, &index->root, compare);
}

bool index_add_within(struct index *index, uint32_t *key, uint32_t prefix, uint32_t free_bits)
{
	for (uint64_t tried = 0; tried <= free_bits; tried++) {
		*key = prefix | (++index->last_key & free_bits);
		if (*key && !index_owner(index, *key, 0))
			return index_add(index, key);
	}
	return false;
}

void index_remove(struct index *index, const uint32_t *key)
{
	tdelete(key, &index->root, compare);
}

void *index_owner(const struct index *index, uint32_t key, size_t offset)
{
	char *const *found = tfind(&key, &index->root, compare);

	return found ? *found - offset : NULL;
}
