/*
 * Peers' memory keys. libfabric's have 8 bytes and the library's have 64, so the owner is asked
 * what a key stands for when it is first used. The latest answers are kept.
 */
#pragma once

#include "fabric/region.h"

struct key_cache {
	void *tree;	     /* for tsearch(), by peer and key */
	struct list answers; /* the least recently used first */
	size_t answer_count;
};

/* Where a one-sided operation goes, in the library's terms. */
struct target {
	adv_peer peer;
	const struct adv_key *key;
	uint64_t offset;
};

/* `access` is the ADV_REMOTE_* rights needed. -FI_EAGAIN until the owner has answered. */
int key_find_target(struct endpoint *ep, fi_addr_t addr, uint64_t key, uint64_t address,
		    uint32_t access, struct target *target);
void key_cache_free(struct key_cache *cache);
