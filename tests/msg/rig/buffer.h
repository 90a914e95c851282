/* Test memory that lasts until buffers_free(), which the end of each test calls. */
#pragma once

#include "rig/node.h"
#include "support/prng.h"

enum { BLANK = 0xee };

/* Filled with BLANK. */
void *buffer_blank(size_t length);
void *buffer_patterned(size_t length, uint64_t key);
bool buffer_is_blank(const void *buffer, size_t length);
/* Only while no operation is pending. */
void buffers_free(void);

/* An iovec array over blank memory, with a gap after each piece to catch overruns. */
struct pieces {
	struct iovec *iov;
	size_t count;
	size_t length;
};

struct pieces pieces_of(const size_t *lengths, size_t count);
struct pieces pieces_even(size_t length, size_t count);
/* Some pieces are empty, and some much longer than the rest. */
struct pieces pieces_random(struct prng *prng, size_t length, size_t count);
void pieces_fill(struct pieces pieces, uint64_t key);

/* The first `filled` bytes hold the pattern; the rest and the gaps are blank. */
#define expect_pieces(pieces, filled, key) expect_pieces_at(HERE, pieces, filled, key)
void expect_pieces_at(struct place at, struct pieces pieces, size_t filled, uint64_t key);

#define IOV(base, length) (&(const struct iovec){ (void *)(base), (length) })
