#include "msg/core/buckets.h"

#include "util/number.h"

#include <stdlib.h>

enum { GROWTH_BITS = 2, BUCKET_BITS_MAX = 24 };

void buckets_init(struct buckets *buckets)
{
	*buckets = (struct buckets){ buckets->first, 64 - FIRST_BUCKET_BITS,
				     .limit = 1 << FIRST_BUCKET_BITS };
}

void buckets_free(struct buckets *buckets)
{
	if (buckets->lists != buckets->first)
		free(buckets->lists);
	buckets_init(buckets);
}

/* With no memory, the chains only get longer. */
COLD void buckets_grow(struct buckets *buckets, bucket_key *key_of)
{
	const uint32_t old_count = UINT32_C(1) << (64 - buckets->shift);
	const uint32_t count = old_count << GROWTH_BITS;
	struct list *old = buckets->lists;
	struct list *lists = count >> BUCKET_BITS_MAX ? NULL : calloc(count, sizeof(*lists));

	buckets->limit = lists ? max_u32(count, 2 * buckets->count) : 2 * buckets->count;
	if (!lists)
		return;
	buckets->lists = lists;
	buckets->shift -= GROWTH_BITS;
	for (uint32_t i = 0; i < old_count; i++) {
		for (struct list_node *node = old[i].first, *next; node; node = next) {
			next = node->next;
			list_append(bucket_of(buckets, key_of(buckets, node)), node);
		}
	}
	if (old != buckets->first)
		free(old);
}
