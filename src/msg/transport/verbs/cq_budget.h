/*
 * A CQ must have room for every work request that may be flushed at once. So a connection has a
 * narrow budget of them, and only a few busy ones at a time are lent the whole of their queues.
 */
#pragma once

#include "msg/wire/record.h"
#include "util/list.h"

struct verbs;
struct verbs_pipe;

struct cq_budget {
	uint32_t reserved; /* entries of the CQ */
	struct list_mark wide;
	uint32_t posted_mark; /* work posted so far: when it became narrow, or at the last look if
				 wide */
};

struct budget_pool {
	struct list wide;
	uint32_t wide_count;
	bool is_short; /* a connection has asked in vain */
};

/* What a connection of this depth takes when it is wide. */
uint32_t budget_widest(uint32_t depth);
/* The work requests that a lane's QP must hold, besides its marker. */
uint32_t budget_capacity(const struct verbs_pipe *pipe, enum lane_kind kind);

int budget_open(struct verbs_pipe *pipe);
void budget_close(struct verbs_pipe *pipe);
/* Widens a narrow connection if it has posted, or is about to post, enough to deserve it. */
void budget_consider(struct verbs_pipe *pipe, uint32_t waiting);
/* Takes back what idle connections hold. */
void budgets_reclaim(struct verbs *verbs);
