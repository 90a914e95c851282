#include "msg/wire/packet.h"

static bool body_size_fits(const struct packet *packet)
{
	const uint32_t length = packet->length;

	switch (packet->type) {
	case PACKET_EAGER:
		return length >= eager_prefix(packet->flags);
	case PACKET_REQUEST:
		return length == REQUEST_BODY;
	case PACKET_ACCEPT:
		return length >= accept_size(0) && length <= accept_size(ACCEPT_EXTENTS_MAX) &&
		       (length - ACCEPT_START) % EXTENT_SIZE == 0;
	case PACKET_DATA:
		return (length == 0) == ((packet->flags & PACKET_REFUSED) != 0);
	case PACKET_CREDIT:
		return length == CREDIT_BODY;
	case PACKET_PUT:
		return length > PUT_START;
	case PACKET_GET:
		return length > GET_START && length <= CONTROL_BODY_MAX &&
		       (length - GET_START) % GET_RANGE == 0;
	case PACKET_ATOMIC:
		return length >= ATOMIC_START && length <= CONTROL_BODY_MAX;
	case PACKET_DONE:
		return length <= ADV_ATOMIC_MAX_BYTES;
	case PACKET_ACCESS:
		return length == ACCESS_BODY;
	default:
		return length == 0;
	}
}

const char *packet_check(const struct packet *packet)
{
	if (packet->type < PACKET_EAGER || packet->type >= PACKET_TYPES)
		return "a packet is of an unknown type";
	if (packet->flags & ~PACKET_FLAGS)
		return "a packet has unknown flags";
	return body_size_fits(packet) ? NULL : "a packet's body has the wrong size for its type";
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
	extent_encode(body + 8, &request->source);
	put_le32(body + 28, 0);
	put_le64(body + 32, request->imm);
}

const char *large_request_decode(const uint8_t *body, struct large_request *request)
{
	request->send_id = get_le64(body);
	request->imm = get_le64(body + 32);
	if (!extent_decode(body + 8, &request->source) || request->source.length > INT64_MAX)
		return "a request for a large message is malformed";
	return NULL;
}

void accept_encode(uint8_t *body, const struct accept *accept)
{
	put_le64(body, accept->receive_id);
	put_le64(body + 8, accept->offset);
	put_le64(body + 16, accept->length);
	for (uint32_t i = 0; i < accept->count; i++)
		extent_encode(body + accept_size(i), &accept->extents[i]);
}

const char *accept_decode(const uint8_t *body, uint32_t length, struct accept *accept)
{
	uint64_t sum = 0;

	accept->receive_id = get_le64(body);
	accept->offset = get_le64(body + 8);
	accept->length = get_le64(body + 16);
	accept->count = (length - ACCEPT_START) / EXTENT_SIZE;
	for (uint32_t i = 0; i < accept->count; i++) {
		struct extent *extent = &accept->extents[i];

		if (!extent_decode(body + accept_size(i), extent) || extent->length == 0 ||
		    __builtin_add_overflow(sum, extent->length, &sum))
			return "an acceptance has an empty or impossible extent";
	}
	if (accept->length == 0 || (accept->count > 0 && sum != accept->length))
		return "an acceptance is empty, or its extents do not add up";
	return NULL;
}

void credit_report_encode(uint8_t *body, const struct credit_report *report)
{
	put_le64(body, report->received);
	put_le64(body + 8, report->messages);
	put_le64(body + 16, report->bytes);
}

struct credit_report credit_report_decode(const uint8_t *body)
{
	return (struct credit_report){ get_le64(body), get_le64(body + 8), get_le64(body + 16) };
}

uint32_t atomic_width(const struct atomic_request *request)
{
	static const uint8_t widths[] = {
		[ADV_INT8] = 1,	 [ADV_UINT8] = 1,  [ADV_INT16] = 2, [ADV_UINT16] = 2,
		[ADV_INT32] = 4, [ADV_UINT32] = 4, [ADV_INT64] = 8, [ADV_UINT64] = 8,
		[ADV_FLOAT] = 4, [ADV_DOUBLE] = 8
	};

	return widths[request->type];
}

const char *atomic_request_check(const struct atomic_request *request)
{
	if (request->op > ADV_ATOMIC_XOR || request->type > ADV_DOUBLE)
		return "an atomic has an unknown operation or type";
	if (request->op >= ADV_ATOMIC_AND && request->type >= ADV_FLOAT)
		return "a bitwise atomic needs an integer type";
	if (request->count == 0 || request->count > ADV_ATOMIC_MAX_BYTES / atomic_width(request))
		return "an atomic takes at least one element, and at most 256 bytes of them";
	return NULL;
}

void atomic_request_encode(uint8_t *body, const struct atomic_request *request)
{
	put_le64(body, request->region);
	put_le64(body + 8, request->offset);
	put_le16(body + 16, request->op);
	put_le16(body + 18, request->type);
	put_le32(body + 20, request->count);
}

const char *atomic_request_decode(const uint8_t *body, uint32_t length,
				  struct atomic_request *request)
{
	*request = (struct atomic_request){ get_le64(body), get_le64(body + 8), get_le16(body + 16),
					    get_le16(body + 18), get_le32(body + 20) };

	const char *fault = atomic_request_check(request);

	if (!fault && length != ATOMIC_START + atomic_arrays(request) * atomic_bytes(request))
		return "an atomic has the wrong size for its operands";
	return fault;
}
