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

bool index_add_new(struct index *index, uint32_t *key)
{
	do
		*key = ++index->last_key;
	while (*key == 0 || index_owner(index, *key, 0));
	return index_add(index, key);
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
