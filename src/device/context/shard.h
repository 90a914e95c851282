/*
 * A shard is one part of a context's data path: a lock, a link with its block of QP numbers, timers
 * and an engine. Posting and polling lock one shard, so threads whose QPs and CQs are in different
 * shards run in parallel.
 *
 * A QP stays in its shard. When a QP needs CQs or an SRQ of two shards, the two are merged. From
 * then on the lock of the earlier one, the leader, guards both, and a poll serves both.
 */
#pragma once

#include "device/context/engine.h"
#include "util/biased_lock.h"

#include <stdalign.h>

struct context;

/* Why a message that came on UC or UD was dropped. */
enum drop { DROP_NO_QP, DROP_WRONG_QKEY, DROP_NO_RECEIVE, DROP_REFUSED, DROPS };

/* Leads to the shard whose lock guards an object. It changes only while all locks are held. */
struct shard_ref {
	_Atomic(struct shard *) leader;
};

struct shard {
	/* Other threads read these two often, so they have their cache lines to themselves. */
	alignas(2 * CACHE_LINE) struct shard_ref ref;
	_Atomic(const void *) poller; /* in a leader: the last thread to poll, or NULL */

	alignas(2 * CACHE_LINE) struct context *context;
	struct shard *next_merged; /* chains the shards under one leader */
	struct link *link;
	struct rights *rights; /* its QPs', and a copy of the context's keys */
	struct qp **qps;       /* by QPN, less the block's first */
	struct qpn_block block;
	struct timers timers;
	struct engine engine;

	/* These are used only in a leader. */
	uint32_t armed_cqs, events_raised;
	uint32_t empty_polls;
	_Atomic bool yield_due; /* read without the lock */
	struct biased_lock lock;
	struct lock_seat *seat; /* between entering and leaving */
	int cancel_state;
	bool is_held; /* by context_enter() */

	uint32_t qp_count, last_qp_index, last_epoch;
	uint64_t rnr_retries, timeouts;
	uint64_t drops[DROPS];
	struct reactor reactor;
};

static inline struct shard *shard_leader(const struct shard_ref *ref)
{
	return load_acquire(&ref->leader);
}

// NOLINTBEGIN(bugprone-macro-parentheses): `each` is declared
#define for_each_merged(each, leader) \
	for (struct shard *each = leader; each; each = each->next_merged)
// NOLINTEND(bugprone-macro-parentheses)

struct shard_hold {
	struct shard *leader;
	struct lock_seat *seat;
};

/* For posting and polling, which have no cancellation points. */
static ALWAYS_INLINE struct shard_hold shard_lock(const struct shard_ref *ref)
{
	for (;;) {
		struct shard *leader = shard_leader(ref);
		struct lock_seat *seat = biased_lock_acquire(&leader->lock);

		if (likely(load_relaxed(&ref->leader) == leader))
			return (struct shard_hold){ leader, seat };
		biased_lock_release(&leader->lock, seat);
	}
}

static ALWAYS_INLINE void shard_unlock(struct shard_hold hold)
{
	biased_lock_release(&hold.leader->lock, hold.seat);
}

/*
 * Locks the shard for any other verb, and returns its leader. Returns NULL, with EIO described, if
 * the context was inherited through fork.
 */
struct shard *shard_enter(const struct shard_ref *ref);
void shard_leave(struct shard *leader);
/* Unlocks, and turns 0 or a negative errno into what most verbs return. */
int shard_leave_with(struct shard *leader, int result);

/* `first` is the context's first shard, or NULL to make that. */
struct shard *shard_create(struct context *context, const struct shard *first);
/* Stop the shard's engine first. */
void shard_destroy(struct shard *shard);
/* Frees a shard in a forked child, where its thread and descriptors are gone. */
void shard_abandon(struct shard *shard);

static inline struct qp *shard_find_qp(const struct shard *shard, uint32_t qpn)
{
	return likely(block_holds(shard->block, qpn)) ? shard->qps[qpn - shard->block.first] : NULL;
}

void shard_start_timer(struct shard *shard, struct timer *timer, int64_t due,
		       void (*fire)(struct timer *timer));
