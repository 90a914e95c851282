/*
 * Memory from adv_mem_alloc(): a memfd that peers on this host can map. The process keeps one list
 * of them, so that any of its endpoints can register such memory and pass it on.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct allocation {
	uint8_t *base;
	size_t length;
	int fd;		  /* -1 if it is plain anonymous memory, for want of a descriptor */
	bool is_writable; /* through the descriptor */
	unsigned holds;
};

/* Zeroed, with one hold. NULL, with the failure described. */
struct allocation *allocation_make(size_t length, bool peers_write);
/* Another hold on the one that has all of this range, or NULL. */
struct allocation *allocation_hold(const void *base, size_t length);
/* Whether anyone else has a hold. */
bool allocation_is_shared(const struct allocation *allocation);
/* The last hold takes the memory with it. */
void allocation_release(struct allocation *allocation);
