/*
 * What travels on a connection's control QP: one packet for each verbs send, little-endian.
 * docs/protocol.md has the layout.
 */
#pragma once

#include "util/bytes.h"
#include "util/compiler.h"

#include <stdbool.h>

enum {
	WIRE_VERSION = 1,
	PACKET_MAGIC = 0xad,
	PACKET_HEADER = 32,
	PACKET_ID = 8, /* an operation's id, which starts some bodies */
	PACKET_OVERHEAD = PACKET_HEADER + PACKET_ID,
	REQUEST_BODY = 32,
	GRANT_START = 16,
	GRANT_EXTENT = 20,
	GRANT_EXTENTS_MAX = 32,
	BUNDLE_ENTRY_HEADER = 16,
	ATOMIC_BODY = 40,
	ATOMIC_WORD = 8,
};

enum packet_type {
	/* Messages. Each costs a credit, and `tag` is the program's. */
	PACKET_EAGER = 1,   /* the bytes */
	PACKET_SYNC = 2,    /* the send's id and the bytes; answered by FINISHED */
	PACKET_REQUEST = 3, /* struct large_request; answered by FINISHED */
	/* Replies. They cost none, and `tag` is the id of an operation. */
	PACKET_GRANT = 4,    /* struct grant, to a send: write this part */
	PACKET_WRITTEN = 5,  /* to a receive: the granted part is there */
	PACKET_FINISHED = 6, /* to a send */
	PACKET_CANCEL = 7,   /* from a send */
	PACKET_PING = 8,     /* only asks for an acknowledgement */
	PACKET_ACK = 9,	     /* only gives one; it alone is neither numbered nor retained */
	/* Several messages, each costing a credit: tag, length and bytes, padded to 8. */
	PACKET_BUNDLE = 10,
	/* For regions whose atomics the owner's library carries out; `tag` is the asker's id. */
	PACKET_ATOMIC = 11,
	PACKET_OLD_VALUE = 12,
};

enum packet_flag {
	PACKET_ACK_NOW = 1 << 0,
	PACKET_ABANDONED = 1 << 1, /* the receive was cancelled or failed; the atomic was refused */
};

struct packet {
	uint8_t type, flags;
	uint32_t length; /* of the body */
	uint32_t token;	 /* the receiver's name for the connection, and so for both incarnations */
	uint32_t checksum;
	uint32_t sequence;
	uint16_t ack;	 /* packets received, cumulative */
	uint16_t credit; /* messages whose credit has been returned, cumulative */
	uint64_t tag;
};

/* Registered memory at the other end. */
struct extent {
	uint64_t address, length;
	uint32_t key;
};

struct large_request {
	uint64_t send_id;
	struct extent source; /* its length is the message's */
	bool readable;	      /* if not, only the length means anything */
};

struct grant {
	uint64_t receive_id;
	uint64_t offset, length; /* in the message; the length is the sum of the extents' */
	uint32_t count;
	struct extent extents[GRANT_EXTENTS_MAX];
};

struct atomic_request {
	uint64_t region, address;
	uint64_t operand; /* to add, or to store if the word is as expected */
	uint64_t expected;
	bool swaps;
};

static inline void packet_set_progress(uint8_t *bytes, uint32_t sequence, uint16_t ack,
				       uint16_t credit)
{
	put_le64(bytes + 16, sequence | (uint64_t)ack << 32 | (uint64_t)credit << 48);
}

static inline void packet_set_length(uint8_t *bytes, uint32_t length)
{
	put_le32(bytes + 4, length);
}

static inline void packet_encode(uint8_t *bytes, const struct packet *packet)
{
	put_le64(bytes, PACKET_MAGIC | WIRE_VERSION << 8 | (uint64_t)packet->type << 16 |
				(uint64_t)packet->flags << 24 | (uint64_t)packet->length << 32);
	put_le64(bytes + 8, packet->token | (uint64_t)packet->checksum << 32);
	packet_set_progress(bytes, packet->sequence, packet->ack, packet->credit);
	put_le64(bytes + 24, packet->tag);
}

/* Reads a header that is known to be there, with no checks. */
static inline struct packet packet_peek(const uint8_t *bytes)
{
	return (struct packet){ .type = bytes[2],
				.flags = bytes[3],
				.length = get_le32(bytes + 4),
				.token = get_le32(bytes + 8),
				.checksum = get_le32(bytes + 12),
				.sequence = get_le32(bytes + 16),
				.ack = get_le16(bytes + 20),
				.credit = get_le16(bytes + 22),
				.tag = get_le64(bytes + 24) };
}

/* These return NULL, or what is wrong. packet_check() covers what needs no state. */
const char *packet_check_fully(const uint8_t *bytes, size_t size);
const char *large_request_decode(const uint8_t *body, struct large_request *request);
const char *grant_decode(const uint8_t *body, uint32_t length, struct grant *grant);
const char *atomic_request_decode(const uint8_t *body, struct atomic_request *request);

static inline const char *packet_check(const uint8_t *bytes, size_t size)
{
	const uint64_t plain_start = PACKET_MAGIC | WIRE_VERSION << 8 | PACKET_EAGER << 16 |
				     (uint64_t)(size - PACKET_HEADER) << 32;

	if (likely(size >= PACKET_HEADER && get_le64(bytes) == plain_start &&
		   !get_le32(bytes + 12)))
		return NULL;
	return packet_check_fully(bytes, size);
}

/* Fills in the checksum of a finished packet. */
void packet_seal(uint8_t *bytes);
void large_request_encode(uint8_t *body, const struct large_request *request);
void grant_encode(uint8_t *body, const struct grant *grant);
void atomic_request_encode(uint8_t *body, const struct atomic_request *request);

static inline uint32_t grant_size(uint32_t count)
{
	return GRANT_START + count * GRANT_EXTENT;
}

static inline size_t bundle_entry_size(size_t length)
{
	return BUNDLE_ENTRY_HEADER + ((length + 7) & ~(size_t)7);
}
