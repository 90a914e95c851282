/*
 * Encodes and decodes the InfiniBand transport headers of a RoCEv2 packet, for the core, QP1 and
 * the capture.
 */
#pragma once

#include "link/interface/ack_code.h"
#include "link/interface/rights.h"

#include <infiniband/verbs.h>
#include <stdbool.h>

enum {
	BTH_SIZE = 12,
	BTH_VARIANT_BYTE = 4, /* routers change it, so the ICRC leaves it out */
	ICRC_SIZE = 4,
	PAYLOAD_MAX = 4096,
	/* On a full packet: BTH, XRCETH, RETH, immediate data and ICRC. */
	FULL_PACKET_OVERHEAD = BTH_SIZE + 4 + 16 + 4 + ICRC_SIZE,
	PACKET_MAX = PAYLOAD_MAX + FULL_PACKET_OVERHEAD,
	PSN_BITS = 24,
	/* Where a socket filter finds the number that names the receiving process. */
	QPN_OFFSET = 5,
	SRQ_NUMBER_OFFSET = BTH_SIZE + 1,
	SERVICE_SHIFT = 5,
};

/* An opcode's top three bits. */
enum service { SERVICE_RC = 0, SERVICE_UC = 1, SERVICE_UD = 3, SERVICE_CNP = 4, SERVICE_XRC = 5 };

/* An opcode's low five bits. */
enum operation {
	OP_SEND_FIRST,
	OP_SEND_MIDDLE,
	OP_SEND_LAST,
	OP_SEND_LAST_IMMEDIATE,
	OP_SEND_ONLY,
	OP_SEND_ONLY_IMMEDIATE,
	OP_WRITE_FIRST,
	OP_WRITE_MIDDLE,
	OP_WRITE_LAST,
	OP_WRITE_LAST_IMMEDIATE,
	OP_WRITE_ONLY,
	OP_WRITE_ONLY_IMMEDIATE,
	OP_READ_REQUEST,
	OP_READ_RESPONSE_FIRST,
	OP_READ_RESPONSE_MIDDLE,
	OP_READ_RESPONSE_LAST,
	OP_READ_RESPONSE_ONLY,
	OP_ACKNOWLEDGE,
	OP_ATOMIC_ACKNOWLEDGE,
	OP_COMPARE_SWAP,
	OP_FETCH_ADD,
	OP_SEND_LAST_INVALIDATE = 0x16,
	OP_SEND_ONLY_INVALIDATE,
	OP_FLUSH = 0x1c,
	OP_ATOMIC_WRITE,
	OP_COUNT = 1 << SERVICE_SHIFT,
	OP_CNP = 1, /* a congestion notification, the one operation of its service */
};

/* An acknowledgement's first byte. */
enum syndrome {
	SYNDROME_ACK = 0x1f, /* with the credit code that means "not counted" */
	SYNDROME_RNR = 0x20, /* plus the timer code */
	SYNDROME_SEQUENCE = 0x60,
	SYNDROME_INVALID = 0x61,
	SYNDROME_NO_ACCESS = 0x62,
	SYNDROME_FAULT = 0x63,
	SYNDROME_KIND_MASK = 0xe0,
};

/* Only the members that the operation has headers for mean anything. */
struct packet {
	uint8_t service, operation;
	bool solicited, wants_ack;
	uint32_t qpn, psn;
	uint32_t srq_number;
	uint32_t source_qpn;
	uint32_t key; /* the R_Key, or on UD the Q_Key */
	uint32_t total;
	uint64_t address;
	uint64_t operands[2]; /* as in struct wqe; an atomic's result is the first */
	__be32 immediate;     /* or the key to invalidate or the FLUSH header, in host order */
	uint8_t syndrome;
	uint32_t msn;
	uint32_t length; /* of the payload */
	const uint8_t *payload;
};

enum packet_status {
	PACKET_GOOD,
	PACKET_UNKNOWN_REQUEST, /* its BTH is good and has been decoded */
	PACKET_MALFORMED,
};

/* `size` includes the ICRC, which is not checked here. */
enum packet_status packet_decode(const uint8_t *bytes, uint32_t size, struct packet *packet);
/* The packet's size with headers, padding and ICRC. */
uint32_t packet_size(const struct packet *packet);
/* Writes the headers and the padding, and returns where the payload goes. */
uint8_t *packet_encode(const struct packet *packet, uint8_t *bytes);

/* The operation that carries this part of a work request (enum ibv_wr_opcode). */
enum operation operation_for(uint8_t opcode, bool first, bool last);
/* The reverse of operation_for(). Until its last packet, a message is a plain send or write. */
uint8_t operation_opcode(enum operation operation);
bool operation_is_first(enum operation operation);
bool operation_is_last(enum operation operation);

static inline bool operation_is_response(enum operation operation)
{
	return operation >= OP_READ_RESPONSE_FIRST && operation <= OP_ATOMIC_ACKNOWLEDGE;
}

static inline bool operation_is_answered_as_empty_read(enum operation operation)
{
	return operation == OP_FLUSH || operation == OP_ATOMIC_WRITE;
}

static inline enum operation operation_for_response(bool first, bool last)
{
	if (first)
		return last ? OP_READ_RESPONSE_ONLY : OP_READ_RESPONSE_FIRST;
	return last ? OP_READ_RESPONSE_LAST : OP_READ_RESPONSE_MIDDLE;
}

enum service service_of(enum ibv_qp_type transport);
/* Not for ACK_NONE. */
uint8_t syndrome_for(enum ack_code ack);

/* The QP or SRQ number that says which process the packet is for. */
static inline uint32_t packet_addressee(const struct packet *packet)
{
	return packet->service == SERVICE_XRC && !operation_is_response(packet->operation)
		       ? packet->srq_number
		       : packet->qpn;
}

/* Like packet_addressee(), from raw bytes: at least BTH_SIZE + ICRC_SIZE of them. */
uint32_t packet_peek_addressee(const uint8_t *bytes);

/* The 32-bit count nearest to `near` that has the 24 bits of `psn`. */
static inline uint32_t psn_widen(uint32_t psn, uint32_t near)
{
	return near + (uint32_t)((int32_t)((psn - near) << (32 - PSN_BITS)) >> (32 - PSN_BITS));
}
