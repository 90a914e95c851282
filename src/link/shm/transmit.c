#include "link/shm/transmit.h"

#include "diagnose/log.h"
#include "link/names.h"
#include "link/shm/datagram.h"
#include "link/shm/direct.h"
#include "link/upcalls.h"

enum {
	FOLLOW_BY_RING_MAX = 4 * KIB, /* cheaper to queue behind ring work than to wait it out */
	DIRECT_STEP = 1 * MIB,	      /* bounds how long a revocation waits */
	TURN_BYTES = 2 * MIB,	      /* of direct copying, for one flow in one call */
	BURST_TO_PREFETCH = 2,
	PREFETCH_SLOTS = 8,
};

static bool is_tiny(const struct flow *flow, const struct work *work)
{
	return work->opcode == IBV_WR_SEND && work->length <= SLOT_PAYLOAD &&
	       flow_has_one_peer(flow);
}

static bool is_small_write(const struct work *work)
{
	return work->opcode == IBV_WR_RDMA_WRITE && work->length <= FOLLOW_BY_RING_MAX;
}

/* The bytes are in the next slot. */
static ALWAYS_INLINE void publish_tiny(struct shm_sender *sender, struct flow *flow,
				       uint32_t length, uint8_t flags)
{
	slot_publish(sender, flow,
		     (struct slot_label){ SLOT_TINY, IBV_WR_SEND, flags, flow->peer_qpn, length },
		     (struct in_flight){ flow, sender->data_head, 0, .ends_work = true });

	struct shm_link *link = sender->peer.link;

	flow->next++;
	link->counters.bytes_ring += length;
	link->asker = sender;
	/* Only in a stream: in a ping-pong it would make the responder's look ahead a miss. */
	if (++link->burst > BURST_TO_PREFETCH)
		prefetch_for_write(
			&sender->channel->slots[(sender->head + PREFETCH_SLOTS) % RING_SLOTS]);
}

static bool send_tiny(struct shm_sender *sender, struct flow *flow, struct work *work)
{
	if (unlikely(!work_gather(flow, work, 0, slot_next(sender)->payload, work->length)))
		return false;
	work->psn = flow->psn;
	publish_tiny(sender, flow, work->length, work->flags);
	return true;
}

bool shm_link_send_at_once(struct flow *flow, const void *bytes, uint32_t length, uint8_t flags)
{
	struct shm_sender *sender = flow->sender;

	if (length > SLOT_PAYLOAD || unlikely(!serial_before(sender->head, sender->easy_until)))
		return false;
	copy_bytes(slot_next(sender)->payload, bytes, length);
	publish_tiny(sender, flow, length, flags);
	return true;
}

/* Completions are in order, so the error waits for the work before it. */
static enum outcome fail_in_turn(struct flow *flow, enum ibv_wc_status status)
{
	if (flow->done != flow->next)
		return NEEDS_ACKS;
	requester_fail(flow, status);
	return SENT;
}

static struct slot_fragment describe(const struct flow *flow, const struct work *work,
				     uint32_t most)
{
	return (struct slot_fragment){ .offset = flow->offset,
				       .length = min_u32(work->length - flow->offset, most),
				       .total = work->length,
				       .immediate = work->immediate,
				       .key = work->rkey,
				       .address = work->remote_address,
				       .srq_number = work->target };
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

static void send_fragment(struct shm_sender *sender, struct flow *flow, const struct work *work,
			  enum slot_kind kind, const struct slot_fragment *fragment)
{
	uint32_t end = fragment->offset + fragment->length;
	struct in_flight sent = { flow, sender->data_head, 0, .ends_work = end == work->length };

	if (work_fetches(work->opcode))
		sent.fetch_length = (uint16_t)fragment->length;
	put_fragment(&slot_next(sender)->fragment, fragment);
	slot_publish(sender, flow,
		     (struct slot_label){ kind, work->opcode, work->flags, flow->peer_qpn, 0 },
		     sent);
	flow->offset = sent.ends_work ? 0 : end;
	flow->next += sent.ends_work;
}

static enum outcome step_ring(struct shm_sender *sender, struct flow *flow, const struct work *work)
{
	struct slot_fragment fragment = describe(flow, work, RING_FRAGMENT);
	uint8_t *data = slot_take_data(sender, &fragment, fragment.length);

	if (!data)
		return NEEDS_ROOM;
	if (work->opcode == OPCODE_FLUSH)
		fragment.flush_length = (uint32_t)work->operands[0];
	else if (work_is_atomic(work->opcode)) /* room is taken in whole cache lines */
		memcpy(data, work->operands, sizeof(work->operands));
	else if (work->opcode != IBV_WR_RDMA_READ &&
		 !work_gather(flow, work, flow->offset, data, fragment.length))
		return fail_in_turn(flow, IBV_WC_LOC_PROT_ERR);
	sender->peer.link->counters.bytes_ring += fragment.length;
	send_fragment(sender, flow, work, SLOT_DATA, &fragment);
	return SENT;
}

NOINLINE static enum outcome step_direct(struct shm_sender *sender, struct flow *flow,
					 const struct work *work, uint32_t *budget)
{
	uint32_t length = min_u32(work->length - flow->offset, DIRECT_STEP);

	if (length > *budget)
		return TURN_OVER;
	*budget -= length;
	switch (direct_copy(sender, flow, work, length)) {
	case DIRECT_COPIED:
		break;
	case DIRECT_BAD_LOCAL:
		return fail_in_turn(flow, IBV_WC_LOC_PROT_ERR);
	case DIRECT_DECLINED: /* the responder carries it out, or gives the proper error */
		flow->way = WAY_RING;
		flow->offset = 0;
		return step_ring(sender, flow, work);
	}
	if (flow->way == WAY_PROCESS_VM && is_small_write(work))
		stream_note_direct_copy(&sender->stream);
	flow->offset += length;
	if (flow->offset < work->length)
		return SENT;
	flow->offset = 0;
	if (work->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
		struct slot_fragment whole = describe(flow, work, work->length);

		send_fragment(sender, flow, work, SLOT_PLACED, &whole);
	} else {
		flow->next++;
		requester_complete(flow);
	}
	return SENT;
}

static enum way choose_way(struct shm_sender *sender, const struct flow *flow,
			   const struct work *work)
{
	if (!flow_has_one_peer(flow) ||
	    !(work_is_write(work->opcode) || work->opcode == IBV_WR_RDMA_READ))
		return WAY_RING;
	/* Immediate data needs the responder anyway. */
	if (work->length == 0 ||
	    (work->opcode == IBV_WR_RDMA_WRITE_WITH_IMM && work->length <= RING_FRAGMENT) ||
	    (flow->done != flow->next && work->length <= FOLLOW_BY_RING_MAX))
		return WAY_RING;

	const enum way way = direct_way(sender, flow, work);

	return way == WAY_PROCESS_VM && is_small_write(work) &&
			       stream_takes_ring(&sender->stream, sender->peer.pid)
		       ? WAY_RING
		       : way;
}

static enum outcome step_to_nobody(struct flow *flow)
{
	/* No process has that SRQ. While the target's domain exists, the target would say so. */
	if (flow->transport == IBV_QPT_XRC_SEND &&
	    names_is_claimed(flow->shm->settings.fabric, names_block_of(flow->peer_qpn)))
		return fail_in_turn(flow, IBV_WC_REM_INV_REQ_ERR);
	if (flow_is_reliable(flow)) { /* what it had in flight ended with the sender */
		requester_lost(flow);
		return SENT;
	}
	flow->shm->counters.dropped_no_process++;
	log_error("QP %#x: a UC message is dropped: no process in fabric '%s' has QP %#x",
		  flow->qpn, flow->shm->settings.fabric, flow->peer_qpn);
	flow->offset = 0;
	flow->next++;
	requester_complete(flow);
	return SENT;
}

/* An XRC request goes to the process that has its SRQ, after all that went to another. */
static bool follow_srq(struct flow *flow, const struct work *work, enum outcome *outcome)
{
	struct qpn_block block = names_block_of(work->target);

	*outcome = NEEDS_ACKS;
	if (flow->done != flow->next)
		return flow->sender->peer.block.first == block.first;
	if (sender_switch(flow, block) == 0)
		return true;
	*outcome = fail_in_turn(flow, IBV_WC_LOC_QP_OP_ERR);
	return false;
}

/* Sends one fragment of the next work, or copies one stretch of it. */
static enum outcome step(struct flow *flow, uint32_t *budget)
{
	struct work *work = flow_work(flow, flow->next);
	bool follows_work = flow->done != flow->next;
	enum outcome outcome;

	if (unlikely(work_is_local(work))) {
		if (follows_work)
			return NEEDS_ACKS;
		flow->next++;
		requester_execute(flow);
		return SENT;
	}
	if (flow->transport == IBV_QPT_UD)
		return datagram_step(flow, work);
	if (flow->transport == IBV_QPT_XRC_SEND && flow->offset == 0 &&
	    !follow_srq(flow, work, &outcome))
		return outcome;

	struct shm_sender *sender = flow->sender;

	if (sender->state == SENDER_ENDED)
		return step_to_nobody(flow);
	if (!slot_available(sender))
		return NEEDS_ROOM;
	if (flow->offset == 0) {
		if (work->flags & IBV_SEND_FENCE && follows_work)
			return NEEDS_ACKS;
		if (is_tiny(flow, work))
			return send_tiny(sender, flow, work)
				       ? SENT
				       : fail_in_turn(flow, IBV_WC_LOC_PROT_ERR);
		if (!work_may_start(flow, work, RING_FRAGMENT))
			return fail_in_turn(flow, IBV_WC_LOC_PROT_ERR);
		work->psn = flow->psn;
		flow->way = (uint8_t)choose_way(sender, flow, work);
	}
	if (flow->way == WAY_RING)
		return step_ring(sender, flow, work);
	/* A direct copy must not overtake what is still in the ring. */
	return follows_work ? NEEDS_ACKS : step_direct(sender, flow, work, budget);
}

/* Acknowledgements that came before the request for them would wake nobody. */
static void await_all(struct shm_sender *sender)
{
	sender_await(sender, sender->head);
	full_barrier();
	if (load_relaxed(&sender->channel->consumed) != sender->reaped)
		sender->resume = true;
}

HOT_PATH NOINLINE static enum outcome take_turn(struct flow *flow)
{
	uint32_t budget = TURN_BYTES;
	enum outcome outcome = SENT;

	while (outcome == SENT && flow->next != flow->limit)
		outcome = step(flow, &budget);
	if (outcome == SENT)
		return SENT;

	struct shm_sender *sender = flow->sender;

	list_mark(&sender->waiting, &flow->waiting);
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
		struct flow *flow = list_first(&sender->waiting, struct flow, waiting.node);

		more = &flow->waiting.node != last;
		list_unmark(&sender->waiting, &flow->waiting);
		if (take_turn(flow) == NEEDS_ROOM && flow->sender == sender && !sender->jammed)
			break;
	}
}

bool shm_link_transmit(struct flow *flow)
{
	return !flow->waiting.listed && take_turn(flow) != SENT && flow->sender->resume;
}

void shm_link_await(struct flow *flow)
{
	if (flow->sender && flow->sender->state == SENDER_OPEN)
		await_all(flow->sender);
}
