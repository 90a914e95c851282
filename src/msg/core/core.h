/*
 * The core of an endpoint: operations, matching, credits, large messages, remote memory and
 * events. It reaches peers through pipes, and knows nothing of sockets or verbs.
 */
#pragma once

#include "msg/core/held.h"
#include "msg/core/peer_table.h"
#include "msg/core/posted.h"
#include "msg/core/region.h"
#include "msg/core/waiting.h"

struct core {
	struct loop *loop;
	/* Inside adv_poll(): where events can go without passing through the queue. */
	struct adv_event *out, *out_end;
	struct event_queue events;
	struct list pending; /* peers to service before the turn ends */
	struct list changed; /* peers whose connection has something to do: see peer_change() */
	uint32_t turns;
	uint64_t next_order; /* of operations */
	struct peer_table peers;
	struct op_pool ops;
	struct posted_table receives;
	struct waiting_table waiting;

	struct posted_table serves;
	struct buckets receiving; /* receives of large messages, by peer and the send's id */
	struct held_store held;
	struct region_table regions;
	uint64_t incarnation;
	/* Of the peers that have been freed, and of operations that had none. */
	uint64_t retired[PEER_COUNTERS];
	uint64_t transfers_bounced, bytes_mapped;
};

struct core_limits {
	uint32_t max_ops, max_peers;
	uint64_t max_held;
};

/* `core` is zeroed. Call core_free() even after a failure. */
int core_init(struct core *core, struct loop *loop, uint64_t incarnation,
	      const struct core_limits *limits);
/* Every peer has been freed. */
void core_free(struct core *core);

/* Sends what the pending peers can send now. `unattended`: the program may not poll soon. */
void core_service(struct core *core, bool unattended);

/* Has core_service() look at the peer. */
static inline void peer_schedule(struct peer *peer)
{
	list_mark(&peer->core->pending, &peer->pending);
}

/* Has connect/ look at the peer's connection, once no transport is in the middle of a call. */
static inline void peer_change(struct peer *peer)
{
	list_mark(&peer->core->changed, &peer->changed);
}
