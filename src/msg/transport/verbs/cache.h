/* With `registration=cache`, keeps the program's buffers registered for their next transfer. */
#pragma once

#include "util/list.h"

#include <infiniband/verbs.h>

struct nic;

struct cache {
	struct cached *entries;	 /* NULL if it is off */
	struct list used, spare; /* the first of `used` has been idle longest */
	uint64_t bytes, limit;
	uint64_t cursor; /* in the log of unmappings */
	struct list_node in_process;
};

/* Returns 0, or an errno if unmappings cannot be seen here; the cache is then off. */
int cache_start(struct nic *nic, uint64_t limit);
void cache_stop(struct nic *nic);

/* A registration that covers the range. One with remote rights is the caller's alone. NULL, with
 * the failure described. */
struct ibv_mr *cache_take(struct nic *nic, void *address, size_t length, unsigned access);
/* With `revoke`, a peer that has been given its key cannot use it afterwards. */
void cache_give_back(struct nic *nic, struct ibv_mr *mr, bool revoke);
/* Deregisters what is idle in all caches of the process, and returns whether there was any. */
bool caches_flush(void);
