#include "msg/wire/packet.h"

#include <isa-l/crc.h>

enum { CHECKSUM_AT = 12, AFTER_CHECKSUM = 16 };

/* CRC-32 of everything but its own field. It is never 0, which means "none". */
static uint32_t checksum_of(const uint8_t *bytes, size_t size)
{
	uint32_t crc = crc32_gzip_refl(0, bytes, CHECKSUM_AT);

	crc = crc32_gzip_refl(crc, bytes + AFTER_CHECKSUM, size - AFTER_CHECKSUM);
	return crc ? crc : 1;
}

void packet_seal(uint8_t *bytes)
{
	put_le32(bytes + CHECKSUM_AT,
		 checksum_of(bytes, PACKET_HEADER + (size_t)packet_peek(bytes).length));
}

static bool body_size_fits(const struct packet *packet)
{
	switch (packet->type) {
	case PACKET_EAGER:
		return true;
	case PACKET_BUNDLE:
		return packet->length % 8 == 0;
	case PACKET_SYNC:
		return packet->length >= PACKET_ID;
	case PACKET_REQUEST:
		return packet->length == REQUEST_BODY;
	case PACKET_ATOMIC:
		return packet->length == ATOMIC_BODY;
	case PACKET_OLD_VALUE:
		return packet->length == ATOMIC_WORD;
	case PACKET_GRANT:
		return packet->length >= grant_size(1) &&
		       packet->length <= grant_size(GRANT_EXTENTS_MAX) &&
		       (packet->length - GRANT_START) % GRANT_EXTENT == 0;
	default:
		return packet->length == 0;
	}
}

NOINLINE const char *packet_check_fully(const uint8_t *bytes, size_t size)
{
	if (size < PACKET_HEADER)
		return "a packet is shorter than its header";
	if (bytes[0] != PACKET_MAGIC)
		return "a packet has the wrong magic number";
	if (bytes[1] != WIRE_VERSION)
		return "a packet is of another protocol version";

	const struct packet packet = packet_peek(bytes);

	if (packet.length != size - PACKET_HEADER)
		return "a packet's length is not the one in its header";
	if (packet.checksum != 0 && packet.checksum != checksum_of(bytes, size))
		return "a packet has the wrong checksum";
	if (packet.type < PACKET_EAGER || packet.type > PACKET_OLD_VALUE)
		return "a packet is of an unknown type";
	if (packet.flags & ~(PACKET_ACK_NOW | PACKET_ABANDONED))
		return "a packet has unknown flags";
	return body_size_fits(&packet) ? NULL : "a packet's body has the wrong size for its type";
}

static void extent_encode(uint8_t *at, const struct extent *extent)
{
	put_le64(at, extent->address);
	put_le64(at + 8, extent->length);
	put_le32(at + 16, extent->key);
}

/* False if it wraps around. */
static bool extent_decode(const uint8_t *at, struct extent *extent)
{
	*extent = (struct extent){ get_le64(at), get_le64(at + 8), get_le32(at + 16) };
	return extent->length <= UINT64_MAX - extent->address;
}

void large_request_encode(uint8_t *body, const struct large_request *request)
{
	put_le64(body, request->send_id);
	extent_encode(body + PACKET_ID, &request->source);
	put_le32(body + PACKET_ID + GRANT_EXTENT, request->readable);
}

const char *large_request_decode(const uint8_t *body, struct large_request *request)
{
	uint32_t readable = get_le32(body + PACKET_ID + GRANT_EXTENT);

	request->send_id = get_le64(body);
	request->readable = readable;
	if (!extent_decode(body + PACKET_ID, &request->source) ||
	    request->source.length > INT64_MAX || readable > 1)
		return "a request for a large message is malformed";
	return NULL;
}

void grant_encode(uint8_t *body, const struct grant *grant)
{
	put_le64(body, grant->receive_id);
	put_le64(body + PACKET_ID, grant->offset);
	for (uint32_t i = 0; i < grant->count; i++)
		extent_encode(body + grant_size(i), &grant->extents[i]);
}

const char *grant_decode(const uint8_t *body, uint32_t length, struct grant *grant)
{
	grant->receive_id = get_le64(body);
	grant->offset = get_le64(body + PACKET_ID);
	grant->count = (length - GRANT_START) / GRANT_EXTENT;
	grant->length = 0;
	for (uint32_t i = 0; i < grant->count; i++) {
		struct extent *extent = &grant->extents[i];

		if (!extent_decode(body + grant_size(i), extent) || extent->length == 0 ||
		    __builtin_add_overflow(grant->length, extent->length, &grant->length))
			return "a grant has an empty or impossible extent";
	}
	return NULL;
}

void atomic_request_encode(uint8_t *body, const struct atomic_request *request)
{
	put_le64(body, request->region);
	put_le64(body + 8, request->address);
	put_le64(body + 16, request->operand);
	put_le64(body + 24, request->expected);
	put_le64(body + 32, request->swaps);
}

const char *atomic_request_decode(const uint8_t *body, struct atomic_request *request)
{
	const uint64_t kind = get_le64(body + 32);

	*request = (struct atomic_request){ get_le64(body), get_le64(body + 8), get_le64(body + 16),
					    get_le64(body + 24), kind == 1 };
	return kind > 1 || request->address % ATOMIC_WORD ? "an atomic is malformed" : NULL;
}
