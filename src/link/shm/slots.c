#include "link/shm/slots.h"

#include "diagnose/witness.h"

COLD static void tell_witnesses(struct shm_sender *sender)
{
	witness_tell(sender->peer.link->settings->witness, SAW_TRAFFIC);
	/* Report for the peer too: the target of a direct copy never hears of it. */
	witness_tell(sender->peer.witness, SAW_TRAFFIC);
	sender->has_sent = true;
	sender_set_easy_limit(sender);
}

bool slot_available(struct shm_sender *sender)
{
	if (sender->state != SENDER_OPEN || sender->head - sender->reaped == RING_SLOTS)
		return false;
	if (unlikely(!sender->has_sent))
		tell_witnesses(sender);
	if (!serial_before(sender->head, sender->easy_until))
		sender_await(sender, sender->head);
	return true;
}

uint8_t *slot_take_data(struct shm_sender *sender, struct slot_fragment *fragment, uint32_t length)
{
	uint32_t size = round_up_u32(length, CACHE_LINE);

	if (sender->reaped == sender->head) /* light traffic stays in the first pages */
		sender->data_head = sender->data_tail = 0;

	uint32_t start = sender->data_head;

	if (start % RING_DATA + size > RING_DATA)
		start = round_up_u32(start, RING_DATA);
	if (start + size - sender->data_tail > RING_DATA)
		return NULL;
	sender->data_head = start + size;
	if (sender->data_head - sender->data_tail > RING_DATA / 2)
		sender_await(sender, sender->head);
	fragment->data_at = start % RING_DATA;
	return sender->channel->data + fragment->data_at;
}

COLD void slot_ring_doorbell(struct shm_sender *sender)
{
	atomic_fetch_or_explicit(&sender->doorbell->bits, sender->bell, memory_order_release);
}
