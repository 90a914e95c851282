/*
 * Packets: what the cores of two endpoints say to each other, over any transport. A transport
 * carries the header in its own way. Bodies are little-endian; docs/protocol.md has their layout.
 */
#pragma once

#include "adverb.h"
#include "util/bytes.h"

#include <stdbool.h>

enum {
	WIRE_VERSION = 2,
	EAGER_MAX = 64 * 1024,
	WORD_SIZE = 8,
	/* The most that comes before a message's or a put's bytes in a body. */
	PACKET_PREFIX_MAX = 2 * WORD_SIZE,
	PACKET_BODY_MAX = EAGER_MAX + PACKET_PREFIX_MAX,
	/* No body but a message's, a put's or a piece of data is longer. Every pipe takes it. */
	CONTROL_BODY_MAX = ADV_SMALL,

	REQUEST_BODY = 40,
	ACCEPT_START = 24,
	EXTENT_SIZE = 20,
	ACCEPT_EXTENTS_MAX = 32,
	CREDIT_BODY = 24,
	PUT_START = 16,
	GET_START = 8,
	GET_RANGE = 16,
	GET_RANGES_MAX = (CONTROL_BODY_MAX - GET_START) / GET_RANGE,
	/* Ranges that one end may have asked for, and not yet had in full. */
	GET_RANGES_OUT_MAX = 1024,
	ATOMIC_START = 24,
	ACCESS_BODY = 16,
};

enum packet_type {
	/* Messages. Each costs a credit, and `tag` is the program's. */
	PACKET_EAGER = 1,   /* the bytes, after the words that its flags announce */
	PACKET_REQUEST = 2, /* struct large_request */

	/* Large messages. `tag` is the id of an operation. */
	PACKET_ACCEPT = 3,   /* struct accept, to a send: let me have this part */
	PACKET_DATA = 4,     /* to a receive or a get: the next bytes */
	PACKET_WRITTEN = 5,  /* to a receive: the part has come by RDMA */
	PACKET_FINISHED = 6, /* to a large or synchronous send */
	PACKET_CANCEL = 7,   /* from such a send */

	/* Flow control. */
	PACKET_CREDIT = 8,     /* struct credit_report; `tag` is the latest ping's */
	PACKET_PING = 9,       /* asks for a credit packet at once; `tag` counts up */
	PACKET_ASK_SCALE = 10, /* `tag` is the factor wanted for depth and window */
	PACKET_SCALE = 11,     /* `tag` is the factor granted */

	/* One-sided work. `tag` is the id of the requester's operation. */
	PACKET_PUT = 12,    /* region, offset, bytes */
	PACKET_GET = 13,    /* region, then ranges of offset and length */
	PACKET_ATOMIC = 14, /* struct atomic_request, operands, expected values */
	PACKET_DONE = 15,   /* to a put, or with the old values to an atomic */

	/* Direct access. `tag` names a region. */
	PACKET_ASK_ACCESS = 16,
	PACKET_ACCESS = 17, /* an address and an RDMA key, or an offset in a passed file */
	PACKET_REVOKED = 18,

	PACKET_TYPES,
};

/* Their meaning depends on the type. */
enum packet_flag {
	PACKET_SYNC = 1 << 0,	  /* EAGER: the send's id comes first, and wants FINISHED */
	PACKET_READABLE = 1 << 0, /* REQUEST: its extent can be read by RDMA */
	PACKET_IMM = 1 << 1,	  /* EAGER, REQUEST: it has the program's word */
	PACKET_LAST = 1 << 0,	  /* PUT: of its operation. DATA: of a get's range */
	PACKET_MAPPED = 1 << 0,	  /* ACCESS, REVOKED: it is about a mapping, not RDMA */
	PACKET_REFUSED = 1 << 1,  /* FINISHED, DATA, DONE, ACCESS */
	PACKET_FLAGS = 3,
};

struct packet {
	uint64_t tag;
	uint32_t length; /* of the body */
	uint8_t type, flags;
};

/* A range of the other end's memory. */
struct extent {
	uint64_t address, length;
	uint32_t key;
};

struct large_request {
	uint64_t send_id;
	struct extent source; /* its length is the message's; the rest only if readable */
	uint64_t imm;
};

struct accept {
	uint64_t receive_id;
	uint64_t offset, length; /* in the message */
	uint32_t count;		 /* 0, or extents for RDMA that add up to the length */
	struct extent extents[ACCEPT_EXTENTS_MAX];
};

/* All three are totals since the connection began. */
struct credit_report {
	uint64_t received;	  /* messages */
	uint64_t messages, bytes; /* whose credit has been returned */
};

struct atomic_request {
	uint64_t region, offset;
	uint16_t op, type; /* as in adverb.h */
	uint32_t count;
};

/* These return NULL, or what is wrong. The decoders take a private copy of a checked body. */
const char *packet_check(const struct packet *packet);
const char *large_request_decode(const uint8_t *body, struct large_request *request);
const char *accept_decode(const uint8_t *body, uint32_t length, struct accept *accept);
const char *atomic_request_decode(const uint8_t *body, uint32_t length,
				  struct atomic_request *request);
/* Whether its operation, type and count go together. */
const char *atomic_request_check(const struct atomic_request *request);
struct credit_report credit_report_decode(const uint8_t *body);

void large_request_encode(uint8_t *body, const struct large_request *request);
void accept_encode(uint8_t *body, const struct accept *accept);
void atomic_request_encode(uint8_t *body, const struct atomic_request *request);
void credit_report_encode(uint8_t *body, const struct credit_report *report);

static inline uint32_t accept_size(uint32_t count)
{
	return ACCEPT_START + count * EXTENT_SIZE;
}

/* Of an EAGER packet with these flags. */
static inline uint32_t eager_prefix(unsigned flags)
{
	return (flags & PACKET_SYNC ? WORD_SIZE : 0U) + (flags & PACKET_IMM ? WORD_SIZE : 0U);
}

uint32_t atomic_width(const struct atomic_request *request);

/* Of each array of a checked request. */
static inline uint32_t atomic_bytes(const struct atomic_request *request)
{
	return request->count * atomic_width(request);
}

/* How many arrays follow the request. */
static inline uint32_t atomic_arrays(const struct atomic_request *request)
{
	return (request->op != ADV_ATOMIC_READ ? 1U : 0U) +
	       (request->op == ADV_ATOMIC_COMPARE_SWAP ? 1U : 0U);
}
