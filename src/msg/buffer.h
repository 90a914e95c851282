/* The program's memory for one operation: a private copy of its iovec, with no empty piece. */
#pragma once

#include "msg/verbs/nic.h"

enum { BUFFER_OWN_PIECES = 4 };

struct piece {
	uint8_t *base;
	uint64_t length;
	uint64_t start;	   /* in the buffer as a whole */
	struct ibv_mr *mr; /* while registered */
};

struct buffer {
	uint64_t length;
	struct piece *pieces;
	uint32_t count;
	uint32_t registered; /* so many pieces, from the first, have an MR of their own */
	bool is_bounced;     /* see bounce.h */
	struct piece own[BUFFER_OWN_PIECES];
};

/* Checks a program's iovec, and gives its total length. */
int iovec_measure(const struct iovec *iov, size_t count, uint64_t *length);
void iovec_gather(const struct iovec *iov, size_t count, uint8_t *to);

/* The iovec has been measured. */
int buffer_init(struct buffer *buffer, const struct iovec *iov, size_t count);
/* With `revoke`, no cache keeps a key that the peer has. `nic` may be NULL if nothing is
 * registered. */
void buffer_deregister(struct buffer *buffer, struct nic *nic, bool revoke);
void buffer_free(struct buffer *buffer);

/* Registers the pieces that hold the first `length` bytes. */
int buffer_register(struct buffer *buffer, struct nic *nic, uint64_t length, unsigned access);
/* Uses the program's own registration for every piece. */
void buffer_borrow_mr(struct buffer *buffer, struct ibv_mr *mr);

/* The piece that holds the byte at `offset`. */
const struct piece *buffer_find(const struct buffer *buffer, uint64_t offset);
void buffer_gather(const struct buffer *buffer, uint8_t *to);
void buffer_scatter_pieces(const struct buffer *buffer, const uint8_t *from, uint64_t length);

/* `length` is at most the buffer's. */
static inline void buffer_scatter(const struct buffer *buffer, const uint8_t *from, uint64_t length)
{
	if (likely(buffer->count == 1))
		copy_bytes(buffer->own[0].base, from, length);
	else
		buffer_scatter_pieces(buffer, from, length);
}
