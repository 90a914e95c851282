#include "cm/core/message.h"

#include "util/compiler.h"

#include <string.h>

enum {
	TRANSACTION_AT = 8,
	ATTRIBUTE_AT = 16,
	BODY_AT = 24,
	ATTRIBUTE_BEFORE_REQ = 0x0f,
	GID_BITS = 128,
};

/* MAD version 1, the CM's class, its version 2, and the method Send. */
static const uint8_t preamble[] = { 1, 7, 2, 3 };

/* Bits count from the most significant one of the body's first byte. */
struct field {
	uint16_t first_bit;
	uint8_t width;
	uint8_t size; /* of the member; 0 for a constant, all ones, that is only written */
	uint16_t member;
};

// clang-format off
#define FIELD(byte, bit, width, name) \
	{ (byte) * 8 + (bit), width, sizeof(((struct cm_message *)NULL)->name), \
	  offsetof(struct cm_message, name) }
#define ONES(byte, width) { (byte) * 8, width, 0, 0 }
#define BOTH_IDS FIELD(0, 0, 32, sender_id), FIELD(4, 0, 32, receiver_id)
#define LAYOUT(fields, private_size) { fields, ARRAY_SIZE(fields), private_size }

static const struct field req[] = {
	FIELD(0, 0, 32, sender_id),
	FIELD(8, 0, 64, service_id),
	FIELD(16, 0, 64, guid),
	FIELD(32, 0, 24, terms.qpn),
	FIELD(35, 0, 8, terms.responder_resources),
	FIELD(39, 0, 8, terms.initiator_depth),
	FIELD(43, 0, 5, timeout), /* the receiver's */
	FIELD(43, 5, 2, transport),
	FIELD(43, 7, 1, terms.flow_control),
	FIELD(44, 0, 24, terms.psn),
	FIELD(47, 0, 5, timeout), /* the sender's */
	FIELD(47, 5, 3, terms.retry_count),
	ONES(48, 16), /* the default P_Key */
	FIELD(50, 0, 4, path.mtu),
	FIELD(50, 5, 3, terms.rnr_retry_count),
	FIELD(51, 0, 4, max_retries),
	FIELD(51, 4, 1, terms.srq),
	FIELD(51, 5, 3, transport_extension),
	ONES(52, 32), /* two permissive LIDs */
	FIELD(56, 0, GID_BITS, path.source),
	FIELD(72, 0, GID_BITS, path.destination),
	FIELD(88, 0, 20, path.flow_label),
	FIELD(92, 0, 8, path.traffic_class),
	FIELD(93, 0, 8, path.hop_limit),
	FIELD(95, 0, 5, path.ack_timeout),
};
static const struct field mra[] = { BOTH_IDS, FIELD(8, 0, 2, subject), FIELD(9, 0, 5, timeout) };
static const struct field rej[] = {
	BOTH_IDS,
	FIELD(8, 0, 2, subject),
	FIELD(9, 0, 7, detail_length),
	FIELD(10, 0, 16, reason),
	FIELD(12, 0, 64, detail),
};
static const struct field rep[] = {
	BOTH_IDS,
	FIELD(12, 0, 24, terms.qpn),
	FIELD(16, 0, 24, xrc_qpn),
	FIELD(20, 0, 24, terms.psn),
	FIELD(24, 0, 8, terms.responder_resources),
	FIELD(25, 0, 8, terms.initiator_depth),
	FIELD(26, 7, 1, terms.flow_control),
	FIELD(27, 0, 3, terms.rnr_retry_count),
	FIELD(27, 3, 1, terms.srq),
	FIELD(28, 0, 64, guid),
};
static const struct field ids_only[] = { BOTH_IDS };
static const struct field dreq[] = { BOTH_IDS, FIELD(8, 0, 24, terms.qpn) /* the receiver's */ };
static const struct field sidr_req[] = {
	FIELD(0, 0, 32, sender_id),
	ONES(4, 16), /* the default P_Key */
	FIELD(8, 0, 64, service_id),
};
static const struct field sidr_rep[] = {
	FIELD(0, 0, 32, receiver_id),
	FIELD(4, 0, 8, reason),
	FIELD(8, 0, 24, terms.qpn),
	FIELD(12, 0, 64, service_id),
	FIELD(20, 0, 32, terms.qkey),
};

/* Private data fills the end of the datagram. */
static const struct layout {
	const struct field *fields;
	uint8_t count, private_size;
} layouts[CM_TYPE_COUNT] = {
	[CM_REQ] = LAYOUT(req, 92),
	[CM_MRA] = LAYOUT(mra, 222),
	[CM_REJ] = LAYOUT(rej, 148),
	[CM_REP] = LAYOUT(rep, 196),
	[CM_RTU] = LAYOUT(ids_only, 224),
	[CM_DREQ] = LAYOUT(dreq, 220),
	[CM_DREP] = LAYOUT(ids_only, 224),
	[CM_SIDR_REQ] = LAYOUT(sidr_req, 216),
	[CM_SIDR_REP] = LAYOUT(sidr_rep, 136),
};
// clang-format on

/* The bits must be zero so far. */
static void put_bits(uint8_t *bytes, unsigned first, unsigned width, uint64_t value)
{
	for (unsigned bit = first + width; bit-- > first; value >>= 1)
		bytes[bit / 8] |= (uint8_t)((value & 1) << (7 - bit % 8));
}

static uint64_t get_bits(const uint8_t *bytes, unsigned first, unsigned width)
{
	uint64_t value = 0;

	for (unsigned bit = first; bit < first + width; bit++)
		value = value << 1 | (bytes[bit / 8] >> (7 - bit % 8) & 1);
	return value;
}

static uint64_t load(const void *member, uint8_t size)
{
	switch (size) {
	case sizeof(uint8_t):
		return *(const uint8_t *)member;
	case sizeof(uint16_t):
		return *(const uint16_t *)member;
	case sizeof(uint32_t):
		return *(const uint32_t *)member;
	case sizeof(uint64_t):
		return *(const uint64_t *)member;
	default:
		return UINT64_MAX;
	}
}

static void store(void *member, uint8_t size, uint64_t value)
{
	if (size == sizeof(uint8_t))
		*(uint8_t *)member = (uint8_t)value;
	else if (size == sizeof(uint16_t))
		*(uint16_t *)member = (uint16_t)value;
	else if (size == sizeof(uint32_t))
		*(uint32_t *)member = (uint32_t)value;
	else if (size == sizeof(uint64_t))
		*(uint64_t *)member = value;
}

uint8_t cm_private_size(enum cm_type type)
{
	return layouts[type].private_size;
}

void cm_encode(const struct cm_message *message, uint8_t mad[CM_MAD_SIZE])
{
	const struct layout *layout = &layouts[message->type];
	uint8_t *body = mad + BODY_AT;

	memset(mad, 0, CM_MAD_SIZE);
	memcpy(mad, preamble, sizeof(preamble));
	put_bits(mad + TRANSACTION_AT, 0, 64, message->transaction);
	put_bits(mad + ATTRIBUTE_AT, 0, 16, ATTRIBUTE_BEFORE_REQ + message->type);
	for (unsigned i = 0; i < layout->count; i++) {
		const struct field *field = &layout->fields[i];
		const void *member = (const char *)message + field->member;

		if (field->width == GID_BITS)
			memcpy(body + field->first_bit / 8, member, field->size);
		else
			put_bits(body, field->first_bit, field->width, load(member, field->size));
	}
	memcpy(mad + CM_MAD_SIZE - layout->private_size, message->private_data,
	       layout->private_size);
}

bool cm_decode(const uint8_t *mad, size_t length, struct cm_message *message)
{
	if (length != CM_MAD_SIZE || memcmp(mad, preamble, sizeof(preamble)) != 0)
		return false;

	uint64_t type = get_bits(mad + ATTRIBUTE_AT, 0, 16) - ATTRIBUTE_BEFORE_REQ;

	if (type == CM_NO_MESSAGE || type >= CM_TYPE_COUNT)
		return false;

	const struct layout *layout = &layouts[type];
	const uint8_t *body = mad + BODY_AT;

	*message = (struct cm_message){ .type = (enum cm_type)type,
					.transaction = get_bits(mad + TRANSACTION_AT, 0, 64) };
	for (unsigned i = 0; i < layout->count; i++) {
		const struct field *field = &layout->fields[i];
		void *member = (char *)message + field->member;

		if (field->width == GID_BITS)
			memcpy(member, body + field->first_bit / 8, field->size);
		else
			store(member, field->size, get_bits(body, field->first_bit, field->width));
	}
	memcpy(message->private_data, mad + CM_MAD_SIZE - layout->private_size,
	       layout->private_size);
	return true;
}
