/* Polling the channels, and telling peers whether anybody is. */
#include "link/shm/receiver.h"
#include "link/shm/sender.h"
#include "link/shm/slots.h"

enum { POLLS_PER_HOUSEKEEPING = 512 };

COLD static void answer_doorbell(struct shm_link *link)
{
	uint64_t bits = atomic_exchange_explicit(&link->doorbell->bits, 0, memory_order_acquire);

	for (; bits; bits &= bits - 1)
		receivers_unpark(link, (uint32_t)__builtin_ctzll(bits));
}

NOINLINE static void housekeeping(struct shm_link *link)
{
	link->polls_to_housekeeping = POLLS_PER_HOUSEKEEPING;
	receivers_unpark(link, link->swept_bell++ % DOORBELL_BITS);
	list_for_each(struct shm_receiver, receiver, &link->polled, in_set)
		receiver_housekeeping(receiver);
	list_for_each(struct shm_sender, sender, &link->busy, busy.node)
		sender_housekeeping(sender);
}

/*
 * In a conversation a message is soon followed by one the other way. Claiming its slot now lets
 * the cache line cross over while the program is still being told.
 */
static void expect_answer(struct shm_link *link, const struct shm_receiver *receiver)
{
	struct shm_sender *sender = link->asker;

	if (sender && sender->peer.block.first == receiver->peer.block.first) {
		prefetch_for_write(slot_next(sender));
		link->asker = NULL;
	}
}

bool shm_link_progress(struct shm_link *link)
{
	bool moved = false;

	link->burst = 0;
	if (unlikely(link->polls_to_housekeeping-- == 0))
		housekeeping(link);
	if (unlikely(load_relaxed(&link->doorbell->bits)))
		answer_doorbell(link);
	list_for_each(struct shm_sender, sender, &link->busy, busy.node)
		if (sender_has_news(sender))
			moved |= sender_progress(sender);
	list_for_each(struct shm_receiver, receiver, &link->polled, in_set) {
		if (receiver_has_news(receiver)) {
			if (receiver_consume(receiver))
				expect_answer(link, receiver);
			moved = true;
		}
	}
	return moved;
}

NOINLINE bool shm_link_sweep(struct shm_link *link)
{
	for (uint32_t bell = 0; bell < DOORBELL_BITS; bell++)
		receivers_unpark(link, bell);
	return shm_link_progress(link);
}

void shm_link_set_poll_state(struct shm_link *link, enum poll_state poll_state)
{
	_Atomic uint32_t *shown = &link->board->poll_state;
	bool peers_skip_fences = load_relaxed(shown) == SHOWN_POLLED;

	if (poll_state != POLL_STATE_ASLEEP) {
		/*
		 * The state never goes from polled to watched, which would need the heavy barrier
		 * too.
		 */
		store_relaxed(shown,
			      poll_state == POLL_STATE_POLLED ? SHOWN_POLLED : SHOWN_WATCHED);
		return;
	}
	if (++link->sleeps < SHOWN_ASLEEP)
		link->sleeps = SHOWN_ASLEEP;
	store_relaxed(shown, link->sleeps);
	/* Either a peer sees that word after publishing, or the sweep sees what it published. */
	if (peers_skip_fences && link->heavy_barriers)
		heavy_barrier_host();
	full_barrier();
}
