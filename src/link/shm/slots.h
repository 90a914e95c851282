/* Takes and publishes slots in a sender's ring, for transmit.c and datagram.c. */
#pragma once

#include "link/shm/sender.h"

/* What came of trying to send. */
enum outcome {
	SENT,	    /* all there is, or one more step of it */
	NEEDS_ACKS, /* its earlier work must end first */
	NEEDS_ROOM,
	TURN_OVER,
};

/* What goes into a slot's head and route. */
struct slot_label {
	enum slot_kind kind;
	uint8_t opcode, flags; /* the WQE's */
	uint32_t qpn;
	uint32_t tiny_length;
};

static inline struct shm_slot *slot_next(struct shm_sender *sender)
{
	return &sender->channel->slots[sender->head % RING_SLOTS];
}

/*
 * Whether the next slot is free. It also asks for acknowledgements, well before the ring is full.
 */
bool slot_available(struct shm_sender *sender);
/* Takes room in the data area for the next slot, and sets fragment->data_at. NULL if it is full. */
uint8_t *slot_take_data(struct shm_sender *sender, struct slot_fragment *fragment, uint32_t length);
void slot_ring_doorbell(struct shm_sender *sender);

/* Hands over the next slot, whose body is filled in. */
static ALWAYS_INLINE void slot_publish(struct shm_sender *sender, struct send_queue *sq,
				       struct slot_label label, struct in_flight sent)
{
	struct shm_slot *slot = slot_next(sender);
	uint32_t position = sender->head;
	uint8_t mode =
		(uint8_t)(sq->transport | (label.flags & IBV_SEND_SOLICITED ? HEAD_SOLICITED : 0));

	if ((sent.ends_wqe && label.flags & IBV_SEND_SIGNALED) || sent.fetch_length)
		sender_await(sender, position + 1);
	store_relaxed(&slot->route, label.qpn | (uint64_t)sq->psn << 32);
	store_release(&slot->head,
		      slot_head(position, label.kind, label.opcode, mode, label.tiny_length));

	sender->head = position + 1;
	sender->in_flight[position % RING_SLOTS] = sent;
	sq->psn++;
	if (unlikely(!sender->busy.listed))
		list_mark(&sender->peer.link->busy, &sender->busy);
	if (unlikely(load_relaxed(&sender->channel->parked)))
		slot_ring_doorbell(sender);

	uint32_t sleep = peer_sleep(&sender->peer);

	if (unlikely(sleep))
		peer_wake(&sender->peer, sleep);
}
