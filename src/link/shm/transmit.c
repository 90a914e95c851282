#include "link/shm/transmit.h"

#include "diagnose/log.h"
#include "link/common/names.h"
#include "link/interface/upcalls.h"
#include "link/shm/datagram.h"
#include "link/shm/direct.h"

enum {
	FOLLOW_BY_RING_MAX = 4 * KIB, /* cheaper to queue behind ring work than to wait it out */
	DIRECT_STEP = 1 * MIB,	      /* bounds how long a revocation waits */
	TURN_BYTES = 2 * MIB,	      /* of direct copying, for one send queue in one call */
	BURST_TO_PREFETCH = 2,
	PREFETCH_SLOTS = 8,
};

static bool is_tiny(const struct send_queue *sq, const struct wqe *wqe)
{
	return wqe->opcode == IBV_WR_SEND && wqe->length <= SLOT_PAYLOAD && sq_has_one_peer(sq);
}

static bool is_small_write(const struct wqe *wqe)
{
	return wqe->opcode == IBV_WR_RDMA_WRITE && wqe->length <= FOLLOW_BY_RING_MAX;
}

/* Publishes the next slot, which holds the bytes already. */
static ALWAYS_INLINE void publish_tiny(struct shm_sender *sender, struct send_queue *sq,
				       uint32_t length, uint8_t flags)
{
	slot_publish(sender, sq,
		     (struct slot_label){ SLOT_TINY, IBV_WR_SEND, flags, sq->peer_qpn, length },
		     (struct in_flight){ sq, sender->data_head, 0, .ends_wqe = true });

	struct shm_link *link = sender->peer.link;

	sq->next++;
	link->counters.bytes_ring += length;
	link->asker = sender;
	/*
	 * Prefetch only in a stream: in a ping-pong it would take the line that the responder polls
	 * next.
	 */
	if (++link->burst > BURST_TO_PREFETCH)
		prefetch_for_write(
			&sender->channel->slots[(sender->head + PREFETCH_SLOTS) % RING_SLOTS]);
}

static bool send_tiny(struct shm_sender *sender, struct send_queue *sq, struct wqe *wqe)
{
	if (unlikely(!wqe_gather(sq, wqe, 0, slot_next(sender)->payload, wqe->length)))
		return false;
	wqe->psn = sq->psn;
	publish_tiny(sender, sq, wqe->length, wqe->flags);
	return true;
}

bool shm_link_send_at_once(struct send_queue *sq, const void *bytes, uint32_t length, uint8_t flags)
{
	struct shm_sender *sender = sq->shm.sender;

	if (length > SLOT_PAYLOAD || unlikely(!serial_before(sender->head, sender->easy_until)))
		return false;
	copy_bytes(slot_next(sender)->payload, bytes, length);
	publish_tiny(sender, sq, length, flags);
	return true;
}

/* Completions are in order, so the error waits for the work before it. */
static enum outcome fail_in_turn(struct send_queue *sq, enum ibv_wc_status status)
{
	if (sq->done != sq->next)
		return NEEDS_ACKS;
	requester_fail(sq, status);
	return SENT;
}

static struct slot_fragment describe(const struct send_queue *sq, const struct wqe *wqe,
				     uint32_t most)
{
	return (struct slot_fragment){ .offset = sq->offset,
				       .length = min_u32(wqe->length - sq->offset, most),
				       .total = wqe->length,
				       .immediate = wqe->immediate,
				       .key = wqe->rkey,
				       .address = wqe->remote_address,
				       .srq_number = wqe->target };
}

/* Field by field, for the reason given at copy_bytes(). */
static void put_fragment(struct slot_fragment *to, const struct slot_fragment *from)
{
	to->offset = from->offset;
	to->length = from->length;
	to->total = from->total;
	to->immediate = from->immediate;
	to->key = from->key;
	to->data_at = from->data_at;
	to->address = from->address;
	to->source_qpn = from->source_qpn;
	to->flush_length = from->flush_length;
	to->srq_number = from->srq_number;
}

static void send_fragment(struct shm_sender *sender, struct send_queue *sq, const struct wqe *wqe,
			  enum slot_kind kind, const struct slot_fragment *fragment)
{
	uint32_t end = fragment->offset + fragment->length;
	struct in_flight sent = { sq, sender->data_head, 0, .ends_wqe = end == wqe->length };

	if (opcode_fetches(wqe->opcode))
		sent.fetch_length = (uint16_t)fragment->length;
	put_fragment(&slot_next(sender)->fragment, fragment);
	slot_publish(sender, sq,
		     (struct slot_label){ kind, wqe->opcode, wqe->flags, sq->peer_qpn, 0 }, sent);
	sq->offset = sent.ends_wqe ? 0 : end;
	sq->next += sent.ends_wqe;
}

/*
 * Short fragments let the two copies of one message overlap. That gains nothing in a stream, or for
 * a peer that sleeps, and such a peer may have to be woken for each.
 */
static uint32_t fragment_size(struct shm_sender *sender, const struct send_queue *sq,
			      const struct wqe *wqe)
{
	return !opcode_fetches(wqe->opcode) && (sq->done != sq->next || peer_sleep(&sender->peer))
		       ? RING_LONG_FRAGMENT
		       : RING_FRAGMENT;
}

static enum outcome step_ring(struct shm_sender *sender, struct send_queue *sq,
			      const struct wqe *wqe)
{
	struct slot_fragment fragment = describe(sq, wqe, fragment_size(sender, sq, wqe));
	uint8_t *data = slot_take_data(sender, &fragment, fragment.length);

	if (!data)
		return NEEDS_ROOM;
	if (wqe->opcode == OPCODE_FLUSH)
		fragment.flush_length = (uint32_t)wqe->operands[0];
	else if (opcode_is_atomic(wqe->opcode)) /* room is taken in whole cache lines */
		memcpy(data, wqe->operands, sizeof(wqe->operands));
	else if (wqe->opcode != IBV_WR_RDMA_READ &&
		 !wqe_gather(sq, wqe, sq->offset, data, fragment.length))
		return fail_in_turn(sq, IBV_WC_LOC_PROT_ERR);
	sender->peer.link->counters.bytes_ring += fragment.length;
	send_fragment(sender, sq, wqe, SLOT_DATA, &fragment);
	return SENT;
}

NOINLINE static enum outcome step_direct(struct shm_sender *sender, struct send_queue *sq,
					 const struct wqe *wqe, uint32_t *budget)
{
	uint32_t length = min_u32(wqe->length - sq->offset, DIRECT_STEP);

	if (length > *budget)
		return TURN_OVER;
	*budget -= length;
	switch (direct_copy(sender, sq, wqe, length)) {
	case DIRECT_COPIED:
		break;
	case DIRECT_BAD_LOCAL:
		return fail_in_turn(sq, IBV_WC_LOC_PROT_ERR);
	case DIRECT_DECLINED: /* the responder carries it out, or gives the proper error */
		sq->shm.way = WAY_RING;
		sq->offset = 0;
		return step_ring(sender, sq, wqe);
	}
	if (sq->shm.way == WAY_PROCESS_VM && is_small_write(wqe))
		stream_note_direct_copy(&sender->stream);
	sq->offset += length;
	if (sq->offset < wqe->length)
		return SENT;
	sq->offset = 0;
	if (wqe->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
		struct slot_fragment whole = describe(sq, wqe, wqe->length);

		send_fragment(sender, sq, wqe, SLOT_PLACED, &whole);
	} else {
		sq->next++;
		requester_complete(sq);
	}
	return SENT;
}

static enum way choose_way(struct shm_sender *sender, const struct send_queue *sq,
			   const struct wqe *wqe)
{
	if (!sq_has_one_peer(sq) ||
	    !(opcode_is_write(wqe->opcode) || wqe->opcode == IBV_WR_RDMA_READ))
		return WAY_RING;
	/* Immediate data needs the responder anyway. */
	if (wqe->length == 0 ||
	    (wqe->opcode == IBV_WR_RDMA_WRITE_WITH_IMM && wqe->length <= RING_FRAGMENT) ||
	    (sq->done != sq->next && wqe->length <= FOLLOW_BY_RING_MAX))
		return WAY_RING;

	const enum way way = direct_way(sender, sq, wqe);

	return way == WAY_PROCESS_VM && is_small_write(wqe) &&
			       stream_takes_ring(&sender->stream, sender->peer.pid)
		       ? WAY_RING
		       : way;
}

static enum outcome step_to_nobody(struct send_queue *sq)
{
	/* No process has that SRQ. While the target's domain exists, the target would say so. */
	if (sq->transport == IBV_QPT_XRC_SEND &&
	    names_is_claimed(sq->shm.link->settings->fabric, names_block_of(sq->peer_qpn)))
		return fail_in_turn(sq, IBV_WC_REM_INV_REQ_ERR);
	if (sq_is_reliable(sq)) { /* what it had in flight ended with the sender */
		requester_lost(sq);
		return SENT;
	}
	sq->shm.link->counters.dropped_no_process++;
	log_error("QP %#x: a UC message is dropped: no process in fabric '%s' has QP %#x", sq->qpn,
		  sq->shm.link->settings->fabric, sq->peer_qpn);
	sq->offset = 0;
	sq->next++;
	requester_complete(sq);
	return SENT;
}

/* An XRC request goes to the process that has its SRQ, after all that went to another. */
static bool follow_srq(struct send_queue *sq, const struct wqe *wqe, enum outcome *outcome)
{
	struct qpn_block block = names_block_of(wqe->target);

	*outcome = NEEDS_ACKS;
	if (sq->done != sq->next)
		return sq->shm.sender->peer.block.first == block.first;
	if (sender_switch(sq, block) == 0)
		return true;
	*outcome = fail_in_turn(sq, IBV_WC_LOC_QP_OP_ERR);
	return false;
}

/* Sends one fragment of the next WQE, or copies one stretch of it. */
static enum outcome step(struct send_queue *sq, uint32_t *budget)
{
	struct wqe *wqe = sq_wqe(sq, sq->next);
	bool follows_wqe = sq->done != sq->next;
	enum outcome outcome;

	if (unlikely(wqe_is_local(wqe))) {
		if (follows_wqe)
			return NEEDS_ACKS;
		sq->next++;
		requester_execute(sq);
		return SENT;
	}
	if (sq->transport == IBV_QPT_UD)
		return datagram_step(sq, wqe);
	if (sq->transport == IBV_QPT_XRC_SEND && sq->offset == 0 && !follow_srq(sq, wqe, &outcome))
		return outcome;

	struct shm_sender *sender = sq->shm.sender;

	if (sender->state == SENDER_ENDED)
		return step_to_nobody(sq);
	if (!slot_available(sender))
		return NEEDS_ROOM;
	if (sq->offset == 0) {
		if (wqe->flags & IBV_SEND_FENCE && follows_wqe)
			return NEEDS_ACKS;
		if (is_tiny(sq, wqe))
			return send_tiny(sender, sq, wqe) ? SENT
							  : fail_in_turn(sq, IBV_WC_LOC_PROT_ERR);
		if (!wqe_may_start(sq, wqe, RING_FRAGMENT))
			return fail_in_turn(sq, IBV_WC_LOC_PROT_ERR);
		wqe->psn = sq->psn;
		sq->shm.way = (uint8_t)choose_way(sender, sq, wqe);
	}
	if (sq->shm.way == WAY_RING)
		return step_ring(sender, sq, wqe);
	/* A direct copy must not overtake what is still in the ring. */
	return follows_wqe ? NEEDS_ACKS : step_direct(sender, sq, wqe, budget);
}

/* Acknowledgements that came before the request for them would wake nobody. */
static void await_all(struct shm_sender *sender)
{
	sender_await(sender, sender->head);
	full_barrier();
	if (load_relaxed(&sender->channel->consumed) != sender->reaped)
		sender->resume = true;
}

HOT_PATH NOINLINE static enum outcome take_turn(struct send_queue *sq)
{
	uint32_t budget = TURN_BYTES;
	enum outcome outcome = SENT;

	while (outcome == SENT && sq->next != sq->limit)
		outcome = step(sq, &budget);
	if (outcome == SENT)
		return SENT;

	struct shm_sender *sender = sq->shm.sender;

	list_mark(&sender->waiting, &sq->shm.waiting);
	if (sender->state != SENDER_OPEN)
		return outcome;
	list_mark(&sender->peer.link->busy, &sender->busy);
	if (outcome == TURN_OVER)
		sender->resume = true;
	else
		await_all(sender);
	return outcome;
}

NOINLINE void transmit_waiting(struct shm_sender *sender)
{
	const struct list_node *last = sender->waiting.last;

	for (bool more = last != NULL; more && !list_empty(&sender->waiting);) {
		struct send_queue *sq =
			list_first(&sender->waiting, struct send_queue, shm.waiting.node);

		more = &sq->shm.waiting.node != last;
		list_unmark(&sender->waiting, &sq->shm.waiting);
		if (take_turn(sq) == NEEDS_ROOM && sq->shm.sender == sender && !sender->jammed)
			break;
	}
}

bool shm_link_transmit(struct send_queue *sq)
{
	return !sq->shm.waiting.listed && take_turn(sq) != SENT && sq->shm.sender->resume;
}

void shm_link_await(struct send_queue *sq)
{
	if (sq->shm.sender && sq->shm.sender->state == SENDER_OPEN)
		await_all(sq->shm.sender);
}
