/*
 * Memory regions, and the table of keys that they share with windows. The API registers regions,
 * and window.c takes its keys from here.
 */
#pragma once

#include "device/memory/domain.h"

/* One index of the region table: an MR or a window. */
struct key_slot {
	union {
		struct ibv_mr mr;
		struct ibv_mw window;
	};
	struct object object; /* or its place among the free ones */
	uint32_t uses;
	bool is_window;
	uint8_t mark;		   /* see check/pages.c */
	int segment_fd;		   /* the memfd that peers may map, or -1 */
	bool owns_segment;	   /* the device has allocated it */
	uint32_t *owner_users;	   /* see mr_register_owned() */
	uint32_t bound_windows;	   /* an MR's */
	struct key_slot *bound_to; /* a window's */
};

/* The memory and rights that a key is to stand for. */
struct key_attr {
	uint32_t key, pd, access, bound_qpn;
	bool is_segment;
	uint64_t iova, length, base;
};

/* keys.c, under the lock. Takes a slot with a fresh key; nothing is allocated or pinned. */
struct key_slot *key_take_slot(struct context *context, enum object_kind kind, uint32_t *key);
void key_give_back_slot(struct context *context, struct key_slot *slot);
void key_publish(struct context *context, const struct key_attr *key_attr);
/* Kills the key in the tables. Returns it if a peer may still be copying under it, or else 0. */
uint32_t key_withdraw(struct context *context, const struct key_slot *slot);
/*
 * Call inside context_enter(). Afterwards no peer reads or writes through the key, unless the peer
 * has mapped the region as a segment.
 */
void key_revoke(struct context *context, const struct key_slot *slot);
/* Fills in a new shard's copy of the table. */
void keys_copy_to(struct context *context, struct shard *shard);
const struct region *key_region(struct context *context, const struct key_slot *slot);
/* The slot of a live key, or NULL. */
struct key_slot *key_find(struct context *context, uint32_t key);

/* mr.c */
struct ibv_mr *mr_register(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			   unsigned access);
/* Registers device memory, and counts as one of its users. The program sees no address. */
struct ibv_mr *mr_register_owned(struct ibv_pd *pd, void *bytes, size_t length, unsigned access,
				 uint32_t *users);
/* adv_device_alloc_mr() */
struct ibv_mr *mr_allocate(struct ibv_pd *pd, size_t length, unsigned access);
/* adv_device_reg_memfd() */
struct ibv_mr *mr_register_memfd(struct ibv_pd *pd, void *address, size_t length, int fd,
				 unsigned access);
int mr_reregister(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *address, size_t length,
		  int access);
int mr_deregister(struct ibv_mr *mr);
/* In a forked child: keeps its stores to the device's memory from reaching the parent. */
void mr_detach_child(struct context *context);

/* odp.c: ibv_advise_mr() */
int mr_advise(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
	      struct ibv_sge *sges, uint32_t count);
