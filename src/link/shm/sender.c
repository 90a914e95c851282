#include "link/shm/sender.h"

#include "link/common/names.h"
#include "link/interface/upcalls.h"
#include "link/shm/receiver.h"
#include "link/shm/revoke.h"
#include "link/shm/transmit.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/memfd.h"

#include <stdlib.h>

#define FIRST_PATIENCE (50 * MICROSECOND)
#define LONG_PATIENCE (8 * FIRST_PATIENCE)
#define ANSWER_PATIENCE (250 * MILLISECOND)

void sender_set_easy_limit(struct shm_sender *sender)
{
	uint32_t half_full = sender->reaped + RING_SLOTS / 2;

	sender->easy_until = sender->has_sent && serial_before(sender->head, half_full)
				     ? half_full
				     : sender->head;
}

static void note_room(struct shm_sender *sender)
{
	sender->jammed = false;
	timer_stop(sender->peer.link->host.timers, &sender->jam_timer);
}

static bool take_fetched(struct shm_sender *sender, const struct in_flight *sent)
{
	struct send_queue *sq = sent->sq;
	uint32_t at = (sent->data_end - round_up_u32(sent->fetch_length, CACHE_LINE)) % RING_DATA;

	if (!sge_scatter(wqe_sges(sq, sq_wqe(sq, sq->done)), sq->shm.fetched,
			 sender->channel->data + at, sent->fetch_length))
		return false;
	sq->shm.fetched = sent->ends_wqe ? 0 : sq->shm.fetched + sent->fetch_length;
	return true;
}

COLD static enum ack_code take_ack(struct shm_sender *sender, uint32_t position)
{
	_Atomic uint8_t *cell = &sender->channel->acks[position % RING_SLOTS];
	enum ack_code ack = load_relaxed(cell);

	if (ack != ACK_OK) {
		store_relaxed(cell, ACK_OK);
		sender->refusals_seen++;
	}
	return ack;
}

/* Returns false if the responder's counters are impossible. */
static bool reap(struct shm_sender *sender)
{
	uint32_t consumed = load_acquire(&sender->channel->consumed);
	uint32_t refusals = load_relaxed(&sender->channel->refusals);
	uint32_t outstanding = sender->head - sender->reaped;

	if (consumed - sender->reaped > outstanding ||
	    refusals - sender->refusals_seen > outstanding)
		return false;
	while (sender->reaped != consumed) {
		uint32_t position = sender->reaped++;
		const struct in_flight *sent = &sender->in_flight[position % RING_SLOTS];
		enum ack_code ack = ACK_OK;

		if (unlikely(refusals != sender->refusals_seen))
			ack = take_ack(sender, position);
		sender->data_tail = sent->data_end;
		if (unlikely(!sent->sq))
			continue;
		if (unlikely(ack != ACK_OK) && sq_is_reliable(sent->sq))
			requester_refused(sent->sq, ack);
		else if (unlikely(sent->fetch_length) && !take_fetched(sender, sent))
			requester_fail(sent->sq, IBV_WC_LOC_PROT_ERR);
		else if (sent->ends_wqe)
			requester_complete(sent->sq);
	}
	if (!sender_awaits(sender))
		sender->awaited = sender->reaped; /* or it would seem ahead after a wrap */
	sender_set_easy_limit(sender);
	return true;
}

HOT_PATH NOINLINE bool sender_progress(struct shm_sender *sender)
{
	uint32_t reaped = sender->reaped;

	if (unlikely(!reap(sender))) {
		sender_end(sender);
		return true;
	}

	bool moved = sender->reaped != reaped || sender->resume;

	sender->resume = false;
	if (sender->reaped != reaped)
		note_room(sender);
	if (moved && !list_empty(&sender->waiting))
		transmit_waiting(sender);
	return moved;
}

/* A program never says that it has stopped polling; its engine would notice, but slowly. */
static void wake_if_overdue(struct shm_sender *sender)
{
	if (sender->reaped != sender->reaped_last_seen || !sender_awaits(sender)) {
		sender->reaped_last_seen = sender->reaped;
		sender->patience = 0;
		return;
	}

	int64_t now = clock_now();

	if (sender->patience && now < sender->overdue_at)
		return;
	if (sender->patience)
		eventfd_signal(sender->peer.wake_fd);
	if (sender->patience == LONG_PATIENCE)
		stream_note_delay(&sender->stream, now);
	sender->patience =
		sender->patience ? min_i64(2 * sender->patience, SECOND) : FIRST_PATIENCE;
	sender->overdue_at = now + sender->patience;
}

void sender_housekeeping(struct shm_sender *sender)
{
	bool quiet = sender->head == sender->head_last_seen;

	sender->head_last_seen = sender->head;
	wake_if_overdue(sender);
	if (quiet && sender->reaped == sender->head && list_empty(&sender->waiting))
		list_unmark(&sender->peer.link->busy, &sender->busy);
	else if (quiet)
		sender_progress(sender);
}

static void close_sender(struct shm_sender *sender)
{
	struct shm_link *link = sender->peer.link;

	sender->state = SENDER_ENDED;
	sender->easy_until = sender->head;
	link->asker = NULL;
	note_room(sender);
	list_unmark(&link->busy, &sender->busy);
	list_remove(&link->senders, &sender->in_link);
	peer_close(&sender->peer);
	memfd_unmap(sender->channel, sizeof(*sender->channel));
	memfd_unmap(sender->doorbell, sizeof(*sender->doorbell));
	sender->channel = NULL;
	fd_close(&sender->channel_fd);
}

static void release(struct shm_sender *sender)
{
	/* A live channel is kept for the next QP to the same peer. */
	if (sender && --sender->sq_count == 0 && sender->state == SENDER_ENDED)
		free(sender);
}

COLD void sender_end(struct shm_sender *sender)
{
	sender->sq_count++; /* its send queues may move on to other senders meanwhile */
	close_sender(sender);
	for (; sender->reaped != sender->head; sender->reaped++) {
		const struct in_flight *sent = &sender->in_flight[sender->reaped % RING_SLOTS];

		if (sent->sq && sq_is_reliable(sent->sq))
			requester_lost(sent->sq);
		else if (sent->sq && sent->ends_wqe)
			requester_complete(sent->sq);
	}
	transmit_waiting(sender);
	release(sender);
}

/* What the peer sent and acknowledged before it went still counts. */
static void responder_lost(struct shm_peer *peer)
{
	struct shm_sender *sender = container_of(peer, struct shm_sender, peer);

	receivers_drain(peer->link, peer->block);
	if (sender->state == SENDER_OPEN)
		reap(sender);
	sender_end(sender);
}

static bool responder_greeted(struct shm_peer *peer, const struct notice *welcome, int doorbell_fd)
{
	struct shm_sender *sender = container_of(peer, struct shm_sender, peer);

	if (welcome->type != NOTICE_WELCOME || welcome->bell >= DOORBELL_BITS)
		return false;
	sender->doorbell = memfd_map(doorbell_fd, sizeof(*sender->doorbell), true);
	if (!sender->doorbell)
		return false;
	fd_close(&sender->channel_fd);
	sender->bell = UINT64_C(1) << welcome->bell;
	sender->is_watched = welcome->flags & NOTICE_CAN_WATCH;
	sender->use_process_vm =
		peer->link->settings->use_process_vm && peer->pid != 0 && sender->is_watched;
	sender->state = SENDER_OPEN;
	note_room(sender);
	transmit_waiting(sender);
	return true;
}

static const struct peer_role responder_role = { responder_greeted, responder_lost };

/* Takes the socket. A peer that goes away meanwhile leaves the sender ended, which is no error. */
static int start_sender(struct shm_link *link, struct shm_sender *sender, int socket,
			struct qpn_block block)
{
	void *channel = NULL;
	int ret = peer_open(&sender->peer, link, socket, &responder_role);

	if (ret)
		return ret;
	ret = memfd_make("adverb-channel", sizeof(struct shm_channel), MEMFD_PEERS_WRITE, &channel);
	if (ret < 0) {
		peer_close(&sender->peer);
		return ret;
	}
	sender->channel_fd = ret;
	sender->channel = channel;
	sender->peer.block = block;
	sender->state = SENDER_GREETING;
	sender->answer_due = clock_after(ANSWER_PATIENCE);
	list_append(&link->senders, &sender->in_link);
	if (!peer_greet(&sender->peer, (struct notice){ .type = NOTICE_HELLO }, sender->channel_fd))
		close_sender(sender);
	return 0;
}

static int make_sender(struct shm_link *link, struct qpn_block block, struct shm_sender **out)
{
	struct shm_sender *sender = calloc(1, sizeof(*sender));

	if (!sender)
		return fail(ENOMEM, "no memory for a channel");
	sender->state = SENDER_ENDED;
	sender->peer.link = link;

	int ret = names_dial(link->settings->fabric, block);

	if (ret >= 0)
		ret = start_sender(link, sender, ret, block);
	if (ret && ret != -ECONNREFUSED) {
		free(sender);
		return ret;
	}
	*out = sender;
	return 0;
}

static struct shm_sender *find_sender(struct shm_link *link, struct qpn_block block)
{
	list_for_each(struct shm_sender, sender, &link->senders, in_link)
		if (sender->peer.block.first == block.first)
			return sender;
	return NULL;
}

NOINLINE int sender_switch(struct send_queue *sq, struct qpn_block block)
{
	struct shm_sender *sender = sq->shm.sender;

	if (sender && sender->peer.block.first == block.first && sender->state != SENDER_ENDED)
		return 0;
	sender = find_sender(sq->shm.link, block);

	int ret = sender ? 0 : make_sender(sq->shm.link, block, &sender);

	if (ret)
		return ret;
	sender->sq_count++;
	release(sq->shm.sender);
	sq->shm.sender = sender;
	return 0;
}

int shm_link_connect(struct send_queue *sq)
{
	struct qpn_block block = names_block_of(sq->peer_qpn);

	if (!sq_has_one_peer(sq))
		return 0;

	struct shm_sender *sender = find_sender(sq->shm.link, block);

	if (sender && peer_hung_up(&sender->peer)) /* the block may have a new owner */
		responder_lost(&sender->peer);
	return sender_switch(sq, block);
}

bool shm_link_expects_answer(const struct send_queue *sq)
{
	const struct shm_sender *sender = sq->shm.sender;

	return sender && sender->state == SENDER_GREETING && clock_now() < sender->answer_due &&
	       !revoke_sees_stopped(sender->peer.pid);
}

bool shm_link_is_dialling(struct shm_link *link)
{
	list_for_each(struct shm_sender, sender, &link->senders, in_link)
		if (sender->state == SENDER_GREETING && !list_empty(&sender->waiting))
			return true;
	return false;
}

void shm_link_collect(struct send_queue *sq)
{
	struct shm_sender *sender = sq->shm.sender;

	if (sender && sender->state == SENDER_OPEN)
		sender_progress(sender);
}

COLD void shm_link_halt(struct send_queue *sq)
{
	struct shm_sender *sender = sq->shm.sender;

	sq->shm.fetched = 0;
	if (!sender)
		return;
	list_unmark(&sender->waiting, &sq->shm.waiting);
	for (uint32_t position = sender->reaped; position != sender->head; position++)
		if (sender->in_flight[position % RING_SLOTS].sq == sq)
			sender->in_flight[position % RING_SLOTS].sq = NULL;
}

void shm_link_disconnect(struct send_queue *sq)
{
	shm_link_halt(sq);
	release(sq->shm.sender);
	sq->shm.sender = NULL;
}
