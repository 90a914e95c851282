#include "msg/base/buffer.h"

#include "adverb.h"
#include "util/error.h"
#include "util/number.h"

#include <stdlib.h>

int buffer_measure(const void *base, size_t length, uint64_t *total)
{
	if (length > 0 && !base)
		return fail(EINVAL, "a buffer of %zu bytes is NULL", length);
	if (length > INT64_MAX - *total)
		return fail(EINVAL, "a buffer's length of %zu is impossible", length);
	*total += length;
	return 0;
}

int iovec_measure(const struct iovec *iov, size_t count, uint64_t *length)
{
	*length = 0;
	if (count > ADV_IOV_MAX)
		return fail(EINVAL, "an iovec has %zu pieces, and the limit is %d", count,
			    ADV_IOV_MAX);
	if (count > 0 && !iov)
		return fail(EINVAL, "an iovec of %zu pieces is NULL", count);
	for (size_t i = 0; i < count; i++)
		if (buffer_measure(iov[i].iov_base, iov[i].iov_len, length))
			return -EINVAL;
	return 0;
}

void iovec_gather(const struct iovec *iov, size_t count, uint8_t *to)
{
	for (size_t i = 0; i < count; i++) {
		copy_bytes(to, iov[i].iov_base, iov[i].iov_len);
		to += iov[i].iov_len;
	}
}

int buffer_init(struct buffer *buffer, size_t count)
{
	buffer->length = buffer->count = 0;
	buffer->pieces =
		count > BUFFER_OWN_PIECES ? malloc(count * sizeof(struct piece)) : buffer->own;
	return buffer->pieces ? 0 : fail(ENOMEM, "no memory to copy a list of %zu pieces", count);
}

void buffer_free(struct buffer *buffer)
{
	if (unlikely(buffer->pieces != buffer->own))
		free(buffer->pieces);
	buffer->pieces = buffer->own;
	buffer->count = 0;
}

const struct piece *buffer_find(const struct buffer *buffer, uint64_t offset)
{
	uint32_t low = 0, high = buffer->count;

	while (high - low > 1) {
		uint32_t middle = low + (high - low) / 2;

		if (buffer->pieces[middle].start <= offset)
			low = middle;
		else
			high = middle;
	}
	return &buffer->pieces[low];
}

uint8_t *buffer_span(const struct buffer *buffer, uint64_t offset, uint64_t length)
{
	const struct piece *piece = buffer_find(buffer, offset);
	const uint64_t skip = offset - piece->start;

	return length <= piece->length - skip ? piece->base + skip : NULL;
}

NOINLINE void buffer_copy_pieces(const struct buffer *buffer, uint64_t offset, uint8_t *bytes,
				 uint64_t length, bool into_buffer)
{
	for (const struct piece *piece = buffer_find(buffer, offset); length > 0; piece++) {
		uint8_t *place = piece->base + (offset - piece->start);
		const uint64_t part = min_u64(piece->start + piece->length - offset, length);

		memcpy(into_buffer ? place : bytes, into_buffer ? bytes : place, part);
		bytes += part;
		offset += part;
		length -= part;
	}
}
