#include "msg/core/peer.h"

#include "msg/core/cancel.h"
#include "msg/core/core.h"
#include "msg/core/direct.h"
#include "msg/core/grant.h"
#include "msg/core/output.h"
#include "msg/core/responder.h"
#include "msg/core/send.h"
#include "msg/transport/upcalls.h"
#include "util/error.h"

#include <stdio.h>

int peer_init(struct peer *peer, struct core *core, struct peer *earlier)
{
	const int ret = peer_table_add(&core->peers, peer, earlier);

	peer->core = core;
	peer->small_max = ADV_SMALL;
	peer->ready.body = (struct adv_event){ .type = ADV_EV_READY, .peer = peer->handle };
	credit_init(peer);
	return ret;
}

void peer_open(struct peer *peer, struct pipe *pipe, const struct peer_terms *terms)
{
	peer->pipe = pipe;
	peer->send = pipe->ops->send;
	peer->small_max = terms->eager;
	credit_agree(peer, terms->depth, terms->window,
		     terms->may_scale && pipe->ops->has_long_paths);
	peer_schedule(peer);
}

void pipe_has_room(struct peer *peer)
{
	peer_schedule(peer);
}

COLD void peer_end(struct peer *peer, int status, enum farewell farewell, const char *reason)
{
	if (peer->state >= PEER_ENDING)
		return;
	peer->state = PEER_ENDING;
	peer->status = status;
	peer->farewell = farewell;
	if (reason != peer->reason)
		snprintf(peer->reason, sizeof(peer->reason), "%s", reason);
	peer_change(peer);
}

COLD void peer_fail(struct peer *peer, int status)
{
	peer_end(peer, status, FAREWELL_FAILED, error_sentence());
}

COLD void pipe_violated(struct peer *peer, const char *fault)
{
	char reason[REASON_MAX];

	snprintf(reason, sizeof(reason), "the peer broke the protocol: %s", fault);
	peer->is_deaf = true;
	peer_end(peer, -EPROTO, FAREWELL_PROTOCOL, reason);
}

bool peer_has_unconfirmed_sends(const struct peer *peer)
{
	return peer->credit.confirmed != peer->credit.sent.messages &&
	       (peer->backlog.messages > 0 || !peer->pipe ||
		!peer->pipe->ops->has_delivered(peer->pipe, SCOPE_MESSAGES));
}

void peer_leave_pipe(struct peer *peer)
{
	grants_drop_all(peer);
}

uint64_t peer_finish(struct peer *peer)
{
	struct core *core = peer->core;

	peer->pipe = NULL;
	flushes_advance(peer); /* a goodbye may have confirmed them */
	peer->state = PEER_ENDED;
	while (!list_empty(&peer->ops))
		op_stop(list_first(&peer->ops, struct op, in_peer), -ECONNRESET, false);
	credit_end(peer);
	stopwatch_stop(&peer->stalled, &peer->counters[COUNT_STALLED_NS]);
	output_free(peer);
	responder_free(peer);
	direct_free(peer);
	list_unmark(&core->ops.starved, &peer->starved);
	return held_orphan(peer);
}

void peer_retire(struct peer *peer)
{
	struct core *core = peer->core;

	list_for_each(struct message, message, &peer->messages, in_peer)
		held_release(message);
	for (enum peer_counter counter = 0; counter < PEER_COUNTERS; counter++)
		core->retired[counter] += peer_counter(peer, counter);
	list_unmark(&core->pending, &peer->pending);
	list_unmark(&core->changed, &peer->changed);
	list_unmark(&core->ops.starved, &peer->starved);
	event_withdraw(&core->events, &peer->ready);
	peer_table_remove(&core->peers, peer);
}
