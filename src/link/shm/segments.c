#include "link/shm/segments.h"

#include "util/error.h"
#include "util/fd.h"
#include "util/memfd.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

struct segment {
	struct list_node in_link;
	uint32_t key;
	int fd;
	void *memory;
	size_t length;
	bool peers_write;
	struct list loans;
};

/* One segment's standing with one peer, kept by both lender and borrower. */
struct loan {
	struct list_node in_peer;
	uint32_t key;
	bool writable;
	uint8_t *memory; /* the borrower's mapping; NULL while it is only asked for */
	size_t length;
	struct shm_peer *borrower; /* these three are the lender's */
	struct segment *segment;
	struct list_node in_segment;
};

static struct segment *find_segment(struct shm_link *link, uint32_t key)
{
	list_for_each(struct segment, segment, &link->segments, in_link)
		if (segment->key == key)
			return segment;
	return NULL;
}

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

static void end_lending(struct loan *loan)
{
	list_remove(&loan->borrower->lent, &loan->in_peer);
	list_remove(&loan->segment->loans, &loan->in_segment);
	free(loan);
}

static void end_borrowing(struct shm_peer *peer, struct loan *loan)
{
	list_remove(&peer->borrowed, &loan->in_peer);
	memfd_unmap(loan->memory, loan->length);
	free(loan);
}

COLD static void offer(struct shm_peer *peer, uint32_t key)
{
	struct segment *segment = find_segment(peer->link, key);
	const struct region *region = region_of(&peer->link->board->rights, key);
	/* A region that is only for local use stays private. */
	const bool may_lend = segment && load_relaxed(&region->access) & ACCESS_DIRECT;
	struct loan *loan = may_lend ? add_loan(&peer->lent, key) : NULL;

	if (!loan)
		return;
	loan->borrower = peer;
	loan->segment = segment;
	list_append(&segment->loans, &loan->in_segment);

	struct notice notice = { .type = NOTICE_SEGMENT_OFFER,
				 .flags = segment->peers_write ? NOTICE_WRITABLE : 0,
				 .key = key,
				 .length = segment->length };

	if (!peer_notify(peer, notice, segment->fd))
		end_lending(loan);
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

	if (!peer->link->settings.use_mapped || !key_is_live(&peer->board->rights, notice->key))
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
			end_borrowing(peer, loan);
}

bool segments_notice(struct shm_peer *peer, const struct notice *notice, int fd)
{

	return_retired(peer);
	switch (notice->type) {
	case NOTICE_SEGMENT_WANTED:
		if (!find_loan(&peer->lent, notice->key) && peer->link->settings.use_mapped)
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
		end_borrowing(peer, loan);
	list_for_each(struct loan, loan, &peer->lent, in_peer)
		end_lending(loan);
}

int shm_link_alloc_segment(struct shm_link *link, uint32_t key, size_t length, bool peers_write,
			   void **memory)
{
	struct segment *segment = calloc(1, sizeof(*segment));

	if (!segment)
		return fail(ENOMEM, "no memory for a segment");

	int fd = memfd_make("adverb-segment", length,
			    MEMFD_USER_MEMORY | (peers_write ? MEMFD_PEERS_WRITE : 0), memory);

	if (fd < 0) {
		free(segment);
		return fd;
	}
	*segment = (struct segment){ .key = key,
				     .fd = fd,
				     .memory = *memory,
				     .length = length,
				     .peers_write = peers_write };
	list_append(&link->segments, &segment->in_link);
	return 0;
}

/* The memfd is never used again, so a peer stopped in mid-copy writes where nobody looks. */
void shm_link_free_segment(struct shm_link *link, uint32_t key)
{
	struct segment *segment = find_segment(link, key);
	const struct notice retired = { .type = NOTICE_SEGMENT_RETIRED, .key = key };

	list_for_each(struct loan, loan, &segment->loans, in_segment) {
		peer_notify(loan->borrower, retired, -1);
		end_lending(loan);
	}
	munmap(segment->memory, segment->length);
	fd_close(&segment->fd);
	list_remove(&link->segments, &segment->in_link);
	free(segment);
}

void shm_link_detach_child(struct shm_link *link)
{
	list_for_each(struct segment, segment, &link->segments, in_link)
		(void)mmap(segment->memory, segment->length, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, segment->fd, 0);
}
