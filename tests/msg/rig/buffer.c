#include "rig/buffer.h"

#include "support/pattern.h"
#include "util/number.h"

#include <stdlib.h>
#include <string.h>

enum { GAP = 3 };

struct block {
	struct block *next;
	_Alignas(max_align_t) uint8_t bytes[];
};

static struct block *blocks;

void *buffer_blank(size_t length)
{
	struct block *block = malloc(sizeof(*block) + length);

	require(block, "no memory for %zu bytes", length);
	block->next = blocks;
	blocks = block;
	return memset(block->bytes, BLANK, length);
}

void *buffer_patterned(size_t length, uint64_t key)
{
	void *buffer = buffer_blank(length);

	pattern_fill(buffer, length, key, 0);
	return buffer;
}

bool buffer_is_blank(const void *buffer, size_t length)
{
	const uint8_t *bytes = buffer;

	return length == 0 || (bytes[0] == BLANK && memcmp(bytes, bytes + 1, length - 1) == 0);
}

void buffers_free(void)
{
	while (blocks) {
		struct block *block = blocks;

		blocks = block->next;
		free(block);
	}
}

struct pieces pieces_of(const size_t *lengths, size_t count)
{
	struct pieces pieces = { buffer_blank(count * sizeof(struct iovec)), count, 0 };

	for (size_t i = 0; i < count; i++)
		pieces.length += lengths[i];

	uint8_t *next = buffer_blank(pieces.length + count * GAP);

	/* Backwards, so that treating the pieces as one run of memory shows. */
	for (size_t i = count; i-- > 0; next += lengths[i] + GAP)
		pieces.iov[i] = (struct iovec){ next, lengths[i] };
	return pieces;
}

struct pieces pieces_even(size_t length, size_t count)
{
	size_t *lengths = buffer_blank(count * sizeof(*lengths));

	for (size_t i = 0; i < count; i++)
		lengths[i] = length / count + (i < length % count);
	return pieces_of(lengths, count);
}

struct pieces pieces_random(struct prng *prng, size_t length, size_t count)
{
	size_t *lengths = buffer_blank(count * sizeof(*lengths));
	size_t left = length;

	for (size_t i = 0; i < count; i++) {
		size_t most = prng_one_in(prng, count) ? left : left / (count - i) * 2;

		lengths[i] = prng_one_in(prng, 5) ? 0 : prng_between(prng, 0, min_u64(most, left));
		left -= lengths[i];
	}
	lengths[prng_below(prng, count)] += left;
	return pieces_of(lengths, count);
}

void pieces_fill(struct pieces pieces, uint64_t key)
{
	for (size_t i = 0, offset = 0; i < pieces.count; offset += pieces.iov[i++].iov_len)
		pattern_fill(pieces.iov[i].iov_base, pieces.iov[i].iov_len, key, offset);
}

void expect_pieces_at(struct place at, struct pieces pieces, size_t filled, uint64_t key)
{
	for (size_t i = 0, offset = 0; i < pieces.count; i++) {
		const uint8_t *bytes = pieces.iov[i].iov_base;
		const size_t room = pieces.iov[i].iov_len, used = min_u64(room, filled - offset);

		require_at(at, pattern_mismatch(bytes, used, key, offset) == used,
			   "piece %zu of %zu is wrong, %zu bytes into %zu", i, pieces.count,
			   offset + pattern_mismatch(bytes, used, key, offset), filled);
		require_at(at, buffer_is_blank(bytes + used, room - used + GAP),
			   "piece %zu of %zu was written past %zu bytes", i, pieces.count, used);
		offset += used;
	}
}
