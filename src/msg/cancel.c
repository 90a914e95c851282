/* Ending an operation early, with no help from the peer. */
#include "msg/endpoint.h"

/* Returns whether it had not begun. */
static bool take_from_queue(struct op *op)
{
	if (op->state == OP_POSTED)
		op_table_remove(op);
	else if (op->state == OP_QUEUED && op->kind == OP_SEND)
		list_remove(&op->conn->queued, &op->in_queue);
	return op->state != OP_STARTED || op->kind == OP_FLUSH;
}

COLD void op_stop(struct op *op, int status, bool tell_peer)
{
	if (op->state >= OP_STOPPING)
		return;
	op_promote(op);

	struct conn *conn = op->conn;

	op->event.body.len = 0;
	if (take_from_queue(op)) {
		if (op->kind != OP_SERVE || !op->has_served)
			op->event.body.flags = ADV_NO_EFFECT;
		op_finish(op->ep, op, status);
		if (conn && conn->bulk.unposted) /* it may have held up a fenced transfer */
			conn_attend(conn);
		return;
	}
	if (tell_peer && op->kind == OP_SEND)
		outbox_reply(conn, PACKET_CANCEL, 0, (uint64_t)op_id(op));
	else if (tell_peer && op->kind == OP_RECEIVE)
		outbox_reply(conn, PACKET_FINISHED, PACKET_ABANDONED, op->peer_op);

	/*
	 * Only a QP's end takes work back from the device. It also disarms a grant for good: keys
	 * come round again, so a very late write could otherwise find one that fits.
	 */
	if (op->transfer.posted > 0 || op->awaits_written)
		lane_break(&conn->lanes[LANE_BULK]);
	if (op->transfer.posted > 0) {
		op->state = OP_STOPPING;
		op->event.body.status = status;
		return;
	}
	op_finish(op->ep, op, status);
	conn_attend(conn);
}

static int cancel(struct adv_ep *ep, adv_op id)
{
	struct op *op = op_find(ep, id);

	if (!op || op->state == OP_DONE)
		return fail(ENOENT, "operation %#llx has finished, or never existed",
			    (unsigned long long)id);
	/* If the device has finished with it, the QP can be spared. */
	if (op->transfer.posted > 0)
		progress_completions(ep, op->conn->nic);
	op_stop(op, -ECANCELED, true);
	return 0;
}

EXPORT int adv_cancel(struct adv_ep *ep, adv_op op)
{
	endpoint_enter(ep);
	return (int)endpoint_leave(ep, cancel(ep, op));
}
