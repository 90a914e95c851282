/* Filling a sender's ring. */
#pragma once

#include "link/shm/sender.h"

/* What came of trying to send. */
enum outcome {
	SENT,	    /* all there is, or one more step of it */
	NEEDS_ACKS, /* its earlier work must end first */
	NEEDS_ROOM,
	TURN_OVER,
};

static inline struct shm_slot *slot_next(struct shm_sender *sender)
{
	return &sender->channel->slots[sender->head % RING_SLOTS];
}

/* Whether the next slot is free. Well before none is, acknowledgements are asked for. */
bool slot_available(struct shm_sender *sender);
/* Takes room in the data area for the next slot, and sets fragment->data_at. NULL if it is full. */
uint8_t *slot_take_data(struct shm_sender *sender, struct slot_fragment *fragment, uint32_t length);
void slot_ring_doorbell(struct shm_sender *sender);

/* Hands over the next slot, whose body is filled in. */
static ALWAYS_INLINE void slot_publish(struct shm_sender *sender, struct flow *flow,
				       const struct work *work, enum slot_kind kind,
				       struct in_flight sent)
{
	struct shm_slot *slot = slot_next(sender);
	uint32_t position = sender->head;
	uint32_t qpn = kind == SLOT_DATAGRAM ? work->target : flow->peer_qpn;
	uint64_t head =
		slot_head(position, kind, work->opcode,
			  (uint8_t)(flow->transport |
				    (work->flags & IBV_SEND_SOLICITED ? HEAD_SOLICITED : 0)),
			  kind == SLOT_TINY ? work->length : 0);

	if ((sent.ends_work && work->flags & IBV_SEND_SIGNALED) || sent.fetch_length)
		sender_await(sender, position + 1);
	store_relaxed(&slot->route, qpn | (uint64_t)flow->psn << 32);
	store_release(&slot->head, head);

	sender->head = position + 1;
	sender->in_flight[position % RING_SLOTS] = sent;
	flow->psn++;
	if (unlikely(!sender->busy.listed))
		list_mark(&sender->peer.link->busy, &sender->busy);
	if (unlikely(load_relaxed(&sender->channel->parked)))
		slot_ring_doorbell(sender);

	uint32_t sleep = peer_sleep(&sender->peer);

	if (unlikely(sleep))
		peer_wake(&sender->peer, sleep);
}
