/* A hash table of intrusive lists, which grows. Its user hashes the keys, and walks the lists. */
#pragma once

#include "util/compiler.h"
#include "util/list.h"

enum { FIRST_BUCKET_BITS = 3 };

/* A table must not move once it has been initialised. */
struct buckets {
	struct list *lists;
	uint32_t shift;	       /* of a hash, to leave an index */
	uint32_t count, limit; /* entries, and how many before it grows */
	struct list first[1 << FIRST_BUCKET_BITS];
};

/* Gives the key of an entry, for when the table grows. */
typedef uint64_t bucket_key(const struct buckets *buckets, const struct list_node *node);

void buckets_init(struct buckets *buckets);
/* Leaves it empty and usable. */
void buckets_free(struct buckets *buckets);
void buckets_grow(struct buckets *buckets, bucket_key *key_of);

/* One key from a tag or an id, and a peer's handle. */
static inline uint64_t key_of_pair(uint64_t number, uint64_t handle)
{
	return number + handle * UINT64_C(0xd6e8feb86659fd93);
}

static inline struct list *bucket_of(const struct buckets *buckets, uint64_t key)
{
	const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);

	return &buckets->lists[(key * golden_ratio) >> buckets->shift];
}

/* Entries of one key keep their order. */
static inline void buckets_add(struct buckets *buckets, uint64_t key, struct list_node *node,
			       bucket_key *key_of)
{
	list_append(bucket_of(buckets, key), node);
	if (unlikely(++buckets->count > buckets->limit))
		buckets_grow(buckets, key_of);
}

static inline void buckets_remove(struct buckets *buckets, uint64_t key, struct list_node *node)
{
	list_remove(bucket_of(buckets, key), node);
	buckets->count--;
}
