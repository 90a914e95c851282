#include "msg/transport/verbs/cache.h"

#include "msg/transport/verbs/nic.h"
#include "msg/transport/verbs/unmaps.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	CACHE_ENTRIES = 256, /* few enough to search in a fraction of a registration's time */
	LOCKED_MEMORY_SHARE = 4, /* all of a process's caches keep a quarter at most */
	REMOTE_RIGHTS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
};

struct cached {
	struct list_node node;
	struct ibv_mr *mr;
	struct span span;
	unsigned access, users;
	bool is_stale; /* it goes with its last user */
};

static _Atomic uint64_t pinned_by_caches;

static void account(struct nic *nic, uint64_t change)
{
	nic->cache.bytes += change;
	nic->loop->counters.cached_bytes += change;
	if (!nic_is_software(nic))
		pinned_by_caches += change;
}

static bool has_room_for(const struct nic *nic, uint64_t length)
{
	const struct cache *cache = &nic->cache;
	struct rlimit limit;

	return !list_empty(&cache->spare) && cache->bytes + length <= cache->limit &&
	       (nic_is_software(nic) || geteuid() == 0 || getrlimit(RLIMIT_MEMLOCK, &limit) ||
		pinned_by_caches + length <= limit.rlim_cur / LOCKED_MEMORY_SHARE);
}

int cache_start(struct nic *nic, uint64_t limit)
{
	struct cache *cache = &nic->cache;
	const int error = unmaps_hold();

	if (error)
		return error;
	*cache = (struct cache){ calloc(CACHE_ENTRIES, sizeof(struct cached)), .limit = limit };
	if (!cache->entries) {
		unmaps_release();
		return ENOMEM;
	}
	for (size_t i = 0; i < CACHE_ENTRIES; i++)
		list_append(&cache->spare, &cache->entries[i].node);
	return 0;
}

static void drop(struct nic *nic, struct cached *entry)
{
	nic->verbs->dereg_mr(entry->mr);
	account(nic, entry->span.start - entry->span.end);
	list_remove(&nic->cache.used, &entry->node);
	list_append(&nic->cache.spare, &entry->node);
}

bool cache_flush(struct nic *nic)
{
	const uint64_t before = nic->cache.bytes;

	list_for_each(struct cached, entry, &nic->cache.used, node)
		if (entry->users == 0)
			drop(nic, entry);
	return nic->cache.bytes < before;
}

void cache_stop(struct nic *nic)
{
	if (!nic->cache.entries)
		return;
	cache_flush(nic);
	unmaps_release();
	free(nic->cache.entries);
}

static void drop_the_unmapped(struct nic *nic)
{
	struct span changes[UNMAPS_KEPT];

	for (unsigned i = unmaps_collect(&nic->cache.cursor, changes); i-- > 0;) {
		list_for_each(struct cached, entry, &nic->cache.used, node) {
			entry->is_stale |= entry->span.start < changes[i].end &&
					   changes[i].start < entry->span.end;
			if (entry->is_stale && entry->users == 0)
				drop(nic, entry);
		}
	}
}

static bool serves(const struct cached *entry, struct span span, unsigned access)
{
	return !entry->is_stale && entry->access == access && entry->span.start <= span.start &&
	       span.end <= entry->span.end && (entry->users == 0 || !(access & REMOTE_RIGHTS));
}

static struct cached *older(const struct list_node *node)
{
	return list_entry((struct list_node *)node, struct cached, node);
}

static bool make_room(struct nic *nic, uint64_t length)
{
	struct cache *cache = &nic->cache;

	list_for_each(struct cached, entry, &cache->used, node) {
		if (length > cache->limit || has_room_for(nic, length))
			break;
		if (entry->users == 0)
			drop(nic, entry);
	}
	return has_room_for(nic, length);
}

struct ibv_mr *cache_take(struct nic *nic, void *address, size_t length, unsigned access)
{
	const struct span span = { (uintptr_t)address, (uintptr_t)address + length };
	struct cache *cache = &nic->cache;

	if (!cache->entries)
		return nic_register(nic, address, length, access);
	drop_the_unmapped(nic);
	for (struct cached *entry = older(cache->used.last); entry;
	     entry = older(entry->node.prev)) {
		if (serves(entry, span, access)) {
			nic->loop->counters.cache_hits++;
			entry->users++;
			return entry->mr;
		}
	}
	nic->loop->counters.cache_misses++;

	const bool has_room = make_room(nic, length);
	struct ibv_mr *mr = nic_register(nic, address, length, access);

	/* The memory is the operation's, so nobody unmaps it between these two steps. */
	if (mr && has_room && unmaps_watch(span)) {
		struct cached *entry = list_first(&cache->spare, struct cached, node);

		list_remove(&cache->spare, &entry->node);
		*entry = (struct cached){ .mr = mr, .span = span, .access = access, .users = 1 };
		list_append(&cache->used, &entry->node);
		account(nic, length);
	}
	return mr;
}

void cache_give_back(struct nic *nic, struct ibv_mr *mr, bool revoke)
{
	struct cache *cache = &nic->cache;
	struct cached *entry = older(cache->used.last);

	while (entry && entry->mr != mr)
		entry = older(entry->node.prev);
	if (!entry) {
		nic->verbs->dereg_mr(mr);
	} else if (--entry->users == 0 &&
		   (entry->is_stale || (revoke && entry->access & REMOTE_RIGHTS))) {
		drop(nic, entry);
	} else {
		list_remove(&cache->used, &entry->node);
		list_append(&cache->used, &entry->node);
	}
}
