#include "wire/soundness.h"

#include "msg/wire/blobs.h"
#include "msg/wire/frame.h"
#include "msg/wire/record.h"
#include "util/number.h"

#undef NDEBUG
#include <assert.h>

bool is_whole_frame(const uint8_t *bytes, size_t size)
{
	return size >= FRAME_HEADER && !frame_check(bytes) &&
	       frame_peek(bytes).packet.length == size - FRAME_HEADER;
}

static bool try_request(const uint8_t *body)
{
	struct large_request request;

	if (large_request_decode(body, &request))
		return false;
	assert(range_fits(request.source.address, request.source.length, UINT64_MAX));
	assert(request.source.length <= INT64_MAX);
	return true;
}

static bool try_accept(const uint8_t *body, uint32_t length)
{
	struct accept accept;

	if (accept_decode(body, length, &accept))
		return false;

	uint64_t left = accept.length;

	assert(left > 0 && accept.count <= ACCEPT_EXTENTS_MAX);
	for (uint32_t i = 0; i < accept.count; i++) {
		const struct extent *extent = &accept.extents[i];

		assert(extent->length > 0 && extent->length <= left);
		assert(range_fits(extent->address, extent->length, UINT64_MAX));
		left -= extent->length;
	}
	assert(left == 0 || accept.count == 0);
	return true;
}

static bool try_atomic(const uint8_t *body, uint32_t length)
{
	struct atomic_request request;

	if (atomic_request_decode(body, length, &request))
		return false;
	assert(atomic_bytes(&request) > 0 && atomic_bytes(&request) <= ADV_ATOMIC_MAX_BYTES);
	assert(ATOMIC_START + atomic_arrays(&request) * atomic_bytes(&request) == length);
	return true;
}

bool try_frame(const uint8_t *bytes, size_t size)
{
	if (!is_whole_frame(bytes, size))
		return false;

	const struct frame frame = frame_peek(bytes);
	const uint8_t *body = bytes + FRAME_HEADER;

	if (packet_check(&frame.packet) || (frame.checksum && !frame_is_intact(bytes)))
		return false;
	assert(frame.packet.type >= PACKET_EAGER && frame.packet.type < PACKET_TYPES);
	switch (frame.packet.type) {
	case PACKET_REQUEST:
		return try_request(body);
	case PACKET_ACCEPT:
		return try_accept(body, frame.packet.length);
	case PACKET_ATOMIC:
		return try_atomic(body, frame.packet.length);
	default:
		return true;
	}
}

static void check_hello(const struct hello *hello)
{
	assert(hello->incarnation && hello->depth && hello->window);
	assert(hello->reach_count <= REACHES_MAX);
	assert(hello->dialler_choice < REACHES_MAX && hello->acceptor_choice < REACHES_MAX);
	for (unsigned i = 0; i < hello->reach_count; i++)
		assert(hello->reaches[i].eager >= ADV_SMALL);
	assert(memchr(hello->address, 0, ADV_ADDR_MAX) && memchr(hello->cause, 0, REASON_MAX));
}

static void check_encodes_again(const struct record *record)
{
	uint8_t once[RECORD_MAX], twice[RECORD_MAX];
	struct record decoded;
	const size_t size = record_encode(once, record);
	const bool decodes = record_decode(once, &decoded);

	assert(decodes && record_size(once, size) == (int)size);
	record_encode(twice, &decoded);
	assert(memcmp(once, twice, RECORD_MAX) == 0);
}

bool try_record(const uint8_t *bytes, size_t size)
{
	const int whole = record_size(bytes, size);
	struct record record;

	assert(whole < 0 || (whole >= RECORD_HEADER && whole <= RECORD_MAX));
	if (whole < 0 || (size_t)whole > size || !record_decode(bytes, &record))
		return false;
	if (record.type == RECORD_HELLO || record.type == RECORD_WELCOME)
		check_hello(&record.hello);
	else if (record.type == RECORD_GOODBYE || record.type == RECORD_UNFIT)
		assert(record.goodbye.reason < FAREWELL_KINDS);
	else
		assert(record.offer.lane < LANE_KINDS);
	check_encodes_again(&record);
	return true;
}

bool try_key(const uint8_t *bytes, size_t size)
{
	struct adv_key key = { 0 };
	struct remote_key remote;

	memcpy(&key, bytes, min_u64(size, sizeof(key)));
	if (!key_decode(&key, &remote))
		return false;
	assert(remote.region != 0 && remote.length <= INT64_MAX);
	return true;
}

bool try_blob(const uint8_t *bytes, size_t size)
{
	struct address_blob blob;

	if (blob_decode(bytes, size, &blob))
		return false;
	assert(blob.incarnation != 0);
	assert(strnlen(blob.address, ADV_ADDR_MAX) < min_u64(size, ADV_ADDR_MAX));
	return true;
}
