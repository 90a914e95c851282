/* Checking a requester's slots and handing them to the device. */
#include "link/shm/receiver.h"

#include "link/interface/upcalls.h"
#include "link/shm/mail.h"

enum {
	BATCH_SLOTS = 32,
	BATCH_BYTES =
		16 * KIB, /* what was placed is still in the first-level cache when it is used */
	GARBAGE = 0xff,	  /* in place of an ACK code */
};

static struct qp *find_qp(const struct shm_receiver *receiver, const struct shm_slot *slot,
			  uint64_t head, uint32_t srq_number, enum ack_code *ack)
{
	uint64_t route = load_relaxed(&slot->route);
	const struct destination to = { .transport =
						(uint8_t)(head >> HEAD_MODE & (HEAD_SOLICITED - 1)),
					.qpn = (uint32_t)route,
					.psn = (uint32_t)(route >> 32),
					.srq_number = srq_number,
					.from = receiver->peer.block };

	return responder_find(receiver->peer.link->host.shard, to, ack);
}

static struct request request_in(uint64_t head, bool is_trapped)
{
	return (struct request){ .opcode = (uint8_t)(head >> HEAD_OPCODE),
				 .solicited = head >> HEAD_MODE & HEAD_SOLICITED,
				 .is_trapped = is_trapped };
}

static unsigned carry_out(struct qp *qp, const struct request *request, const void *data)
{
	enum ack_code ack = responder_place(qp, request, (void *)data);

	if (likely(ack == ACK_OK))
		responder_commit(qp, request);
	return ack;
}

static unsigned take_tiny(struct shm_receiver *receiver, const struct shm_slot *slot, uint64_t head,
			  bool is_trapped)
{
	struct request request = request_in(head, is_trapped);

	request.opcode = IBV_WR_SEND;
	request.length = request.total = (uint8_t)(head >> HEAD_LENGTH);
	if (unlikely(request.length > SLOT_PAYLOAD))
		return GARBAGE;

	enum ack_code ack;
	struct qp *qp = find_qp(receiver, slot, head, 0, &ack);

	return likely(qp) ? carry_out(qp, &request, slot->payload) : ack;
}

static unsigned take_datagram(struct shm_receiver *receiver, const struct shm_slot *slot,
			      const struct request *request, const struct slot_fragment *fragment)
{
	if (request->length - GRH_SIZE > DATAGRAM_MAX || request->length != request->total ||
	    !block_holds(receiver->peer.block, fragment->source_qpn))
		return GARBAGE;
	mail_take(receiver->peer.link, (uint32_t)load_relaxed(&slot->route), fragment->source_qpn,
		  request, receiver->channel->data + fragment->data_at);
	return ACK_OK;
}

HOT_PATH NOINLINE static unsigned take_fragment(struct shm_receiver *receiver,
						const struct shm_slot *slot, uint64_t head,
						bool is_trapped, uint32_t *bytes)
{
	const struct slot_fragment fragment = slot->fragment;
	struct request request =
		request_in(head, is_trapped && (uint8_t)(head >> HEAD_KIND) != SLOT_DATAGRAM);

	light_barrier(); /* from here on only the copy is read */
	request.offset = fragment.offset;
	request.length = fragment.length;
	request.total = fragment.total;
	request.immediate = fragment.immediate;
	request.rkey = fragment.key;
	request.flush_length = fragment.flush_length;
	request.address = fragment.address;
	if (!range_fits(request.offset, request.length, request.total))
		return GARBAGE;
	*bytes += min_u32(request.length, BATCH_BYTES);

	uint8_t kind = (uint8_t)(head >> HEAD_KIND);
	enum ack_code ack;

	/* An atomic's operands are longer than its result. */
	if ((kind == SLOT_DATA || kind == SLOT_DATAGRAM) &&
	    !range_fits(fragment.data_at, max_u32(fragment.length, CACHE_LINE), RING_DATA))
		return GARBAGE;
	if (kind == SLOT_DATAGRAM)
		return take_datagram(receiver, slot, &request, &fragment);

	struct qp *qp = find_qp(receiver, slot, head, fragment.srq_number, &ack);

	if (!qp)
		return kind >= SLOT_DATA && kind <= SLOT_PLACED ? ack : GARBAGE;
	switch (kind) {
	case SLOT_DATA:
		return carry_out(qp, &request, receiver->channel->data + fragment.data_at);
	case SLOT_PLACED:
		request.placed = true;
		if (request.opcode != IBV_WR_RDMA_WRITE_WITH_IMM)
			return GARBAGE;
		return carry_out(qp, &request, NULL);
	default:
		return GARBAGE;
	}
}

COLD static void refuse(struct shm_receiver *receiver, uint32_t position, unsigned ack)
{
	store_relaxed(&receiver->channel->acks[position % RING_SLOTS], (uint8_t)ack);
	store_relaxed(&receiver->channel->refusals, ++receiver->refusals);
}

struct slot_batch {
	struct shm_receiver *receiver;
	bool has_met_garbage;
};

static ALWAYS_INLINE void take_batch(struct slot_batch *batch, bool is_trapped)
{
	struct shm_receiver *receiver = batch->receiver;
	const uint32_t start = receiver->position;
	uint32_t position = start, bytes = 0;

	do {
		const struct shm_slot *slot = receiver_slot(receiver, position);
		uint64_t head = load_acquire(&slot->head);

		if ((uint32_t)head != slot_stamp(position))
			break;

		bool is_tiny = (uint8_t)(head >> HEAD_KIND) == SLOT_TINY;

		if (!is_tiny) /* it crosses over while these bytes are copied */
			__builtin_prefetch(receiver_slot(receiver, position + 1));

		const unsigned ack =
			likely(is_tiny) ? take_tiny(receiver, slot, head, is_trapped)
					: take_fragment(receiver, slot, head, is_trapped, &bytes);

		if (unlikely(ack == GARBAGE)) {
			batch->has_met_garbage = true;
			break;
		}
		if (unlikely(ack != ACK_OK))
			refuse(receiver, position, ack);
		receiver->position = ++position;
		light_barrier(); /* the position is stored before the next copy can fault */
	} while (position - start < BATCH_SLOTS && bytes < BATCH_BYTES);
}

HOT_PATH static void take_batch_in_trap(void *batch)
{
	take_batch(batch, true);
}

/* Now each copy sets a trap of its own, so the one that has faulted gets its proper error. */
COLD static void take_batch_again(struct slot_batch *batch)
{
	take_batch(batch, false);
}

bool receiver_consume(struct shm_receiver *receiver)
{
	const uint32_t start = receiver->position, refusals = receiver->refusals;
	struct shm_channel *channel = receiver->channel;
	struct slot_batch batch = { .receiver = receiver };

	if (unlikely(!trap_call(take_batch_in_trap, &batch)))
		take_batch_again(&batch);

	/* Publish before any completion is polled: the program may exit as soon as it has one. */
	store_release(&channel->consumed, receiver->position);
	if (unlikely(batch.has_met_garbage)) {
		receiver_free(receiver);
		return false;
	}

	uint32_t sleep = peer_sleep(&receiver->peer);

	if (unlikely(sleep) && (receiver->refusals != refusals ||
				serial_before(start, load_relaxed(&channel->awaited))))
		peer_wake(&receiver->peer, sleep);
	return true;
}
