/* The program's memory for one operation: a private copy of its iovec, with no empty piece. */
#pragma once

#include "util/bytes.h"

#include <stdbool.h>
#include <sys/uio.h>

enum { BUFFER_OWN_PIECES = 4 };

/* A range that a transport has registered for RDMA. */
struct pin {
	void *handle; /* NULL if there is none */
	uint32_t local_key, remote_key;
};

struct piece {
	uint8_t *base;
	uint64_t length;
	uint64_t start; /* in the buffer as a whole */
	struct pin pin;
};

struct buffer {
	uint64_t length;
	struct piece *pieces;
	uint32_t count;
	struct piece own[BUFFER_OWN_PIECES];
};

/* Checks one of a program's buffers, and adds its length to *total. */
int buffer_measure(const void *base, size_t length, uint64_t *total);
/* Checks a program's iovec, and gives its total length. */
int iovec_measure(const struct iovec *iov, size_t count, uint64_t *length);
void iovec_gather(const struct iovec *iov, size_t count, uint8_t *to);

/* Empty, with room for `count` calls of buffer_append(). */
int buffer_init(struct buffer *buffer, size_t count);
void buffer_free(struct buffer *buffer);

static inline void buffer_append(struct buffer *buffer, void *base, size_t length)
{
	if (length > 0)
		buffer->pieces[buffer->count++] =
			(struct piece){ base, length, buffer->length, { NULL, 0, 0 } };
	buffer->length += length;
}

/* In all of these, the bytes lie within the buffer. */

/* The piece that holds the byte at `offset`. */
const struct piece *buffer_find(const struct buffer *buffer, uint64_t offset);
/* Where these bytes are, or NULL if they span pieces. `length` is not 0. */
uint8_t *buffer_span(const struct buffer *buffer, uint64_t offset, uint64_t length);
void buffer_copy_pieces(const struct buffer *buffer, uint64_t offset, uint8_t *bytes,
			uint64_t length, bool into_buffer);

static inline void buffer_gather(const struct buffer *buffer, uint64_t offset, uint8_t *to,
				 uint64_t length)
{
	if (likely(buffer->count == 1))
		copy_bytes(to, buffer->pieces[0].base + offset, length);
	else
		buffer_copy_pieces(buffer, offset, to, length, false);
}

static inline void buffer_scatter(const struct buffer *buffer, uint64_t offset, const uint8_t *from,
				  uint64_t length)
{
	if (likely(buffer->count == 1))
		copy_bytes(buffer->pieces[0].base + offset, from, length);
	else
		buffer_copy_pieces(buffer, offset, (uint8_t *)from, length, true);
}
