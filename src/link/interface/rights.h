/*
 * The tables of keys and of QP rights, and the access checks on them. The device writes the tables.
 * Peers that copy directly map them read-only, and use the same checks as the responder.
 */
#pragma once

#include "link/interface/refusal.h"
#include "util/compiler.h"
#include "util/infiniband.h"
#include "util/number.h"
#include "util/ordering.h"

enum {
	KEY_TAG_BITS = 14, /* a key is a region's index above a tag that changes with each use */
	REGION_COUNT = 1 << (32 - KEY_TAG_BITS),
	QPN_SLOT_SHIFT = 17, /* a QPN's top 7 bits are its slot */
	QPN_BLOCK_MAX = 1 << QPN_SLOT_SHIFT,
	QPN_BLOCK_MIN = 2048,
	FIRST_SHARED_SLOT = 96, /* from here on a slot has small blocks */
	LAST_SLOT = 126,
	/*
	 * Beside the IBV_ACCESS flags: the region is an MR and not a window, so its key is an lkey
	 * too.
	 */
	ACCESS_BY_LKEY = 1 << 30,
	ACCESS_PRESENT = 1 << 19, /* an MR that is not paged on demand: its pages were there */
	ACCESS_DIRECT = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE, /* what peers do alone */
};

/* The QP numbers of one shard. `count` is a power of two that divides `first`. */
struct qpn_block {
	uint32_t first, count;
};

struct region {
	_Atomic uint32_t key; /* 0 while free; stored last, so a peer checks it again after use */
	_Atomic uint32_t pd;  /* never 0 in a live region or an open QP */
	_Atomic uint32_t access;
	_Atomic uint32_t is_segment; /* memory that the device allocated, which peers can map */
	_Atomic uint32_t bound_qpn;  /* the one QP that a window of type 2 serves, else 0 */
	_Atomic uint32_t version;    /* changes when the same key comes to mean something else */
	_Atomic uint64_t iova;
	_Atomic uint64_t length;
	_Atomic uint64_t base; /* where `iova` is in the owner's address space */
};

struct qp_rights {
	_Atomic uint32_t epoch; /* 0 while not connected, else new for each connection */
	_Atomic uint32_t pd;
	_Atomic uint32_t peer_qpn;
	_Atomic uint32_t access;
	_Atomic uint32_t
		opening; /* what it expects of the peer's first request; see opening_of() */
	_Atomic uint32_t terms;
	_Atomic uint32_t gids; /* a digest of its source and destination, or 0; only for reports */
};

/* A QP's `terms`: its enum ibv_mtu, and these. They only serve reports. */
enum { TERMS_MTU_MASK = 7, TERMS_WATCHED = 8, TERMS_READ_DEPTH_SHIFT = 8 };

struct rights {
	struct region regions[REGION_COUNT];
	struct qp_rights qps[QPN_BLOCK_MAX]; /* by QPN, less the block's first */
	struct refusals refusals;
};

/*
 * Sums up what a QP's first request would carry. A direct copy passes no responder, so the
 * requester compares the two ends' values instead.
 */
static inline uint32_t opening_of(uint8_t transport, uint32_t first_psn)
{
	return (uint32_t)transport << 24 | first_psn;
}

static inline bool block_holds(struct qpn_block block, uint32_t qpn)
{
	return qpn - block.first < block.count;
}

static inline const struct region *region_of(const struct rights *rights, uint32_t key)
{
	return &rights->regions[key >> KEY_TAG_BITS];
}

static inline bool key_is_live(const struct rights *rights, uint32_t key)
{
	return load_acquire(&region_of(rights, key)->key) == key;
}

/* A range of registered memory, as a work request names it. */
struct keyed_range {
	uint64_t iova, length;
	uint32_t key;
};

/* Checks key, PD, rights and bounds; gives the range's address in the owner's process. */
static inline bool region_resolve(const struct rights *rights, uint32_t pd, uint32_t access,
				  struct keyed_range range, uint64_t *address)
{
	const struct region *region = region_of(rights, range.key);

	if (unlikely(!key_is_live(rights, range.key) || load_relaxed(&region->pd) != pd ||
		     (load_relaxed(&region->access) & access) != access))
		return false;

	uint64_t offset = range.iova - load_relaxed(&region->iova);

	*address = load_relaxed(&region->base) + offset;
	return likely(range_fits(offset, range.length, load_relaxed(&region->length)));
}

/*
 * Like region_resolve(), for a request that has come in on the QP `qpn`. The key may be a window's,
 * which another thread can bind anew meanwhile.
 */
static inline bool region_resolve_remote(const struct rights *rights, uint32_t qpn, uint32_t pd,
					 uint32_t access, struct keyed_range range,
					 uint64_t *address)
{
	const struct region *region = region_of(rights, range.key);
	const uint32_t version = load_acquire(&region->version);

	if (!region_resolve(rights, pd, access, range, address))
		return false;

	const uint32_t bound_qpn = load_relaxed(&region->bound_qpn);

	atomic_thread_fence(memory_order_acquire); /* the fields are read before the key is again */
	return (bound_qpn == 0 || bound_qpn == qpn) && key_is_live(rights, range.key) &&
	       load_relaxed(&region->version) == version;
}
