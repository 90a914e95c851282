#include "msg/core/cancel.h"

#include "msg/core/core.h"
#include "msg/core/rendezvous.h"

bool op_has_had_no_effect(const struct op *op)
{
	return (op->state < OP_STARTED && !op->has_served) ||
	       (op->state == OP_STARTED && op->kind == OP_FLUSH);
}

static void leave_queue(struct op *op)
{
	if (op->state == OP_POSTED)
		posted_remove(op->kind == OP_SERVE ? &op->core->serves : &op->core->receives, op);
	else if (op->state == OP_QUEUED && op->kind != OP_FLUSH)
		list_remove(op->kind == OP_SEND ? &op->peer->queued : &op->peer->unstarted,
			    &op->in_queue);
}

COLD void op_stop(struct op *op, int status, bool tell_peer)
{
	if (op->state >= OP_STOPPING)
		return;
	op_promote(op);
	op->event.body.len = op->event.body.imm = 0;
	op->event.body.flags = op_has_had_no_effect(op) ? ADV_NO_EFFECT : 0;
	leave_queue(op);
	if (op->state == OP_STARTED && (op->kind == OP_SEND || op->kind == OP_RECEIVE))
		rendezvous_stop(op, tell_peer);
	if (op->has_transfer) {
		struct pipe *pipe = op->peer->pipe;

		if (!pipe->transport->ops->rdma->abort(pipe, &op->transfer)) {
			op->state = OP_STOPPING;
			op->event.body.status = status;
			return;
		}
		op->has_transfer = false;
	}
	op_finish(op, status);
}
