#include "msg/transport/verbs/cache.h"

#include "msg/transport/verbs/nic.h"
#include "msg/transport/verbs/unmaps.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	CACHE_ENTRIES = 256,	 /* few enough to search in a fraction of a registration's time */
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

/* Any endpoint may empty the cache of any other, so one lock guards them all. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct list caches;
static uint64_t pinned_by_caches;

static void forget_in_child(void)
{
	mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	caches = (struct list){ 0 };
	pinned_by_caches = 0;
}

static void prepare_for_fork(void)
{
	pthread_atfork(NULL, NULL, forget_in_child);
}

static void lock(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, prepare_for_fork);
	pthread_mutex_lock(&mutex);
}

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
	lock();
	list_append(&caches, &cache->in_process);
	pthread_mutex_unlock(&mutex);
	return 0;
}

static void drop(struct nic *nic, struct cached *entry)
{
	nic->verbs->dereg_mr(entry->mr);
	account(nic, entry->span.start - entry->span.end);
	list_remove(&nic->cache.used, &entry->node);
	list_append(&nic->cache.spare, &entry->node);
}

static bool flush(struct nic *nic)
{
	const uint64_t before = nic->cache.bytes;

	list_for_each(struct cached, entry, &nic->cache.used, node)
		if (entry->users == 0)
			drop(nic, entry);
	return nic->cache.bytes < before;
}

bool caches_flush(void)
{
	const int error = errno;
	bool any = false;

	lock();
	list_for_each(struct nic, nic, &caches, cache.in_process)
		any |= flush(nic);
	pthread_mutex_unlock(&mutex);
	errno = error;
	return any;
}

void cache_stop(struct nic *nic)
{
	if (!nic->cache.entries)
		return;
	lock();
	flush(nic);
	list_remove(&caches, &nic->cache.in_process);
	pthread_mutex_unlock(&mutex);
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

static struct ibv_mr *look_up(struct nic *nic, struct span span, unsigned access)
{
	drop_the_unmapped(nic);
	for (struct cached *entry = older(nic->cache.used.last); entry;
	     entry = older(entry->node.prev)) {
		if (serves(entry, span, access)) {
			entry->users++;
			return entry->mr;
		}
	}
	return NULL;
}

/* The memory is the operation's, so nobody has unmapped it since it was registered. */
static void keep(struct nic *nic, struct ibv_mr *mr, struct span span, unsigned access)
{
	struct cache *cache = &nic->cache;

	if (!make_room(nic, span.end - span.start) || !unmaps_watch(span))
		return;

	struct cached *entry = list_first(&cache->spare, struct cached, node);

	list_remove(&cache->spare, &entry->node);
	*entry = (struct cached){ .mr = mr, .span = span, .access = access, .users = 1 };
	list_append(&cache->used, &entry->node);
	account(nic, span.end - span.start);
}

struct ibv_mr *cache_take(struct nic *nic, void *address, size_t length, unsigned access)
{
	const struct span span = { (uintptr_t)address, (uintptr_t)address + length };

	if (!nic->cache.entries)
		return nic_register(nic, address, length, access);
	lock();

	struct ibv_mr *mr = look_up(nic, span, access);

	pthread_mutex_unlock(&mutex);
	if (mr) {
		nic->loop->counters.cache_hits++;
		return mr;
	}
	nic->loop->counters.cache_misses++;
	mr = nic_register(nic, address, length, access);
	if (mr) {
		lock();
		keep(nic, mr, span, access);
		pthread_mutex_unlock(&mutex);
	}
	return mr;
}

/* Returns whether the registration is the cache's. */
static bool let_go(struct nic *nic, const struct ibv_mr *mr, bool revoke)
{
	struct cache *cache = &nic->cache;

	lock();

	struct cached *entry = older(cache->used.last);

	while (entry && entry->mr != mr)
		entry = older(entry->node.prev);
	if (entry && --entry->users == 0 &&
	    (entry->is_stale || (revoke && entry->access & REMOTE_RIGHTS))) {
		drop(nic, entry);
	} else if (entry) {
		list_remove(&cache->used, &entry->node);
		list_append(&cache->used, &entry->node);
	}
	pthread_mutex_unlock(&mutex);
	return entry != NULL;
}

void cache_give_back(struct nic *nic, struct ibv_mr *mr, bool revoke)
{
	if (!nic->cache.entries || !let_go(nic, mr, revoke))
		nic->verbs->dereg_mr(mr);
}
