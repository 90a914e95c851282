#include "link/shm/receiver.h"

#include "link/shm/revoke.h"
#include "util/fd.h"
#include "util/memfd.h"

#include <stdlib.h>

enum {
	POLLED_FREELY = 4, /* so few rings cost less to poll than a doorbell does to ring */
	IDLE_ROUNDS_TO_PARK = 8,
};

static void leave_set(struct shm_receiver *receiver)
{
	struct shm_link *link = receiver->peer.link;

	if (receiver->state == RECEIVER_POLLED) {
		list_remove(&link->polled, &receiver->in_set);
		link->polled_count--;
	} else if (receiver->state == RECEIVER_PARKED) {
		list_remove(&link->parked[receiver->bell], &receiver->in_set);
	}
}

static void start_polling(struct shm_receiver *receiver)
{
	struct shm_link *link = receiver->peer.link;

	leave_set(receiver);
	receiver->state = RECEIVER_POLLED;
	receiver->idle_rounds = 0;
	store_relaxed(&receiver->channel->parked, 0);
	list_append(&link->polled, &receiver->in_set);
	link->polled_count++;
}

COLD void receiver_free(struct shm_receiver *receiver)
{
	struct shm_link *link = receiver->peer.link;

	leave_set(receiver);
	list_remove(&link->receivers, &receiver->in_link);
	if (receiver->channel)
		revoke_channel(receiver);
	peer_close(&receiver->peer);
	memfd_unmap(receiver->channel, sizeof(*receiver->channel));
	free(receiver);
}

/* Returns false if the receiver is gone. */
static bool drain(struct shm_receiver *receiver)
{
	for (int i = 0; i < RING_SLOTS && receiver->channel && receiver_has_news(receiver); i++)
		if (!receiver_consume(receiver))
			return false;
	return true;
}

void receivers_drain(struct shm_link *link, struct qpn_block block)
{
	list_for_each(struct shm_receiver, receiver, &link->receivers, in_link)
		if (receiver->peer.block.first == block.first)
			drain(receiver);
}

static void requester_lost(struct shm_peer *peer)
{
	struct shm_receiver *receiver = container_of(peer, struct shm_receiver, peer);

	if (drain(receiver))
		receiver_free(receiver);
}

static bool requester_greeted(struct shm_peer *peer, const struct notice *hello, int channel_fd)
{
	struct shm_receiver *receiver = container_of(peer, struct shm_receiver, peer);
	struct shm_link *link = peer->link;

	if (hello->type != NOTICE_HELLO || hello->block.count > QPN_BLOCK_MAX)
		return false;
	receiver->channel = memfd_map(channel_fd, sizeof(*receiver->channel), true);
	if (!receiver->channel)
		return false;
	receiver->bell = link->next_bell++ % DOORBELL_BITS;
	receiver->can_watch = revoke_can_watch(link, peer->pid);
	start_polling(receiver);

	struct notice welcome = { .type = NOTICE_WELCOME,
				  .flags = receiver->can_watch ? NOTICE_CAN_WATCH : 0,
				  .bell = receiver->bell };

	return peer_greet(peer, welcome, link->doorbell_fd);
}

static const struct peer_role requester_role = { requester_greeted, requester_lost };

void receiver_accept(struct shm_link *link, int socket)
{
	struct shm_receiver *receiver = calloc(1, sizeof(*receiver));

	if (!receiver)
		fd_close(&socket);
	else if (peer_open(&receiver->peer, link, socket, &requester_role) == 0)
		list_append(&link->receivers, &receiver->in_link);
	else
		free(receiver);
}

/* The next slot is fresh, or from the last lap, or has never been used. */
static bool stamp_is_possible(const struct shm_receiver *receiver)
{
	uint32_t stamp = (uint32_t)load_relaxed(&receiver_slot(receiver, receiver->position)->head);
	uint32_t fresh = slot_stamp(receiver->position);

	return stamp == fresh || stamp == fresh - RING_SLOTS || stamp == 0;
}

/*
 * `parked` is set a round before the ring leaves the poll set, so a requester that missed the flag
 * is nearly always seen. Nothing depends on that: parked rings are also swept in turn.
 */
void receiver_housekeeping(struct shm_receiver *receiver)
{
	struct shm_link *link = receiver->peer.link;

	if (receiver->position != receiver->position_last_seen) {
		if (receiver->idle_rounds >= IDLE_ROUNDS_TO_PARK)
			store_relaxed(&receiver->channel->parked, 0);
		receiver->position_last_seen = receiver->position;
		receiver->idle_rounds = 0;
	} else if (!stamp_is_possible(receiver)) {
		receiver_free(receiver);
	} else if (link->polled_count > POLLED_FREELY &&
		   ++receiver->idle_rounds >= IDLE_ROUNDS_TO_PARK) {
		store_relaxed(&receiver->channel->parked, 1);
		if (receiver->idle_rounds == IDLE_ROUNDS_TO_PARK)
			return;
		leave_set(receiver);
		receiver->state = RECEIVER_PARKED;
		list_append(&link->parked[receiver->bell], &receiver->in_set);
	}
}

void receivers_unpark(struct shm_link *link, uint32_t bell)
{
	list_for_each(struct shm_receiver, receiver, &link->parked[bell], in_set)
		if (receiver_has_news(receiver) || !stamp_is_possible(receiver))
			start_polling(receiver);
}
