#include "link/shm/transmit.h"

#include "link/shm/direct.h"
#include "link/shm/segments.h"
#include "link/upcalls.h"

enum {
	SEGMENT_SEND_MIN = 256, /* below this, looking up the segment costs more than a copy */
	FOLLOW_BY_RING_MAX = 4 * KIB, /* cheaper to queue behind ring work than to wait it out */
	DIRECT_STEP = 1 * MIB,	      /* bounds how long a revocation waits */
	TURN_BYTES = 2 * MIB,	      /* of direct copying, for one flow in one call */
	BURST_TO_PREFETCH = 2,
	PREFETCH_SLOTS = 8,
};

enum outcome {
	SENT,	    /* all there is, or one more step of it */
	NEEDS_ACKS, /* its earlier work must end first */
	NEEDS_ROOM,
	TURN_OVER,
};

COLD static void ring_doorbell(struct shm_sender *sender)
{
	atomic_fetch_or_explicit(&sender->doorbell->bits, sender->bell, memory_order_release);
}

static struct shm_slot *next_slot(struct shm_sender *sender)
{
	return &sender->channel->slots[sender->head % RING_SLOTS];
}

/* Hands over the next slot, whose body is filled in. */
static void publish(struct shm_sender *sender, const struct work *work, enum slot_kind kind,
		    struct in_flight sent)
{
	struct shm_slot *slot = next_slot(sender);
	struct flow *flow = sent.flow;
	uint32_t position = sender->head;
	uint64_t head = slot_head(position, kind, work->opcode, work->flags & IBV_SEND_SOLICITED,
				  kind == SLOT_TINY ? work->length : 0);

	if ((sent.ends_work && work->flags & IBV_SEND_SIGNALED) || sent.fetch_length)
		sender_await(sender, position + 1);
	store_relaxed(&slot->route, flow->peer_qpn | (uint64_t)flow->psn << 32);
	store_release(&slot->head, head);

	sender->head = position + 1;
	sender->in_flight[position % RING_SLOTS] = sent;
	flow->psn++;
	if (unlikely(!sender->busy.listed))
		list_mark(&sender->peer.link->busy, &sender->busy);
	if (unlikely(load_relaxed(&sender->channel->parked)))
		ring_doorbell(sender);

	uint32_t sleep = peer_sleep(&sender->peer);

	if (unlikely(sleep))
		peer_wake(&sender->peer, sleep);
}

static bool is_tiny(const struct work *work)
{
	return work->opcode == IBV_WR_SEND && work->length <= SLOT_PAYLOAD;
}

static bool send_tiny(struct shm_sender *sender, struct flow *flow, struct work *work)
{
	struct link *link = sender->peer.link;

	if (unlikely(!work_gather(flow, work, 0, next_slot(sender)->payload, work->length)))
		return false;
	work->psn = flow->psn;
	publish(sender, work, SLOT_TINY,
		(struct in_flight){ flow, sender->data_head, 0, .ends_work = true });
	flow->next++;
	link->counters.bytes_ring += work->length;
	/* Only in a stream: in a ping-pong it would make the responder's look ahead a miss. */
	if (++link->burst > BURST_TO_PREFETCH)
		prefetch_for_write(
			&sender->channel->slots[(sender->head + PREFETCH_SLOTS) % RING_SLOTS]);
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
				       .address = work->remote_address };
}

static void send_fragment(struct shm_sender *sender, struct flow *flow, const struct work *work,
			  enum slot_kind kind, const struct slot_fragment *fragment)
{
	uint32_t end = fragment->offset + fragment->length;
	struct in_flight sent = { flow, sender->data_head, 0, .ends_work = end == work->length };

	if (work->opcode == IBV_WR_RDMA_READ)
		sent.fetch_length = (uint16_t)fragment->length;
	next_slot(sender)->fragment = *fragment;
	publish(sender, work, kind, sent);
	flow->offset = sent.ends_work ? 0 : end;
	flow->next += sent.ends_work;
}

static enum outcome step_ring(struct shm_sender *sender, struct flow *flow, const struct work *work)
{
	struct slot_fragment fragment = describe(flow, work, RING_FRAGMENT);
	uint32_t size = round_up_u32(fragment.length, CACHE_LINE);

	if (sender->reaped == sender->head) /* light traffic stays in the first pages */
		sender->data_head = sender->data_tail = 0;

	uint32_t start = sender->data_head;

	if (start % RING_DATA + size > RING_DATA)
		start = round_up_u32(start, RING_DATA);
	if (start + size - sender->data_tail > RING_DATA)
		return NEEDS_ROOM;
	fragment.data_at = start % RING_DATA;
	if (work->opcode != IBV_WR_RDMA_READ &&
	    !work_gather(flow, work, flow->offset, sender->channel->data + fragment.data_at,
			 fragment.length))
		return fail_in_turn(flow, IBV_WC_LOC_PROT_ERR);
	sender->data_head = start + size;
	if (sender->data_head - sender->data_tail > RING_DATA / 2)
		sender_await(sender, sender->head + 1);
	sender->peer.link->counters.bytes_ring += fragment.length;
	send_fragment(sender, flow, work, SLOT_DATA, &fragment);
	return SENT;
}

static enum outcome step_segment(struct shm_sender *sender, struct flow *flow,
				 const struct work *work)
{
	struct link *link = sender->peer.link;
	struct slot_fragment fragment = describe(flow, work, SEGMENT_FRAGMENT);
	struct sge_list list = work_sges(flow, work);
	void *bytes;

	if (!sge_resolve_one(&list, 0, fragment.offset, fragment.length, &bytes))
		return fail_in_turn(flow, IBV_WC_LOC_PROT_ERR);
	fragment.key = work->sge[0].lkey;
	fragment.address =
		(uintptr_t)bytes - load_relaxed(&region_of(flow->rights, fragment.key)->base);
	fragment.source_qpn = flow->qpn;
	fragment.source_epoch =
		load_relaxed(&flow->rights->qps[flow->qpn - link->block.first].epoch);
	link->counters.bytes_mapped += fragment.length;
	send_fragment(sender, flow, work, SLOT_SEGMENT, &fragment);
	return SENT;
}

static enum outcome step_direct(struct shm_sender *sender, struct flow *flow,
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
	case DIRECT_BAD_REMOTE:
		return fail_in_turn(flow, IBV_WC_REM_ACCESS_ERR);
	case DIRECT_DECLINED: /* the responder carries it out, or gives the proper error */
		flow->way = WAY_RING;
		flow->offset = 0;
		return step_ring(sender, flow, work);
	}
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

static bool may_send_in_place(struct shm_sender *sender, const struct flow *flow,
			      const struct work *work)
{
	if (work->length < SEGMENT_SEND_MIN || work->sge_count != 1 ||
	    work->flags & IBV_SEND_INLINE || !sender->peer.link->settings.use_mapped)
		return false;

	uint32_t key = work->sge[0].lkey;

	return load_relaxed(&region_of(flow->rights, key)->is_segment) &&
	       segment_is_lent(&sender->peer, key);
}

static enum way choose_way(struct shm_sender *sender, const struct flow *flow,
			   const struct work *work)
{
	if (work_is_send(work->opcode))
		return may_send_in_place(sender, flow, work) ? WAY_SEGMENT : WAY_RING;
	/* Immediate data needs the responder anyway. */
	if (work->length == 0 ||
	    (work->opcode == IBV_WR_RDMA_WRITE_WITH_IMM && work->length <= RING_FRAGMENT) ||
	    (flow->done != flow->next && work->length <= FOLLOW_BY_RING_MAX))
		return WAY_RING;
	return direct_way(sender, flow, work);
}

/* Work that goes in pieces is checked whole first, so that a bad request moves nothing. */
static bool may_start(const struct flow *flow, const struct work *work)
{
	return work->length <= RING_FRAGMENT ||
	       sge_check(work_sges(flow, work),
			 work->opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0,
			 work->length);
}

/* Sends one fragment of the next work, or copies one stretch of it. */
NOINLINE static enum outcome step(struct shm_sender *sender, struct flow *flow, uint32_t *budget)
{
	struct work *work = flow_work(flow, flow->next);
	bool follows_work = flow->done != flow->next;

	if (sender->state == SENDER_ENDED)
		return fail_in_turn(flow, IBV_WC_RETRY_EXC_ERR);
	if (sender->state == SENDER_GREETING || sender->head - sender->reaped == RING_SLOTS)
		return NEEDS_ROOM;
	if (!serial_before(sender->head, sender->easy_until))
		sender_await(sender, sender->head);
	if (flow->offset == 0) {
		if (work->flags & IBV_SEND_FENCE && follows_work)
			return NEEDS_ACKS;
		if (is_tiny(work))
			return send_tiny(sender, flow, work)
				       ? SENT
				       : fail_in_turn(flow, IBV_WC_LOC_PROT_ERR);
		if (!may_start(flow, work))
			return fail_in_turn(flow, IBV_WC_LOC_PROT_ERR);
		work->psn = flow->psn;
		flow->way = (uint8_t)choose_way(sender, flow, work);
	}
	if (flow->way == WAY_RING)
		return step_ring(sender, flow, work);
	if (flow->way == WAY_SEGMENT)
		return step_segment(sender, flow, work);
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

NOINLINE static enum outcome take_turn(struct shm_sender *sender, struct flow *flow)
{
	uint32_t budget = TURN_BYTES;
	enum outcome outcome = SENT;

	while (outcome == SENT && flow->next != flow->limit)
		outcome = step(sender, flow, &budget);
	if (outcome == SENT)
		return SENT;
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
		if (take_turn(sender, flow) == NEEDS_ROOM)
			break;
	}
}

bool link_transmit(struct flow *flow)
{
	struct shm_sender *sender = flow->sender;
	struct work *work = flow_work(flow, flow->next);

	if (unlikely(flow->waiting.listed))
		return false;
	if (likely(flow->next + 1 == flow->limit && is_tiny(work) &&
		   !(work->flags & IBV_SEND_FENCE) &&
		   serial_before(sender->head, sender->easy_until) &&
		   send_tiny(sender, flow, work)))
		return false;
	return take_turn(sender, flow) != SENT && sender->resume;
}

void link_await(struct flow *flow)
{
	if (flow->sender->state == SENDER_OPEN)
		await_all(flow->sender);
}
