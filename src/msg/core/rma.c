#include "msg/core/rma.h"

#include "msg/core/atomic.h"
#include "msg/core/cancel.h"
#include "msg/core/direct.h"
#include "msg/core/output.h"
#include "msg/core/pieces.h"
#include "util/error.h"

void rma_succeed(struct op *op)
{
	if (op->kind == OP_ATOMIC) {
		op->event.body.len = atomic_bytes(&op->atomic.request);
	} else {
		op->event.body.len = op->buffer.length;
		op->peer->counters[op->kind == OP_PUT ? COUNT_BYTES_PUT : COUNT_BYTES_GOT] +=
			op->buffer.length;
	}
	op_finish(op, 0);
}

static void send_atomic(struct peer *peer, struct op *op)
{
	const struct atomic_work *atomic = &op->atomic;
	const struct atomic_request *request = &atomic->request;
	const uint32_t bytes = atomic_bytes(request), arrays = atomic_arrays(request);
	const struct packet packet = { (uint64_t)op_id(op), ATOMIC_START + arrays * bytes,
				       PACKET_ATOMIC, 0 };
	uint8_t *body = output_begin_reply(peer, packet.length);

	if (!body)
		return;
	atomic_request_encode(body, request);
	if (arrays > 0)
		atomic_copy_for_wire(body + ATOMIC_START, atomic->operand, request);
	if (arrays > 1)
		atomic_copy_for_wire(body + ATOMIC_START + bytes, atomic->expect, request);
	output_end(peer, &packet);
}

/* Returns false if it must wait. */
static bool start(struct peer *peer, struct op *op)
{
	if (unlikely(op->key.incarnation != peer->incarnation)) {
		op_stop(op, -ESTALE, false);
		return true;
	}

	const bool is_empty = op->kind != OP_ATOMIC && op->buffer.length == 0;
	const enum direct_way way = is_empty ? DIRECT_DONE : direct_try(op);

	if (way == DIRECT_WAIT)
		return false;
	list_remove(&peer->unstarted, &op->in_queue);
	op->state = OP_STARTED;
	if (way == DIRECT_DONE)
		rma_succeed(op);
	else if (way == DIRECT_NONE && op->kind == OP_ATOMIC)
		send_atomic(peer, op);
	else if (way == DIRECT_NONE)
		pieces_start(op, 0, op->buffer.length);
	return true;
}

void rma_advance(struct peer *peer)
{
	struct op *op;

	while (peer->pipe && peer->state == PEER_OPEN &&
	       (op = list_first(&peer->unstarted, struct op, in_queue)) &&
	       (!(op->flags & ADV_FENCE) || peer->one_sided.first == &op->one_sided.node) &&
	       start(peer, op))
		continue;
}

void rma_transfer_ended(struct op *op, bool succeeded)
{
	if (succeeded)
		rma_succeed(op);
	else /* the owner then says whether the key is dead */
		pieces_start(op, 0, op->buffer.length);
}

/* Member by member, for the reason given at copy_bytes(). */
static void copy_key(struct remote_key *to, const struct remote_key *from)
{
	to->incarnation = from->incarnation;
	to->region = from->region;
	to->length = from->length;
	to->access = from->access;
	to->skew = from->skew;
	to->mappable = from->mappable;
}

/* Whether a short put or get would start now, and as a packet. */
static bool may_leave_at_once(const struct peer *peer, const struct op *op)
{
	return peer->pipe && op->kind != OP_ATOMIC && !(op->flags & ADV_FENCE) &&
	       list_empty(&peer->unstarted) && op->key.incarnation == peer->incarnation &&
	       (peer->pipe->transport->ops->mapping ? !op->key.mappable : !op->mem);
}

static adv_op submit(struct op *op, const struct rma_post *work)
{
	struct peer *peer = op->peer;

	copy_key(&op->key, &work->key);
	list_mark(&peer->one_sided, &op->one_sided);
	if (likely(may_leave_at_once(peer, op) && pieces_send_as_one(op))) {
		op->state = OP_STARTED;
	} else {
		op->state = OP_QUEUED;
		list_append(&peer->unstarted, &op->in_queue);
		rma_advance(peer);
		pieces_pump(peer);
	}
	if (op->flags & ADV_MORE)
		peer_schedule(peer);
	else
		output_flush_or_bundle(peer, 0);
	return op_id(op);
}

adv_op rma_post(const struct rma_post *work, uint64_t offset, const struct iovec *iov, size_t count)
{
	struct op *op = op_create_from(work->post.peer->core, work->kind, &work->post, iov, count);

	if (!op)
		return negative_errno();
	op->own_extent = (struct extent){ offset, op->buffer.length, 0 };
	return submit(op, work);
}

adv_op rma_post_batch(const struct rma_post *work, const struct adv_range *ranges, size_t count)
{
	struct op *op = op_create(work->post.peer->core, work->kind, &work->post, count);

	if (!op)
		return negative_errno();
	if (!op_make_extents(op, count)) {
		op->event.body.flags = ADV_NO_EFFECT;
		op_finish(op, -ENOMEM);
		return op_id(op);
	}
	for (size_t i = 0; i < count; i++) {
		if (ranges[i].len > 0)
			op->extents[op->buffer.count] =
				(struct extent){ ranges[i].offset, ranges[i].len, 0 };
		buffer_append(&op->buffer, ranges[i].buf, ranges[i].len);
	}
	return submit(op, work);
}

adv_op rma_post_atomic(const struct rma_post *work, const struct atomic_work *atomic)
{
	struct op *op = op_create(work->post.peer->core, OP_ATOMIC, &work->post, 0);

	if (!op)
		return negative_errno();
	op->atomic = *atomic;
	if (!atomic->operand && atomic->request.op != ADV_ATOMIC_READ) {
		op->atomic.operand = &op->atomic.words[0];
		op->atomic.expect = &op->atomic.words[1];
		op->atomic.old = &op->event.body.old;
	}
	return submit(op, work);
}

const char *rma_take_done(struct peer *peer, const struct packet *packet, const uint8_t *body)
{
	const char *fault = NULL;
	struct op *op = op_find_for_peer(peer, packet->tag, &fault);

	if (!op)
		return fault;
	if ((op->kind != OP_PUT && op->kind != OP_ATOMIC) || op->has_transfer)
		return "a reply names an operation that does not expect it";
	if (packet->flags & PACKET_REFUSED) {
		op_finish(op, -EACCES);
		return NULL;
	}
	if (op->kind == OP_PUT ? op->stream.turn.listed
			       : packet->length != atomic_bytes(&op->atomic.request))
		return "the reply to a put is early, or that to an atomic has the wrong size";
	if (op->kind == OP_ATOMIC && op->atomic.old)
		atomic_copy_for_wire(op->atomic.old, body, &op->atomic.request);
	rma_succeed(op);
	return NULL;
}
