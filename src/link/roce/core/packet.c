#include "link/roce/core/packet.h"

#include "util/bytes.h"
#include "util/flush.h"

#include <string.h>

enum trait {
	/* Headers, in their order on the wire. */
	HAS_DETH = 1 << 0,
	HAS_XRCETH = 1 << 1,
	HAS_FETH = 1 << 2,
	HAS_RETH = 1 << 3,
	HAS_ATOMIC = 1 << 4,
	HAS_AETH = 1 << 5,
	HAS_RESULT = 1 << 6,
	HAS_IMMEDIATE = 1 << 7,
	HAS_INVALIDATE = 1 << 8,
	HAS_PAYLOAD = 1 << 9,
	FIRST = 1 << 10,
	LAST = 1 << 11,
	ONLY = FIRST | LAST,
	HAS_RESERVED = 1 << 12, /* 16 bytes of zeroes */
};

enum {
	SOLICITED_BIT = 0x80,
	MIGRATED_BIT = 0x40,
	PAD_SHIFT = 4,
	VERSION_MASK = 0xf,
	ACK_REQUEST_BIT = 0x80,
	BECN_BIT = 0x40,
	RESERVED_SIZE = 16,
	DEFAULT_PARTITION = 0x7fff,
	FULL_MEMBER = 0x8000,
};

static const struct form {
	uint16_t traits; /* 0 for an operation that we do not have */
	uint8_t opcode;
} forms[OP_COUNT] = {
	[OP_SEND_FIRST] = { FIRST | HAS_PAYLOAD, IBV_WR_SEND },
	[OP_SEND_MIDDLE] = { HAS_PAYLOAD, IBV_WR_SEND },
	[OP_SEND_LAST] = { LAST | HAS_PAYLOAD, IBV_WR_SEND },
	[OP_SEND_LAST_IMMEDIATE] = { LAST | HAS_IMMEDIATE | HAS_PAYLOAD, IBV_WR_SEND_WITH_IMM },
	[OP_SEND_LAST_INVALIDATE] = { LAST | HAS_INVALIDATE | HAS_PAYLOAD, IBV_WR_SEND_WITH_INV },
	[OP_SEND_ONLY] = { ONLY | HAS_PAYLOAD, IBV_WR_SEND },
	[OP_SEND_ONLY_IMMEDIATE] = { ONLY | HAS_IMMEDIATE | HAS_PAYLOAD, IBV_WR_SEND_WITH_IMM },
	[OP_SEND_ONLY_INVALIDATE] = { ONLY | HAS_INVALIDATE | HAS_PAYLOAD, IBV_WR_SEND_WITH_INV },
	[OP_WRITE_FIRST] = { FIRST | HAS_RETH | HAS_PAYLOAD, IBV_WR_RDMA_WRITE },
	[OP_WRITE_MIDDLE] = { HAS_PAYLOAD, IBV_WR_RDMA_WRITE },
	[OP_WRITE_LAST] = { LAST | HAS_PAYLOAD, IBV_WR_RDMA_WRITE },
	[OP_WRITE_LAST_IMMEDIATE] = { LAST | HAS_IMMEDIATE | HAS_PAYLOAD,
				      IBV_WR_RDMA_WRITE_WITH_IMM },
	[OP_WRITE_ONLY] = { ONLY | HAS_RETH | HAS_PAYLOAD, IBV_WR_RDMA_WRITE },
	[OP_WRITE_ONLY_IMMEDIATE] = { ONLY | HAS_RETH | HAS_IMMEDIATE | HAS_PAYLOAD,
				      IBV_WR_RDMA_WRITE_WITH_IMM },
	[OP_ATOMIC_WRITE] = { ONLY | HAS_RETH | HAS_PAYLOAD, IBV_WR_ATOMIC_WRITE },
	[OP_FLUSH] = { ONLY | HAS_FETH | HAS_RETH, OPCODE_FLUSH },
	[OP_READ_REQUEST] = { ONLY | HAS_RETH, IBV_WR_RDMA_READ },
	[OP_COMPARE_SWAP] = { ONLY | HAS_ATOMIC, IBV_WR_ATOMIC_CMP_AND_SWP },
	[OP_FETCH_ADD] = { ONLY | HAS_ATOMIC, IBV_WR_ATOMIC_FETCH_AND_ADD },
	[OP_READ_RESPONSE_FIRST] = { FIRST | HAS_AETH | HAS_PAYLOAD, 0 },
	[OP_READ_RESPONSE_MIDDLE] = { HAS_PAYLOAD, 0 },
	[OP_READ_RESPONSE_LAST] = { LAST | HAS_AETH | HAS_PAYLOAD, 0 },
	[OP_READ_RESPONSE_ONLY] = { ONLY | HAS_AETH | HAS_PAYLOAD, 0 },
	[OP_ACKNOWLEDGE] = { ONLY | HAS_AETH, 0 },
	[OP_ATOMIC_ACKNOWLEDGE] = { ONLY | HAS_AETH | HAS_RESULT, 0 },
};

uint8_t operation_opcode(enum operation operation)
{
	return forms[operation].opcode;
}

bool operation_is_first(enum operation operation)
{
	return forms[operation].traits & FIRST;
}

bool operation_is_last(enum operation operation)
{
	return forms[operation].traits & LAST;
}

enum operation operation_for(uint8_t opcode, bool first, bool last)
{
	static const uint8_t by_place[][4] = {
		/* middle, first, last, only */
		[IBV_WR_SEND] = { OP_SEND_MIDDLE, OP_SEND_FIRST, OP_SEND_LAST, OP_SEND_ONLY },
		[IBV_WR_SEND_WITH_IMM] = { OP_SEND_MIDDLE, OP_SEND_FIRST, OP_SEND_LAST_IMMEDIATE,
					   OP_SEND_ONLY_IMMEDIATE },
		[IBV_WR_SEND_WITH_INV] = { OP_SEND_MIDDLE, OP_SEND_FIRST, OP_SEND_LAST_INVALIDATE,
					   OP_SEND_ONLY_INVALIDATE },
		[IBV_WR_RDMA_WRITE] = { OP_WRITE_MIDDLE, OP_WRITE_FIRST, OP_WRITE_LAST,
					OP_WRITE_ONLY },
		[IBV_WR_RDMA_WRITE_WITH_IMM] = { OP_WRITE_MIDDLE, OP_WRITE_FIRST,
						 OP_WRITE_LAST_IMMEDIATE, OP_WRITE_ONLY_IMMEDIATE },
	};

	switch (opcode) {
	case IBV_WR_RDMA_READ:
		return OP_READ_REQUEST;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		return OP_COMPARE_SWAP;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return OP_FETCH_ADD;
	case OPCODE_FLUSH:
		return OP_FLUSH;
	case IBV_WR_ATOMIC_WRITE:
		return OP_ATOMIC_WRITE;
	default:
		return by_place[opcode][2 * last + first];
	}
}

enum service service_of(enum ibv_qp_type transport)
{
	switch (transport) {
	case IBV_QPT_RC:
		return SERVICE_RC;
	case IBV_QPT_UC:
		return SERVICE_UC;
	case IBV_QPT_UD:
		return SERVICE_UD;
	default:
		return SERVICE_XRC;
	}
}

uint8_t syndrome_for(enum ack_code ack)
{
	switch (ack) {
	case ACK_OK:
		return SYNDROME_ACK;
	case NAK_INVALID:
		return SYNDROME_INVALID;
	case NAK_NO_ACCESS:
		return SYNDROME_NO_ACCESS;
	case NAK_RESPONDER_FAULT:
		return SYNDROME_FAULT;
	default:
		return SYNDROME_RNR | (ack & NAK_RNR_TIMER_MASK);
	}
}

/* 0 if the service has no such operation. */
static unsigned traits_of(const struct packet *packet)
{
	unsigned operation = packet->operation, traits = forms[operation].traits;

	switch (packet->service) {
	case SERVICE_RC:
		return traits;
	case SERVICE_XRC:
		if (operation == OP_FLUSH)
			return 0;
		return traits && !operation_is_response(operation) ? traits | HAS_XRCETH : traits;
	case SERVICE_UC:
		return operation <= OP_WRITE_ONLY_IMMEDIATE ? traits : 0;
	case SERVICE_UD:
		return operation == OP_SEND_ONLY || operation == OP_SEND_ONLY_IMMEDIATE
			       ? traits | HAS_DETH
			       : 0;
	case SERVICE_CNP:
		return operation == OP_CNP ? HAS_RESERVED : 0;
	default:
		return 0;
	}
}

static uint32_t headers_size(unsigned traits)
{
	return BTH_SIZE + (traits & (HAS_XRCETH | HAS_AETH) ? 4U : 0) +
	       (traits & (HAS_DETH | HAS_RESULT) ? 8U : 0) +
	       (traits & (HAS_RETH | HAS_RESERVED) ? 16U : 0) + (traits & HAS_ATOMIC ? 28U : 0) +
	       (traits & (HAS_IMMEDIATE | HAS_INVALIDATE | HAS_FETH) ? 4U : 0);
}

uint32_t packet_size(const struct packet *packet)
{
	return headers_size(traits_of(packet)) + round_up_u32(packet->length, 4) + ICRC_SIZE;
}

static void put_32(uint8_t **at, uint32_t value)
{
	put_be32(*at, value);
	*at += sizeof(value);
}

static void put_64(uint8_t **at, uint64_t value)
{
	put_32(at, (uint32_t)(value >> 32));
	put_32(at, (uint32_t)value);
}

static uint32_t take_32(const uint8_t **at)
{
	*at += sizeof(uint32_t);
	return get_be32(*at - sizeof(uint32_t));
}

static uint64_t take_64(const uint8_t **at)
{
	uint64_t high = take_32(at);

	return high << 32 | take_32(at);
}

uint8_t *packet_encode(const struct packet *packet, uint8_t *bytes)
{
	const unsigned traits = traits_of(packet), pad = -packet->length % 4;
	const uint32_t opcode = (uint32_t)packet->service << SERVICE_SHIFT | packet->operation;
	const uint32_t flags =
		(packet->solicited ? SOLICITED_BIT : 0U) | MIGRATED_BIT | pad << PAD_SHIFT;
	const bool swaps = packet->operation == OP_COMPARE_SWAP;
	uint8_t *at = bytes;

	put_32(&at, opcode << 24 | flags << 16 | FULL_MEMBER | DEFAULT_PARTITION);
	put_32(&at, packet->qpn & QPN_MASK);
	put_32(&at, (packet->wants_ack ? ACK_REQUEST_BIT : 0U) << 24 | (packet->psn & QPN_MASK));
	if (traits & HAS_RESERVED) {
		bytes[1] = 0;
		bytes[BTH_VARIANT_BYTE] = BECN_BIT;
		at = (uint8_t *)memset(at, 0, RESERVED_SIZE) + RESERVED_SIZE;
	}
	if (traits & HAS_DETH) {
		put_32(&at, packet->key);
		put_32(&at, packet->source_qpn);
	}
	if (traits & HAS_XRCETH)
		put_32(&at, packet->srq_number);
	if (traits & HAS_FETH)
		put_32(&at, packet->immediate);
	if (traits & (HAS_RETH | HAS_ATOMIC)) {
		put_64(&at, packet->address);
		put_32(&at, packet->key);
	}
	if (traits & HAS_RETH)
		put_32(&at, packet->total);
	if (traits & HAS_ATOMIC) {
		put_64(&at, packet->operands[swaps]);
		put_64(&at, swaps ? packet->operands[0] : 0);
	}
	if (traits & HAS_AETH)
		put_32(&at, (uint32_t)packet->syndrome << 24 | (packet->msn & QPN_MASK));
	if (traits & HAS_RESULT)
		put_64(&at, packet->operands[0]);
	if (traits & HAS_IMMEDIATE)
		put_32(&at, be32toh(packet->immediate));
	if (traits & HAS_INVALIDATE)
		put_32(&at, packet->immediate);
	put_be32(at + packet->length, 0); /* what is not padding is the ICRC's place */
	return at;
}

static void decode_extensions(const uint8_t *at, unsigned traits, struct packet *packet)
{
	if (traits & HAS_DETH) {
		packet->key = take_32(&at);
		packet->source_qpn = take_32(&at) & QPN_MASK;
	}
	if (traits & HAS_XRCETH)
		packet->srq_number = take_32(&at) & QPN_MASK;
	if (traits & HAS_FETH)
		packet->immediate = take_32(&at);
	if (traits & (HAS_RETH | HAS_ATOMIC)) {
		packet->address = take_64(&at);
		packet->key = take_32(&at);
	}
	if (traits & HAS_RETH)
		packet->total = take_32(&at);
	if (traits & HAS_ATOMIC) {
		bool swaps = packet->operation == OP_COMPARE_SWAP;

		packet->operands[swaps] = take_64(&at);
		packet->operands[!swaps] = take_64(&at);
	}
	if (traits & HAS_AETH) {
		packet->syndrome = *at;
		packet->msn = take_32(&at) & QPN_MASK;
	}
	if (traits & HAS_RESULT)
		packet->operands[0] = take_64(&at);
	if (traits & HAS_IMMEDIATE)
		packet->immediate = htobe32(take_32(&at));
	if (traits & HAS_INVALIDATE)
		packet->immediate = take_32(&at);
	packet->payload = at;
}

enum packet_status packet_decode(const uint8_t *bytes, uint32_t size, struct packet *packet)
{
	if (size < BTH_SIZE + ICRC_SIZE || size > PACKET_MAX || size % 4 ||
	    bytes[1] & VERSION_MASK || (get_be32(bytes) & DEFAULT_PARTITION) != DEFAULT_PARTITION)
		return PACKET_MALFORMED;
	*packet = (struct packet){ .service = bytes[0] >> SERVICE_SHIFT,
				   .operation = bytes[0] % OP_COUNT,
				   .solicited = bytes[1] & SOLICITED_BIT,
				   .qpn = get_be32(bytes + 4) & QPN_MASK,
				   .wants_ack = bytes[8] & ACK_REQUEST_BIT,
				   .psn = get_be32(bytes + 8) & QPN_MASK };

	const unsigned traits = traits_of(packet);
	const uint32_t overhead = headers_size(traits) + (bytes[1] >> PAD_SHIFT & 3U) + ICRC_SIZE;

	if (!traits)
		return packet->service == SERVICE_RC ? PACKET_UNKNOWN_REQUEST : PACKET_MALFORMED;
	if (size < overhead || size - overhead > (traits & HAS_PAYLOAD ? PAYLOAD_MAX : 0U))
		return PACKET_MALFORMED;
	packet->length = size - overhead;
	decode_extensions(bytes + BTH_SIZE, traits, packet);
	return PACKET_GOOD;
}

uint32_t packet_peek_addressee(const uint8_t *bytes)
{
	const struct packet packet = { .service = bytes[0] >> SERVICE_SHIFT,
				       .operation = bytes[0] % OP_COUNT,
				       .qpn = get_be32(bytes + QPN_OFFSET - 1) & QPN_MASK,
				       .srq_number =
					       get_be32(bytes + SRQ_NUMBER_OFFSET - 1) & QPN_MASK };

	return packet_addressee(&packet);
}
