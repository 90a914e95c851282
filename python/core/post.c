/* The library's call for each kind of operation. */
#include "core.h"

/* Posting may copy the bytes. Below this, that is quicker than a contended GIL comes back. */
enum { LONG_COPY = 256 << 10 };

static adv_op call(struct adv_ep *ep, struct operation *op)
{
	const struct iovec *iov = op->buffers.iov;
	const size_t count = op->buffers.count;
	const struct adv_key *key = &op->remote.key;

	switch (op->kind) {
	case OP_SEND:
		return adv_sendv(
			ep, op->peer, op->message.tag, iov, count, op,
			ADV_OPTS(op, .flags = ADV_QUEUE | (op->message.sync ? ADV_SYNC : 0)));
	case OP_RECV:
		return adv_serve(ep, op->peer, op->message.tag, op,
				 ADV_OPTS(op, .flags = ADV_ONCE, .ignore = op->message.ignore));
	case OP_RECV_INTO:
		return adv_recvv(ep, op->peer, op->message.tag, iov, count, op,
				 ADV_OPTS(op, .ignore = op->message.ignore));
	case OP_FETCH:
		return adv_msg_recv(ep, op->msg, &op->buffers.only_iov, 1, op, NULL);
	case OP_PUT:
		return adv_put(ep, op->peer, key, op->remote.offset, iov, count, op, NULL);
	case OP_GET:
		return adv_get(ep, op->peer, key, op->remote.offset, iov, count, op, NULL);
	case OP_PUT_BATCH:
		return adv_put_batch(ep, op->peer, key, op->ranges, count, op, NULL);
	case OP_GET_BATCH:
		return adv_get_batch(ep, op->peer, key, op->ranges, count, op, NULL);
	case OP_FETCH_ADD:
		return adv_fetch_add(ep, op->peer, key, op->remote.offset, op->remote.operand, op,
				     NULL);
	case OP_COMPARE_SWAP:
		return adv_compare_swap(ep, op->peer, key, op->remote.offset, op->remote.expect,
					op->remote.operand, op, NULL);
	case OP_ATOMIC:
		return adv_atomic(ep, op->peer, key, op->remote.offset, &op->remote.array, op,
				  NULL);
	default:
		return adv_flush(ep, op->peer, op, NULL);
	}
}

static adv_op try_to_post(struct operation *op)
{
	struct endpoint *endpoint = op->endpoint;
	struct adv_ep *ep = endpoint->ep;

	if (!ep)
		return -EBADF;
	if (op->buffers.length < LONG_COPY)
		return call(ep, op);

	PyThreadState *thread = endpoint_leave_python(endpoint);
	adv_op id = call(ep, op);

	endpoint_enter_python(endpoint, thread);
	return id;
}

void post(struct operation *op)
{
	struct endpoint *endpoint = op->endpoint;

	/* Listed first: without the GIL, another thread may take the event before we are back. */
	op_move(op, &endpoint->posted);

	adv_op id = try_to_post(op);

	/* An operation counts towards max_ops until its event is taken. */
	while (id == -EAGAIN && progress_poll(endpoint))
		id = try_to_post(op);
	if (op->list != &endpoint->posted)
		return;
	if (id <= 0) {
		if (id < 0 && !endpoint->ep)
			op_end(op, -EBADF, ENDPOINT_CLOSED);
		else
			op_end(op, (int)id,
			       id == -EAGAIN ? "max_ops operations are pending" : adv_last_error());
		return;
	}
	op->id = id;
	if (op->stopping && op->kind != OP_FETCH && endpoint->ep)
		adv_cancel(endpoint->ep, id);
}
