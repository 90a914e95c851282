#include "msg/core/send.h"

#include "msg/core/rendezvous.h"
#include "util/error.h"

enum { COPIED_LATE_LEAST = 8 * KIB };

/* Writes the words that come before a small message. Returns where its bytes go, or NULL. */
static uint8_t *begin_small(struct peer *peer, struct packet *packet, uint64_t send_id,
			    uint64_t imm)
{
	const uint32_t prefix = eager_prefix(packet->flags);
	uint8_t *body = output_begin(peer, packet->length + prefix);

	if (unlikely(!body))
		return NULL;
	amount_add(&peer->credit.sent, packet->length);
	packet->length += prefix;
	if (packet->flags & PACKET_SYNC)
		put_le64(body, send_id);
	if (packet->flags & PACKET_IMM)
		put_le64(body + prefix - WORD_SIZE, imm);
	return body + prefix;
}

static struct packet small_packet(uint64_t tag, uint64_t length, uint32_t op_flags)
{
	return (struct packet){ tag, (uint32_t)length, PACKET_EAGER,
				(uint8_t)((op_flags & ADV_SYNC ? PACKET_SYNC : 0) |
					  (op_flags & ADV_IMM ? PACKET_IMM : 0)) };
}

static int start_small(struct peer *peer, struct op *op)
{
	struct packet packet = small_packet(op->event.body.tag, op->buffer.length, op->flags);
	uint8_t *bytes = begin_small(peer, &packet, (uint64_t)op_id(op), op->imm);

	if (!bytes)
		return negative_errno();
	buffer_gather(&op->buffer, 0, bytes, op->buffer.length);
	output_end(peer, &packet);
	if (op->flags & ADV_SYNC) {
		list_unmark(&peer->outgoing, &op->outgoing); /* a flush needs only its arrival */
	} else if (op->flags & ADV_DELIVERED) {
		op->until_confirmed = peer->credit.sent.messages;
		list_mark(&peer->unconfirmed, &op->unconfirmed);
		credit_ping(peer);
	} else {
		op->event.body.len = op->buffer.length;
		op_finish(op, 0);
	}
	return 0;
}

static bool is_small(const struct op *op)
{
	return op->buffer.length <= op->peer->small_max;
}

static bool can_start(struct peer *peer, const struct op *op)
{
	const struct op *one_sided = list_first(&peer->one_sided, struct op, one_sided.node);

	if ((op->flags & ADV_FENCE && one_sided && one_sided->order < op->order) ||
	    (!is_small(op) && !peer->pipe))
		return false;
	if (credit_allows(&peer->credit, is_small(op) ? op->buffer.length : 0))
		return true;
	credit_note_lack(peer);
	return false;
}

static void start_queued(struct peer *peer)
{
	struct op *op;

	while (peer->state == PEER_OPEN && (op = list_first(&peer->queued, struct op, in_queue)) &&
	       can_start(peer, op)) {
		list_remove(&peer->queued, &op->in_queue);
		op->state = OP_STARTED;

		const int ret = is_small(op) ? start_small(peer, op) : rendezvous_request(op);

		if (unlikely(ret)) {
			op->event.body.flags = ADV_NO_EFFECT;
			op_finish(op, ret);
		}
	}
}

/* Once nothing earlier is pending, a flush waits for the peer to confirm the messages. */
static bool flush_is_over(struct peer *peer, struct op *flush)
{
	const struct credit *credit = &peer->credit;

	if (flush->state == OP_QUEUED) {
		flush->state = OP_STARTED;
		flush->until_confirmed = credit->sent.messages;
		if (credit->confirmed < flush->until_confirmed)
			credit_ping(peer);
	}
	return credit->confirmed >= flush->until_confirmed;
}

void flushes_advance(struct peer *peer)
{
	struct op *op;

	while ((op = list_first(&peer->unconfirmed, struct op, unconfirmed.node)) &&
	       peer->credit.confirmed >= op->until_confirmed) {
		op->event.body.len = op->buffer.length;
		op_finish(op, 0);
	}
	while ((op = list_first(&peer->outgoing, struct op, outgoing.node)) &&
	       op->kind == OP_FLUSH && flush_is_over(peer, op))
		op_finish(op, 0);
}

NOINLINE void sends_advance(struct peer *peer)
{
	start_queued(peer);
	flushes_advance(peer);
	if (peer->ready_owed && peer->state == PEER_OPEN && send_may_go(peer, peer->small_max)) {
		peer->ready_owed = false;
		event_raise(&peer->core->events, &peer->ready);
	}
}

NOINLINE static int refuse_for_now(struct peer *peer)
{
	peer->ready_owed = true;
	if (list_empty(&peer->queued))
		credit_note_lack(peer);
	error_point_at("the peer has no room for another message: poll for ADV_EV_READY");
	return -EAGAIN;
}

/* Whether its copy is worth taking off the way to the peer: only for the first send of a turn. */
static bool leaves_before_copy(const struct post *post, size_t count, uint64_t length)
{
	const struct peer *peer = post->peer;

	return length >= COPIED_LATE_LEAST && count == 1 && !peer->bundling.is_on &&
	       peer->bundling.turn != peer->core->turns &&
	       !(post->options.flags & (ADV_MORE | ADV_IMM)) && backlog_is_empty(&peer->backlog) &&
	       peer->pipe->ops->commit_from;
}

static int send_small(const struct post *post, uint64_t tag, const struct iovec *iov, size_t count,
		      uint64_t length)
{
	struct peer *peer = post->peer;
	struct packet packet = small_packet(tag, length, post->options.flags);
	uint8_t *bytes = begin_small(peer, &packet, 0, post->options.imm);

	if (unlikely(!bytes))
		return negative_errno();
	if (unlikely(leaves_before_copy(post, count, length))) {
		peer->pipe->ops->commit_from(peer->pipe, &packet, bytes, iov->iov_base);
	} else {
		iovec_gather(iov, count, bytes);
		output_end(peer, &packet);
	}
	if (post->options.flags & ADV_MORE)
		peer_schedule(peer);
	else
		output_flush_or_bundle(peer, (uint32_t)length);
	return 0;
}

adv_op send_post(const struct post *post, uint64_t tag, const struct iovec *iov, size_t count,
		 uint64_t length)
{
	struct peer *peer = post->peer;
	const uint32_t flags = post->options.flags;

	if (length <= peer->small_max && !(flags & (ADV_SYNC | ADV_DELIVERED | ADV_FENCE))) {
		if (likely(send_may_go(peer, length)))
			return send_small(post, tag, iov, count, length);
		if (!(flags & ADV_QUEUE))
			return refuse_for_now(peer);
	}

	struct op *op = op_create_from(peer->core, OP_SEND, post, iov, count);

	if (!op)
		return negative_errno();
	op->event.body.tag = tag;
	op->imm = post->options.imm;
	op->state = OP_QUEUED;
	list_append(&peer->queued, &op->in_queue);
	start_queued(peer);
	output_flush_unless_more(peer, flags);
	return op_id(op);
}

adv_op flush_post(const struct post *post)
{
	struct peer *peer = post->peer;
	struct op *op = op_create(peer->core, OP_FLUSH, post, 0);

	if (!op)
		return negative_errno();
	op->state = OP_QUEUED;
	peer->flushes++;
	flushes_advance(peer);
	output_flush(peer);
	return op_id(op);
}
