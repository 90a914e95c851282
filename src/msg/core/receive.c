#include "msg/core/receive.h"

#include "msg/core/cancel.h"
#include "msg/core/output.h"
#include "msg/core/rendezvous.h"
#include "util/error.h"

/* The receive is in no table. */
static void deliver(struct op *op, struct peer *peer, const struct arrival *arrival)
{
	struct adv_event *event = &op->event.body;

	op_promote(op);
	if (!op->peer && (!arrival->bytes || arrival->length > op->buffer.length))
		op_bind(op, peer);
	event->peer = peer->handle;
	event->tag = arrival->tag;
	event->len = min_u64(arrival->length, op->buffer.length);
	event->full_len = arrival->length;
	if (arrival->has_imm) {
		event->flags = ADV_HAS_IMM;
		event->imm = arrival->request.imm;
	}
	if (!arrival->bytes) {
		rendezvous_accept(op, arrival);
		return;
	}
	buffer_scatter(&op->buffer, 0, arrival->bytes, event->len);
	op_finish(op, receive_status(op));
	if (arrival->wants_answer)
		output_reply(peer, PACKET_FINISHED, 0, arrival->request.send_id);
}

/* A program that has an event, and no receive left, is about to post one. Reading on would only
 * turn its next message into a held one. */
static void note_delivery(struct core *core)
{
	core->loop->enough |=
		core->receives.buckets.count == 0 || (core->out && core->out == core->out_end);
}

static struct op *claim_receive(struct peer *peer, uint64_t tag)
{
	struct core *core = peer->core;
	struct op *op = posted_find(&core->receives, peer->handle, tag);

	if (likely(op))
		posted_remove(&core->receives, op);
	return op;
}

static void deliver_or_hold(struct op *op, struct peer *peer, const struct arrival *arrival)
{
	if (!op) {
		held_add(peer, arrival);
		return;
	}
	deliver(op, peer, arrival);
	if (arrival->bytes)
		note_delivery(peer->core);
}

NOINLINE static void receive_by_queue(struct peer *peer, struct op *op, uint64_t tag,
				      const uint64_t *imm, const uint8_t *bytes, uint32_t length)
{
	deliver_or_hold(op, peer,
			&(struct arrival){ .tag = tag,
					   .length = length,
					   .bytes = bytes,
					   .has_imm = imm != NULL,
					   .request.imm = imm ? *imm : 0 });
}

void receive_eager(struct peer *peer, uint64_t tag, const uint64_t *imm, const uint8_t *bytes,
		   uint32_t length)
{
	struct core *core = peer->core;
	struct op *op = claim_receive(peer, tag);

	if (unlikely(!op || !op->is_plain || op->is_kept || length > op->plain_buffer.iov_len ||
		     core->out == core->out_end || !list_empty(&core->events.events))) {
		receive_by_queue(peer, op, tag, imm, bytes, length);
		return;
	}

	struct adv_event *event = core->out++;

	event->type = ADV_EV_DONE;
	event->flags = imm ? ADV_HAS_IMM : 0;
	event->status = 0;
	event->op = op_id(op);
	event->user = op->event.body.user;
	event->peer = peer->handle;
	event->tag = tag;
	event->len = event->full_len = length;
	event->imm = imm ? *imm : 0;
	if (op->peer)
		list_remove(&peer->ops, &op->in_peer);
	op_free(core, op);
	note_delivery(core);
	copy_bytes(op->plain_buffer.iov_base, bytes, length);
}

void receive_arrival(struct peer *peer, const struct arrival *arrival)
{
	deliver_or_hold(claim_receive(peer, arrival->tag), peer, arrival);
}

adv_op receive_post_plain(struct core *core, struct peer *peer, uint64_t tag, uint64_t ignore,
			  void *bytes, size_t length, void *user)
{
	struct op *op = op_new_plain(core, peer, bytes, length, user);

	op->event.body.tag = tag;
	op->ignore = ignore;
	posted_add(&core->receives, op);
	return op_id(op);
}

static void deliver_held(struct op *op, struct message *message)
{
	if (message->lost) {
		op->event.body.peer = message->peer->handle;
		op->event.body.tag = message->arrival.tag;
		op_finish(op, message->lost);
	} else {
		deliver(op, message->peer, &message->arrival);
	}
	held_release(message);
}

adv_op receive_post(struct core *core, const struct post *post, uint64_t tag,
		    const struct iovec *iov, size_t count, struct message *waiting)
{
	const struct adv_op_opts *options = &post->options;

	if (options->ignore && posted_make_room(&core->receives))
		return -ENOMEM;
	if (!waiting && count == 1 && core->ops.free && !options->flags && options->deadline <= 0 &&
	    !options->mem)
		return receive_post_plain(core, post->peer, tag, options->ignore, iov->iov_base,
					  iov->iov_len, post->user);

	struct op *op = op_create_from(core, OP_RECEIVE, post, iov, count);

	if (!op)
		return negative_errno();
	op->event.body.tag = tag;
	if (waiting)
		deliver_held(op, waiting);
	else
		posted_add(&core->receives, op);
	return op_id(op);
}

adv_op serve_post(struct core *core, const struct post *post, uint64_t tag, struct message *waiting)
{
	struct op *op = posted_make_room(&core->serves) ? NULL : op_create(core, OP_SERVE, post, 0);

	if (!op)
		return negative_errno();

	const adv_peer from = op->event.body.peer;

	op->event.body.tag = tag;
	posted_add(&core->serves, op);
	while (waiting && held_offer(waiting, op))
		waiting = waiting_find(&core->waiting, from, tag, op->ignore);
	if (post->peer && post->peer->state >= PEER_ENDED) /* it has had all there will be */
		op_stop(op, -ECONNRESET, false);
	return op_id(op);
}

void receive_nothing(struct message *message)
{
	if (message->arrival.wants_answer && !message->lost)
		output_reply(message->peer, PACKET_FINISHED, 0, message->arrival.request.send_id);
	held_release(message);
}
