/* Polling a CQ, which is also what moves the data while the program keeps at it. */
#include "device/check/check.h"
#include "device/cq/cq.h"
#include "device/memory/window.h"

#include <sched.h>

enum {
	/* Several round trips. After that the peer may be waiting for this very core. */
	EMPTY_POLLS_BEFORE_YIELD = 1024,
	EMPTY_POLLS_BETWEEN_YIELDS = 128,
};

static int take_completions(struct cq *cq, int wanted, struct ibv_wc *wc)
{
	uint32_t count = min_u32(cq->count, (uint32_t)wanted);

	for (uint32_t age = 0; age < count; age++) {
		const struct cq_entry *entry = cq_entry_at(cq, age);

		copy_bytes(&wc[age], &entry->wc, sizeof(entry->wc));
		if (entry->freed)
			*entry->freed = entry->free_to;
	}
	if (unlikely(cq->stamped))
		cq->last_stamp = cq_entry_at(cq, count - 1)->stamp;
	cq->count -= count;
	/* Starting over when empty keeps a large CQ in a few cache lines. */
	cq->first = cq->count == 0 ? 0 : (uint32_t)(cq_entry_at(cq, count) - cq->entries);
	return (int)count;
}

COLD static int report_overrun(const struct cq *cq)
{
	return fail(EIO, "the CQ of %u entries was overrun", cq->capacity);
}

/* Moves the data of all shards under this lock. Returns whether there was any. */
static ALWAYS_INLINE bool progress(struct shard *leader, const struct cq *cq, uint32_t wanted)
{
	bool moved = false;

	for_each_merged(shard, leader) {
		store_relaxed(&shard->engine.polls, load_relaxed(&shard->engine.polls) + 1);
		if (unlikely(shard->timers.earliest))
			timers_run(&shard->timers, clock_now());
		if (!cq || cq->count < wanted)
			moved |= link_progress(shard->link);
	}
	return moved;
}

static ALWAYS_INLINE void renew_leases(struct shard *leader, int completions)
{
	for_each_merged(shard, leader)
		if (unlikely(load_relaxed(&shard->engine.poll_state) != POLL_STATE_POLLED))
			engine_note_poll(shard, completions);
}

/* Whether the shard is a leader that no other thread polls. */
static bool is_ours(struct shard *shard)
{
	const void *poller = load_relaxed(&shard->poller);

	return shard_leader(&shard->ref) == shard &&
	       (!poller || poller == __builtin_thread_pointer());
}

/* A thread may wait on one CQ for what its own traffic on another must bring about. */
static void poll_other_shards(struct context *context, const struct shard *polled)
{
	for (uint32_t i = 0; i < context->shard_count; i++) {
		if (context->shards[i] == polled || !is_ours(context->shards[i]))
			continue;

		const struct shard_hold hold = shard_lock(&context->shards[i]->ref);

		progress(hold.leader, NULL, 0);
		renew_leases(hold.leader, 0);
		shard_unlock(hold);
	}
}

void cq_stop_polling(struct context *context, const struct shard *done)
{
	for (uint32_t i = 0; i < context->shard_count; i++) {
		if (context->shards[i] == done || !is_ours(context->shards[i]))
			continue;

		struct shard *leader = shard_enter(&context->shards[i]->ref);

		for_each_merged(shard, leader)
			engine_take_over(shard);
		shard_leave(leader);
	}
}

NOINLINE static void attend_to_other_shards(struct context *context, struct shard *leader,
					    int count)
{
	if (load_relaxed(&leader->poller) != __builtin_thread_pointer())
		store_relaxed(&leader->poller, __builtin_thread_pointer());
	if (count == 0)
		poll_other_shards(context, leader);
	else if (context->windows_withdrawn != context->windows_fenced)
		windows_fence(context);
}

static ALWAYS_INLINE int poll_once(struct ibv_cq *ibv_cq, int wanted, struct ibv_wc *wc,
				   bool checks)
{
	struct cq *cq = cq_of(ibv_cq);
	struct shard *leader = shard_leader(&cq->ref);
	int count = 0;

	if (unlikely(wanted <= 0))
		return wanted == 0 ? 0 : fail(EINVAL, "%d entries cannot be polled", wanted);
	/* Yield before looking: "empty" must not be a whole time slice old when it is returned. */
	if (unlikely(load_relaxed(&leader->yield_due))) {
		store_relaxed(&leader->yield_due, false);
		sched_yield();
	}

	const struct shard_hold hold = shard_lock(&cq->ref);
	const bool moved = progress(hold.leader, cq, (uint32_t)wanted);

	leader = hold.leader;
	if (cq->count > 0)
		count = take_completions(cq, wanted, wc);
	else if (unlikely(cq->overrun))
		count = report_overrun(cq);
	if (checks)
		check_completions(leader, wc, count);
	renew_leases(leader, count);
	if (count != 0 || moved) {
		leader->empty_polls = 0;
	} else if (unlikely(++leader->empty_polls >= EMPTY_POLLS_BEFORE_YIELD)) {
		leader->empty_polls -= EMPTY_POLLS_BETWEEN_YIELDS;
		store_relaxed(&leader->yield_due, true);
	}
	shard_unlock(hold);
	if (unlikely(load_relaxed(&cq->context->shard_count) > 1))
		attend_to_other_shards(cq->context, leader, count);
	return count;
}

HOT_PATH int cq_poll(struct ibv_cq *ibv_cq, int wanted, struct ibv_wc *wc)
{
	return poll_once(ibv_cq, wanted, wc, false);
}

int cq_poll_watched(struct ibv_cq *ibv_cq, int wanted, struct ibv_wc *wc)
{
	return poll_once(ibv_cq, wanted, wc, instrument_is_on(INSTRUMENT_CHECK));
}
