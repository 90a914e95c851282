#include "msg/buffer.h"

#include "util/error.h"
#include "util/number.h"

#include <stdlib.h>

int iovec_measure(const struct iovec *iov, size_t count, uint64_t *length)
{
	*length = 0;
	if (count > ADV_IOV_MAX)
		return fail(EINVAL, "an iovec has %zu pieces, and the limit is %d", count,
			    ADV_IOV_MAX);
	if (count > 0 && !iov)
		return fail(EINVAL, "an iovec of %zu pieces is NULL", count);
	for (size_t i = 0; i < count; i++) {
		if (iov[i].iov_len > 0 && !iov[i].iov_base)
			return fail(EINVAL, "a buffer of %zu bytes is NULL", iov[i].iov_len);
		if (iov[i].iov_len > INT64_MAX - *length)
			return fail(EINVAL, "a buffer's length of %zu is impossible",
				    iov[i].iov_len);
		*length += iov[i].iov_len;
	}
	return 0;
}

void iovec_gather(const struct iovec *iov, size_t count, uint8_t *to)
{
	for (size_t i = 0; i < count; i++) {
		copy_bytes(to, iov[i].iov_base, iov[i].iov_len);
		to += iov[i].iov_len;
	}
}

int buffer_init(struct buffer *buffer, const struct iovec *iov, size_t count)
{
	size_t needed = 0;

	for (size_t i = 0; i < count; i++)
		needed += iov[i].iov_len > 0;
	buffer->length = buffer->count = 0;
	buffer->is_bounced = false;
	buffer->pieces =
		needed > BUFFER_OWN_PIECES ? malloc(needed * sizeof(struct piece)) : buffer->own;
	if (!buffer->pieces)
		return fail(ENOMEM, "no memory to copy an iovec of %zu pieces", count);
	for (size_t i = 0; i < count; i++) {
		if (iov[i].iov_len > 0)
			buffer->pieces[buffer->count++] =
				(struct piece){ iov[i].iov_base, iov[i].iov_len, buffer->length,
						NULL };
		buffer->length += iov[i].iov_len;
	}
	return 0;
}

void buffer_deregister(struct buffer *buffer, struct nic *nic, bool revoke)
{
	while (buffer->registered > 0)
		cache_give_back(nic, buffer->pieces[--buffer->registered].mr, revoke);
}

void buffer_free(struct buffer *buffer)
{
	if (buffer->count > BUFFER_OWN_PIECES)
		free(buffer->pieces);
	buffer->count = 0;
}

int buffer_register(struct buffer *buffer, struct nic *nic, uint64_t length, unsigned access)
{
	for (; buffer->registered < buffer->count; buffer->registered++) {
		struct piece *piece = &buffer->pieces[buffer->registered];

		if (piece->start >= length)
			break;
		piece->mr = cache_take(nic, piece->base,
				       min_u64(piece->length, length - piece->start), access);
		if (!piece->mr)
			return negative_errno();
	}
	return 0;
}

void buffer_borrow_mr(struct buffer *buffer, struct ibv_mr *mr)
{
	for (uint32_t i = 0; i < buffer->count; i++)
		buffer->pieces[i].mr = mr;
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

void buffer_gather(const struct buffer *buffer, uint8_t *to)
{
	for (uint32_t i = 0; i < buffer->count; i++)
		copy_bytes(to + buffer->pieces[i].start, buffer->pieces[i].base,
			   buffer->pieces[i].length);
}

NOINLINE void buffer_scatter_pieces(const struct buffer *buffer, const uint8_t *from,
				    uint64_t length)
{
	for (uint32_t i = 0; i < buffer->count && buffer->pieces[i].start < length; i++) {
		const struct piece *piece = &buffer->pieces[i];

		copy_bytes(piece->base, from + piece->start,
			   min_u64(piece->length, length - piece->start));
	}
}
