#include "msg/wire/record.h"
#include "util/infiniband.h"

#include <errno.h>

static const uint8_t magic[4] = { 'a', 'd', 'v', 'm' };

enum {
	HELLO_NICS = 56,
	HELLO_NIC = 25,
	HELLO_ADDRESS = HELLO_NICS + NICS_MAX * HELLO_NIC,
	READY_SIZE = 8,
	OFFER_SIZE = 40,
	SHARED_OFFER_SIZE = 52,
	GOODBYE_CAUSE = 13,
};

static void encode_reach(uint8_t *at, const struct reach *reach)
{
	at[0] = reach->flags;
	put_le64(at + 1, reach->domain);
	memcpy(at + 9, reach->gid, GID_SIZE);
}

static void decode_reach(const uint8_t *at, struct reach *reach)
{
	reach->flags = at[0];
	reach->domain = get_le64(at + 1);
	memcpy(reach->gid, at + 9, GID_SIZE);
}

static size_t encode_hello(uint8_t *body, const struct hello *hello)
{
	size_t address_length = strnlen(hello->address, ADV_ADDR_MAX - 1);

	put_le64(body, hello->incarnation);
	put_le64(body + 8, hello->peer_incarnation);
	put_le32(body + 16, hello->token);
	put_le32(body + 20, hello->flags);
	put_le32(body + 24, hello->user_id);
	put_le32(body + 28, hello->depth);
	put_le32(body + 32, hello->eager);
	put_le32(body + 36, hello->fragments);
	body[40] = hello->dialler_nic;
	body[41] = hello->acceptor_nic;
	body[42] = hello->nic_count;
	body[43] = (uint8_t)address_length;
	put_le32(body + 44, hello->peer_token);
	put_le32(body + 48, hello->attempt);
	body[52] = hello->version;
	for (size_t i = 0; i < hello->nic_count; i++)
		encode_reach(body + HELLO_NICS + i * HELLO_NIC, &hello->nics[i]);
	memcpy(body + HELLO_ADDRESS, hello->address, address_length);

	size_t size = HELLO_ADDRESS + address_length;

	for (size_t i = 0; hello->flags & HELLO_SHARING && i < hello->nic_count; i++, size += 8)
		put_le64(body + size, hello->xrc_domains[i]);
	return size;
}

static bool decode_hello(const uint8_t *body, size_t size, struct hello *hello)
{
	if (size < HELLO_ADDRESS || size - HELLO_ADDRESS < body[43] || body[42] > NICS_MAX)
		return false;
	*hello = (struct hello){ .incarnation = get_le64(body),
				 .peer_incarnation = get_le64(body + 8),
				 .token = get_le32(body + 16),
				 .flags = get_le32(body + 20),
				 .user_id = get_le32(body + 24),
				 .depth = get_le32(body + 28),
				 .eager = get_le32(body + 32),
				 .fragments = get_le32(body + 36),
				 .dialler_nic = body[40],
				 .acceptor_nic = body[41],
				 .nic_count = body[42],
				 .peer_token = get_le32(body + 44),
				 .attempt = get_le32(body + 48),
				 .version = body[52] };
	for (size_t i = 0; i < hello->nic_count; i++)
		decode_reach(body + HELLO_NICS + i * HELLO_NIC, &hello->nics[i]);
	for (size_t i = 0; i < body[43]; i++) {
		uint8_t letter = body[HELLO_ADDRESS + i];

		if (letter <= ' ' || letter > '~') /* it ends up in messages for people */
			return false;
		hello->address[i] = (char)letter;
	}
	for (size_t i = 0; hello->flags & HELLO_SHARING && i < hello->nic_count; i++) {
		const size_t at = (size_t)HELLO_ADDRESS + body[43] + 8 * i;

		if (size < at + 8)
			return false;
		hello->xrc_domains[i] = get_le64(body + at);
	}
	return hello->incarnation != 0 && hello->depth >= 1 && hello->eager >= ADV_SMALL &&
	       hello->fragments >= 1 && hello->version >= WIRE_VERSION &&
	       hello->dialler_nic < NICS_MAX && hello->acceptor_nic < NICS_MAX;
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
	if (!offer->shared.target)
		return OFFER_SIZE;
	put_le32(body + 40, offer->shared.target);
	put_le32(body + 44, offer->shared.srq);
	put_le32(body + 48, offer->shared.token);
	return SHARED_OFFER_SIZE;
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
	if (size >= SHARED_OFFER_SIZE)
		offer->shared = (struct shared_offer){ get_le32(body + 40), get_le32(body + 44),
						       get_le32(body + 48) };
	return offer->qp.qpn <= QPN_MASK && offer->qp.psn <= PSN_MASK &&
	       offer->qp.mtu >= IBV_MTU_256 && offer->qp.mtu <= IBV_MTU_4096 &&
	       offer->qp.read_depth >= 1;
}

static size_t encode_goodbye(uint8_t *body, const struct goodbye *goodbye)
{
	const size_t length = strnlen(goodbye->cause, REASON_MAX - 1);

	put_le32(body, goodbye->reason);
	put_le32(body + 4, goodbye->received);
	put_le32(body + 8, goodbye->credit);
	body[12] = (uint8_t)length;
	memcpy(body + GOODBYE_CAUSE, goodbye->cause, length);
	return GOODBYE_CAUSE + length;
}

static bool decode_goodbye(const uint8_t *body, size_t size, struct goodbye *goodbye)
{
	if (size < GOODBYE_CAUSE || size - GOODBYE_CAUSE < body[12])
		return false;

	uint32_t reason = get_le32(body);

	*goodbye = (struct goodbye){ reason < FAREWELL_KINDS ? reason : FAREWELL_FAILED,
				     get_le32(body + 4), get_le32(body + 8), "" };
	for (size_t i = 0; i < body[12]; i++) {
		const uint8_t letter = body[GOODBYE_CAUSE + i];

		goodbye->cause[i] = (char)(letter < ' ' || letter > '~' ? '?' : letter);
	}
	return true;
}

size_t record_encode(uint8_t bytes[RECORD_MAX], const struct record *record)
{
	uint8_t *body = bytes + RECORD_HEADER;
	size_t size;

	memset(bytes, 0, RECORD_MAX);
	if (record->type == RECORD_HELLO || record->type == RECORD_WELCOME)
		size = encode_hello(body, &record->hello);
	else if (record->type == RECORD_GOODBYE)
		size = encode_goodbye(body, &record->goodbye);
	else
		size = encode_offer(body, &record->offer, record->type != RECORD_READY);
	memcpy(bytes, magic, sizeof(magic));
	bytes[4] = WIRE_VERSION;
	bytes[5] = (uint8_t)record->type;
	put_le16(bytes + 6, (uint16_t)size);
	return RECORD_HEADER + size;
}

static bool decode_body(const uint8_t *body, size_t size, struct record *record)
{
	switch (record->type) {
	case RECORD_HELLO:
	case RECORD_WELCOME:
		return decode_hello(body, size, &record->hello);
	case RECORD_OFFER:
	case RECORD_READY:
	case RECORD_TRUNK:
	case RECORD_TARGET:
		return decode_offer(body, size, &record->offer, record->type != RECORD_READY);
	case RECORD_GOODBYE:
		return decode_goodbye(body, size, &record->goodbye);
	}
	return false;
}

int record_decode(const uint8_t *bytes, size_t size, struct record *record)
{
	if (memcmp(bytes, magic, size < sizeof(magic) ? size : sizeof(magic)) != 0)
		return -EPROTO;
	if (size < RECORD_HEADER)
		return 0;
	if (bytes[4] != WIRE_VERSION)
		return -EPROTONOSUPPORT;

	size_t body_size = get_le16(bytes + 6);

	if (body_size > RECORD_MAX - RECORD_HEADER)
		return -EPROTO;
	if (size - RECORD_HEADER < body_size)
		return 0;
	record->type = bytes[5];
	if (!decode_body(bytes + RECORD_HEADER, body_size, record))
		return -EPROTO;
	return (int)(RECORD_HEADER + body_size);
}
