#include "msg/wire/record.h"

#include <errno.h>

static const uint8_t magic[4] = { RECORD_FIRST_BYTE, 'd', 'v', 'm' };

enum {
	HELLO_REACHES = 60,
	REACH_SIZE = 40,
	READY_SIZE = 8,
	OFFER_SIZE = 52,
	GOODBYE_CAUSE = 20,
	/* What InfiniBand allows for a QP number or a PSN, and for the code of an MTU. */
	NUMBER_MAX = (1 << 24) - 1,
	MTU_CODE_MAX = 5,
};

/* A text is its length in one byte, then its letters. Returns where it ends. */
static uint8_t *encode_text(uint8_t *at, const char *text)
{
	*at = (uint8_t)strnlen(text, UINT8_MAX);
	return mempcpy(at + 1, text, *at);
}

/* NULL if it passes `end`. It will be shown to people, so only printable ASCII is kept. */
static const uint8_t *decode_text(const uint8_t *at, const uint8_t *end, char text[UINT8_MAX + 1])
{
	if (!at || at >= end || *at >= end - at)
		return NULL;
	for (size_t i = 0; i < *at; i++)
		text[i] = (char)(at[1 + i] < ' ' || at[1 + i] > '~' ? '?' : at[1 + i]);
	text[*at] = '\0';
	return at + 1 + *at;
}

static void encode_reach(uint8_t *at, const struct reach *reach)
{
	at[0] = reach->flags;
	put_le16(at + 2, reach->udp_port);
	put_le32(at + 4, reach->eager);
	put_le64(at + 8, reach->domain);
	put_le64(at + 16, reach->xrc_domain);
	memcpy(at + 24, reach->gid, GID_SIZE);
}

static bool decode_reach(const uint8_t *at, struct reach *reach)
{
	*reach = (struct reach){ .flags = at[0],
				 .udp_port = get_le16(at + 2),
				 .eager = get_le32(at + 4),
				 .domain = get_le64(at + 8),
				 .xrc_domain = get_le64(at + 16) };
	memcpy(reach->gid, at + 24, GID_SIZE);
	return reach->eager >= ADV_SMALL;
}

static size_t encode_hello(uint8_t *body, const struct hello *hello)
{
	uint8_t *at = body + HELLO_REACHES;

	put_le64(body, hello->incarnation);
	put_le64(body + 8, hello->peer_incarnation);
	put_le64(body + 16, hello->fabric);
	put_le64(body + 24, hello->secret);
	put_le32(body + 32, hello->token);
	put_le32(body + 36, hello->flags);
	put_le32(body + 40, hello->peer_token);
	put_le32(body + 44, hello->attempt);
	put_le32(body + 48, hello->depth);
	put_le32(body + 52, hello->window);
	body[56] = hello->version;
	body[57] = hello->dialler_choice;
	body[58] = hello->acceptor_choice;
	body[59] = hello->reach_count;
	for (size_t i = 0; i < hello->reach_count; i++, at += REACH_SIZE)
		encode_reach(at, &hello->reaches[i]);
	return (size_t)(encode_text(encode_text(at, hello->address), hello->cause) - body);
}

static bool decode_hello(const uint8_t *body, size_t size, struct hello *hello)
{
	const uint8_t *at = body + HELLO_REACHES, *end = body + size;

	if (size < HELLO_REACHES || body[59] > REACHES_MAX ||
	    size - HELLO_REACHES < (size_t)body[59] * REACH_SIZE)
		return false;
	*hello = (struct hello){ .incarnation = get_le64(body),
				 .peer_incarnation = get_le64(body + 8),
				 .fabric = get_le64(body + 16),
				 .secret = get_le64(body + 24),
				 .token = get_le32(body + 32),
				 .flags = get_le32(body + 36),
				 .peer_token = get_le32(body + 40),
				 .attempt = get_le32(body + 44),
				 .depth = get_le32(body + 48),
				 .window = get_le32(body + 52),
				 .version = body[56],
				 .dialler_choice = body[57],
				 .acceptor_choice = body[58],
				 .reach_count = body[59] };
	for (size_t i = 0; i < hello->reach_count; i++, at += REACH_SIZE)
		if (!decode_reach(at, &hello->reaches[i]))
			return false;
	return decode_text(decode_text(at, end, hello->address), end, hello->cause) &&
	       hello->incarnation != 0 && hello->depth >= 1 && hello->window >= 1 &&
	       hello->version >= WIRE_VERSION && hello->dialler_choice < REACHES_MAX &&
	       hello->acceptor_choice < REACHES_MAX;
}

static bool offer_is_whole(enum record_type type)
{
	return type != RECORD_READY && type != RECORD_CONFIRM;
}

static size_t encode_offer(uint8_t *body, const struct offer *offer, bool whole)
{
	put_le32(body, offer->lane);
	put_le32(body + 4, offer->epoch);
	if (!whole)
		return READY_SIZE;
	put_le32(body + 8, offer->received);
	put_le32(body + 12, offer->qp.qpn);
	put_le32(body + 16, offer->qp.psn);
	put_le16(body + 20, offer->qp.lid);
	body[22] = offer->qp.mtu;
	body[23] = offer->qp.read_depth;
	memcpy(body + 24, offer->qp.gid, sizeof(offer->qp.gid));
	put_le32(body + 40, offer->shared.target);
	put_le32(body + 44, offer->shared.srq);
	put_le32(body + 48, offer->shared.token);
	return OFFER_SIZE;
}

static bool decode_offer(const uint8_t *body, size_t size, struct offer *offer, bool whole)
{
	if (size < (whole ? OFFER_SIZE : READY_SIZE) || get_le32(body) >= LANE_KINDS)
		return false;
	*offer = (struct offer){ .lane = body[0], .epoch = get_le32(body + 4) };
	if (!whole)
		return true;
	offer->received = get_le32(body + 8);
	offer->qp = (struct qp_address){ .qpn = get_le32(body + 12),
					 .psn = get_le32(body + 16),
					 .lid = get_le16(body + 20),
					 .mtu = body[22],
					 .read_depth = body[23] };
	memcpy(offer->qp.gid, body + 24, sizeof(offer->qp.gid));
	offer->shared = (struct shared_offer){ get_le32(body + 40), get_le32(body + 44),
					       get_le32(body + 48) };
	return offer->qp.qpn <= NUMBER_MAX && offer->qp.psn <= NUMBER_MAX && offer->qp.mtu >= 1 &&
	       offer->qp.mtu <= MTU_CODE_MAX && offer->qp.read_depth >= 1;
}

static size_t encode_goodbye(uint8_t *body, const struct goodbye *goodbye)
{
	put_le32(body, goodbye->reason);
	put_le64(body + 4, goodbye->received);
	put_le64(body + 12, goodbye->sent);
	return (size_t)(encode_text(body + GOODBYE_CAUSE, goodbye->cause) - body);
}

static bool decode_goodbye(const uint8_t *body, size_t size, struct goodbye *goodbye)
{
	if (size < GOODBYE_CAUSE)
		return false;

	const uint32_t reason = get_le32(body);

	*goodbye = (struct goodbye){ reason < FAREWELL_KINDS ? reason : FAREWELL_FAILED,
				     get_le64(body + 4), get_le64(body + 12), "" };
	return decode_text(body + GOODBYE_CAUSE, body + size, goodbye->cause) != NULL;
}

size_t record_encode(uint8_t bytes[RECORD_MAX], const struct record *record)
{
	uint8_t *body = bytes + RECORD_HEADER;
	size_t size;

	memset(bytes, 0, RECORD_MAX);
	if (record->type == RECORD_HELLO || record->type == RECORD_WELCOME)
		size = encode_hello(body, &record->hello);
	else if (record->type == RECORD_GOODBYE || record->type == RECORD_UNFIT)
		size = encode_goodbye(body, &record->goodbye);
	else
		size = encode_offer(body, &record->offer, offer_is_whole(record->type));
	memcpy(bytes, magic, sizeof(magic));
	bytes[4] = WIRE_VERSION;
	bytes[5] = (uint8_t)record->type;
	put_le16(bytes + 6, (uint16_t)size);
	return RECORD_HEADER + size;
}

int record_size(const uint8_t *bytes, size_t size)
{
	if (memcmp(bytes, magic, size < sizeof(magic) ? size : sizeof(magic)) != 0)
		return -EPROTO;
	if (size < RECORD_HEADER)
		return RECORD_HEADER;
	if (bytes[4] != WIRE_VERSION)
		return -EPROTONOSUPPORT;

	const int whole = RECORD_HEADER + get_le16(bytes + 6);

	return whole <= RECORD_MAX ? whole : -EPROTO;
}

bool record_decode(const uint8_t *bytes, struct record *record)
{
	const uint8_t *body = bytes + RECORD_HEADER;
	const size_t size = get_le16(bytes + 6);

	record->type = bytes[5];
	switch (record->type) {
	case RECORD_HELLO:
	case RECORD_WELCOME:
		return decode_hello(body, size, &record->hello);
	case RECORD_OFFER:
	case RECORD_READY:
	case RECORD_TRUNK:
	case RECORD_TARGET:
	case RECORD_CONFIRM:
		return decode_offer(body, size, &record->offer, offer_is_whole(record->type));
	case RECORD_GOODBYE:
	case RECORD_UNFIT:
		return decode_goodbye(body, size, &record->goodbye);
	}
	return false;
}
