#include "link/shm/segments.h"

#include "link/interface/upcalls.h"
#include "link/shm/receiver.h"
#include "util/memfd.h"

#include <fcntl.h>
#include <stdlib.h>

/* One segment's standing with one peer, kept by both lender and borrower. */
struct loan {
	struct list_node in_peer;
	uint32_t key;
	bool writable;
	uint8_t *memory; /* the borrower's mapping; NULL while it is only asked for */
	size_t length;
};

/* Searches from the end, and moves what it finds there: a few segments take most traffic. */
static struct loan *find_loan(struct list *loans, uint32_t key)
{
	for (struct list_node *node = loans->last; node; node = node->prev) {
		struct loan *loan = container_of(node, struct loan, in_peer);

		if (loan->key != key)
			continue;
		if (node != loans->last) {
			list_remove(loans, node);
			list_append(loans, node);
		}
		return loan;
	}
	return NULL;
}

static struct loan *add_loan(struct list *loans, uint32_t key)
{
	struct loan *loan = calloc(1, sizeof(*loan));

	if (loan) {
		loan->key = key;
		list_append(loans, &loan->in_peer);
	}
	return loan;
}

static void end_loan(struct list *loans, struct loan *loan)
{
	list_remove(loans, &loan->in_peer);
	memfd_unmap(loan->memory, loan->length);
	free(loan);
}

COLD static void offer(struct shm_peer *peer, uint32_t key)
{
	const struct region *region = region_of(&peer->link->board->rights, key);
	const uint32_t access = load_relaxed(&region->access);
	const int fd = responder_segment(peer->link->host.shard, key);
	/* A region that is only for local use stays private. */
	struct loan *loan = fd >= 0 && access & ACCESS_DIRECT ? add_loan(&peer->lent, key) : NULL;
	const struct notice notice = { .type = NOTICE_SEGMENT_OFFER,
				       .flags = access & IBV_ACCESS_REMOTE_WRITE ? NOTICE_WRITABLE
										 : 0,
				       .key = key,
				       .length = load_relaxed(&region->length) };

	if (loan && !peer_notify(peer, notice, fd))
		end_loan(&peer->lent, loan);
}

uint8_t *segment_borrowed(struct shm_peer *peer, uint32_t key, uint64_t offset, uint64_t length,
			  bool to_write)
{
	struct loan *loan = find_loan(&peer->borrowed, key);

	if (!loan || !loan->memory || !range_fits(offset, length, loan->length) ||
	    (to_write && !loan->writable))
		return NULL;
	return loan->memory + offset;
}

COLD void segment_ask_for(struct shm_peer *peer, uint32_t key)
{
	struct notice notice = { .type = NOTICE_SEGMENT_WANTED, .key = key };

	if (!find_loan(&peer->borrowed, key) && peer_notify(peer, notice, -1))
		add_loan(&peer->borrowed, key);
}

static void take_offer(struct shm_peer *peer, const struct notice *notice, int fd)
{
	struct loan *loan = find_loan(&peer->borrowed, notice->key);

	if (!peer->link->settings->use_mapped || !key_is_live(&peer->board->rights, notice->key))
		return;
	if (!loan)
		loan = add_loan(&peer->borrowed, notice->key);
	if (!loan || loan->memory)
		return;
	loan->writable = notice->flags & NOTICE_WRITABLE;
	loan->length = notice->length;
	loan->memory = memfd_map(fd, loan->length, loan->writable);
}

/* Goes by the board, since a notice of retirement is dropped when the socket is full. */
static void return_retired(struct shm_peer *peer)
{
	list_for_each(struct loan, loan, &peer->borrowed, in_peer)
		if (!key_is_live(&peer->board->rights, loan->key))
			end_loan(&peer->borrowed, loan);
}

bool segments_notice(struct shm_peer *peer, const struct notice *notice, int fd)
{

	return_retired(peer);
	switch (notice->type) {
	case NOTICE_SEGMENT_WANTED:
		if (!find_loan(&peer->lent, notice->key) && peer->link->settings->use_mapped)
			offer(peer, notice->key);
		return true;
	case NOTICE_SEGMENT_OFFER:
		take_offer(peer, notice, fd);
		return true;
	default:
		return notice->type == NOTICE_SEGMENT_RETIRED;
	}
}

void segments_forget_peer(struct shm_peer *peer)
{
	list_for_each(struct loan, loan, &peer->borrowed, in_peer)
		end_loan(&peer->borrowed, loan);
	list_for_each(struct loan, loan, &peer->lent, in_peer)
		end_loan(&peer->lent, loan);
}

/* The memfd is never used again, so a peer stopped in mid-copy writes where nobody looks. */
void shm_link_retire_segment(struct shm_link *link, uint32_t key)
{
	const struct notice retired = { .type = NOTICE_SEGMENT_RETIRED, .key = key };

	list_for_each(struct shm_receiver, receiver, &link->receivers, in_link) {
		struct loan *loan = find_loan(&receiver->peer.lent, key);

		if (loan) {
			peer_notify(&receiver->peer, retired, -1);
			end_loan(&receiver->peer.lent, loan);
		}
	}
}
