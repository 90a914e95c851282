#include "msg/core/core.h"

#include "msg/core/output.h"
#include "msg/core/pieces.h"
#include "msg/core/responder.h"
#include "msg/core/rma.h"
#include "msg/core/send.h"

int core_init(struct core *core, struct loop *loop, uint64_t incarnation,
	      const struct core_limits *limits)
{
	core->loop = loop;
	core->incarnation = incarnation;
	posted_table_init(&core->receives);
	posted_table_init(&core->serves);
	waiting_table_init(&core->waiting);
	buckets_init(&core->receiving);
	held_store_init(&core->held, limits->max_held);

	const int ret = peer_table_init(&core->peers, limits->max_peers);

	return ret ? ret : op_pool_init(&core->ops, limits->max_ops);
}

void core_free(struct core *core)
{
	if (!core->loop)
		return;
	posted_table_free(&core->receives);
	posted_table_free(&core->serves);
	waiting_table_free(&core->waiting);
	buckets_free(&core->receiving);
	held_store_free(&core->held);
	op_pool_free(&core->ops);
	region_table_free(&core->regions);
	peer_table_free(&core->peers);
}

static void service(struct peer *peer, bool unattended)
{
	if (unlikely(peer->state >= PEER_ENDING))
		return;
	if (unlikely(!backlog_is_empty(&peer->backlog)))
		output_drain_backlog(peer);
	if (unlikely(!list_empty(&peer->unstarted)))
		rma_advance(peer);
	if (unlikely(peer_waits_to_send(peer)))
		sends_advance(peer);
	if (peer->responder)
		responder_pump(peer);
	pieces_pump(peer);
	output_end_bundle(peer, unattended);
	if (unlikely(peer->state == PEER_CLOSING))
		peer_change(peer);
}

/* A peer that schedules itself again waits a turn, so that a long transfer hogs nothing. */
NOINLINE void core_service(struct core *core, bool unattended)
{
	const struct list_node *last = core->pending.last;

	for (bool was_last = !last; !was_last;) {
		struct peer *peer = list_first(&core->pending, struct peer, pending.node);

		was_last = &peer->pending.node == last;
		list_unmark(&core->pending, &peer->pending);
		service(peer, unattended);
	}
}
