#include "msg/core/pins.h"

#include "msg/core/core.h"
#include "msg/core/rendezvous.h"
#include "msg/core/rma.h"
#include "msg/transport/upcalls.h"

const struct rdma_ops *pins_rdma_of(const struct peer *peer)
{
	const struct rdma_ops *rdma = peer->pipe ? peer->pipe->transport->ops->rdma : NULL;

	if (rdma && peer->core->loop->tune.registration == REGISTRATION_BOUNCE) {
		peer->core->transfers_bounced++;
		return NULL;
	}
	return rdma;
}

static bool borrow(struct op *op, struct transport *transport)
{
	const struct pin *pin = region_pin(op->mem, transport);

	for (uint32_t i = 0; pin && i < op->buffer.count; i++)
		op->buffer.pieces[i].pin = *pin;
	return pin != NULL;
}

static bool pin_each(struct op *op, struct transport *transport, uint64_t length, unsigned flags)
{
	const struct piece *last = buffer_find(&op->buffer, length - 1);

	/* So many registrations would cost more than a copy. */
	if ((uint64_t)(last - op->buffer.pieces) >= op->core->loop->tune.fragments)
		return false;
	op->pinned_on = transport;
	for (struct piece *piece = op->buffer.pieces; piece <= last; piece++) {
		if (transport->ops->rdma->pin(transport, piece->base,
					      min_u64(piece->length, length - piece->start), flags,
					      &piece->pin)) {
			pins_release(op, false);
			return false;
		}
	}
	return true;
}

bool pins_acquire(struct op *op, uint64_t length, unsigned flags)
{
	struct transport *transport = op->peer->pipe->transport;
	/* The key of a region would give the peer more than this buffer, and for longer. */
	const bool may_borrow = op->mem && !(flags & (PIN_REMOTE_READ | PIN_REMOTE_WRITE));

	if ((may_borrow && borrow(op, transport)) || pin_each(op, transport, length, flags))
		return true;
	op->core->transfers_bounced++;
	return false;
}

NOINLINE void pins_release(struct op *op, bool revoke)
{
	struct transport *transport = op->pinned_on;

	for (uint32_t i = 0; i < op->buffer.count && op->buffer.pieces[i].pin.handle; i++) {
		transport->ops->rdma->unpin(transport, &op->buffer.pieces[i].pin, revoke);
		op->buffer.pieces[i].pin.handle = NULL;
	}
	op->pinned_on = NULL;
}

void pins_start_transfer(struct op *op, struct transfer transfer)
{
	struct pipe *pipe = op->peer->pipe;

	op->transfer = transfer;
	op->transfer.buffer = &op->buffer;
	op->transfer.extents = op->extents;
	op->has_transfer = true;
	pipe->transport->ops->rdma->start(pipe, &op->transfer);
}

void pipe_transfer_ended(struct transfer *transfer, bool succeeded)
{
	struct op *op = container_of(transfer, struct op, transfer);

	op->has_transfer = false;
	if (op->state == OP_STOPPING)
		op_finish(op, op->event.body.status);
	else if (op->kind == OP_SEND || op->kind == OP_RECEIVE)
		rendezvous_transfer_ended(op, succeeded);
	else
		rma_transfer_ended(op, succeeded);
}
