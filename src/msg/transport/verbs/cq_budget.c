#include "msg/transport/verbs/cq_budget.h"

#include "msg/transport/verbs/tx.h"

enum {
	NARROW_CONTROL = 7,
	NARROW_BULK = 3,
	MARKERS = LANE_KINDS,
	NARROW_TOTAL = NARROW_CONTROL + NARROW_BULK + MARKERS,
	WIDE_MAX = 64,
	SIGNAL_EVERY = 64,
};

static uint32_t widest_control(uint32_t depth)
{
	return depth + 2 * SIGNAL_EVERY - 1;
}

uint32_t budget_widest(uint32_t depth)
{
	return widest_control(depth) + BULK_DEPTH + MARKERS;
}

uint32_t budget_capacity(const struct verbs_pipe *pipe, enum lane_kind kind)
{
	if (lane_is_shared(&pipe->lanes[kind]))
		return TRUNK_LANE_DEPTH;
	return min_u32(kind == LANE_BULK ? BULK_DEPTH : widest_control(pipe->depth),
		       (uint32_t)pipe->nic->limits.max_qp_wr - 1);
}

static uint32_t posted(const struct verbs_pipe *pipe)
{
	return pipe->lanes[LANE_CONTROL].posted + pipe->lanes[LANE_BULK].posted;
}

static void allow(struct verbs_pipe *pipe, uint32_t control, uint32_t bulk)
{
	const uint32_t wishes[LANE_KINDS] = { control, bulk };

	for (enum lane_kind kind = 0; kind < LANE_KINDS; kind++) {
		struct lane *lane = &pipe->lanes[kind];

		lane->depth = min_u32(wishes[kind], budget_capacity(pipe, kind));
		/* A lane that shares a QP cannot flush it, to learn when its own work has left. */
		lane->signal_every =
			lane_is_shared(lane) ? 1 : min_u32((lane->depth + 1) / 2, SIGNAL_EVERY);
	}
	pipe->budget.posted_mark = posted(pipe);
}

int budget_open(struct verbs_pipe *pipe)
{
	int ret = nic_reserve_completions(pipe->nic, NARROW_TOTAL);

	if (ret == 0) {
		pipe->budget.reserved = NARROW_TOTAL;
		allow(pipe, NARROW_CONTROL, NARROW_BULK);
	}
	return ret;
}

static void keep_only(struct verbs_pipe *pipe, uint32_t entries)
{
	struct budget_pool *pool = &pipe->verbs->budgets;

	nic_release_completions(pipe->nic, pipe->budget.reserved - entries);
	pipe->budget.reserved = entries;
	pool->wide_count -= pipe->budget.wide.listed;
	list_unmark(&pool->wide, &pipe->budget.wide);
}

void budget_close(struct verbs_pipe *pipe)
{
	if (pipe->budget.reserved > 0)
		keep_only(pipe, 0);
}

COLD void budget_consider(struct verbs_pipe *pipe, uint32_t waiting)
{
	struct budget_pool *pool = &pipe->verbs->budgets;
	struct cq_budget *budget = &pipe->budget;

	if (budget->reserved == 0 || pool->is_short ||
	    posted(pipe) - budget->posted_mark + waiting < NARROW_CONTROL)
		return;

	struct nic *nic = pipe->nic;
	const uint32_t more = budget_widest(pipe->depth) - NARROW_TOTAL;
	/* Half of what the CQ can ever hold is left for the peers to come. */
	const uint32_t ceiling =
		(uint32_t)(nic->cq_is_fixed ? nic->cq->cqe : nic->limits.max_cqe) / 2;

	if (pool->wide_count == WIDE_MAX || (pool->wide_count + 1) * more > ceiling ||
	    nic_reserve_completions(nic, more)) {
		pool->is_short = true;
		return;
	}
	budget->reserved += more;
	list_mark(&pool->wide, &budget->wide);
	pool->wide_count++;
	allow(pipe, UINT32_MAX, UINT32_MAX);
}

static uint32_t outstanding(const struct lane *lane)
{
	return lane->posted - lane->completed;
}

void budgets_reclaim(struct verbs *verbs)
{
	verbs->budgets.is_short = false;
	list_for_each(struct verbs_pipe, pipe, &verbs->budgets.wide, budget.wide.node) {
		const struct lane *control = &pipe->lanes[LANE_CONTROL];
		const bool idle = posted(pipe) == pipe->budget.posted_mark;

		pipe->budget.posted_mark = posted(pipe);
		if (!idle || !pipe->works || outstanding(&pipe->lanes[LANE_BULK]) > 0)
			continue;
		if (outstanding(control) == 0) {
			keep_only(pipe, NARROW_TOTAL);
			allow(pipe, NARROW_CONTROL, NARROW_BULK);
		} else if (pipe->signalled_at != control->posted) {
			tx_probe(pipe);
		}
	}
}
