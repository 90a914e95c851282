/*
 * Everything that two processes on the shm link share: the board, the channel and the notices. A
 * change here needs a new LAYOUT_VERSION.
 *
 * What a peer can write is input: copy a field once, check the copy, use the copy.
 */
#pragma once

#include "link/interface/rights.h"

#include <stdalign.h>

enum {
	LAYOUT_MAGIC = 0x62766461, /* "advb" */
	LAYOUT_VERSION = 11,
	RING_SLOTS = 512,
	RING_DATA = 512 * KIB,
	RING_FRAGMENT = 16 * KIB,
	RING_LONG_FRAGMENT = 64 * KIB,
	SLOT_PAYLOAD = 48,
	APART = 2 * CACHE_LINE, /* processors fetch lines in pairs */
};

/* Values of `poll_state`; any higher one means asleep, and differs from sleep to sleep. */
enum { SHOWN_POLLED = 0, SHOWN_WATCHED = 1, SHOWN_ASLEEP = 2 };

/* What a shard shows its peers. Each shard has one, and only that shard writes it. */
struct shm_board {
	alignas(APART) _Atomic uint32_t poll_state;
	alignas(APART) struct rights rights;
};

/*
 * Each shard has one doorbell. A sender whose ring is parked sets its bit there. Any peer can spoil
 * the doorbell, so it is only a hint.
 */
struct shm_doorbell {
	_Atomic uint64_t bits;
};

enum slot_kind {
	SLOT_TINY = 1, /* a whole plain send, in the slot */
	SLOT_DATA,     /* a fragment in the ring's data area, or room there for a read's */
	SLOT_PLACED,   /* the immediate data of a write that went directly */
	SLOT_DATAGRAM, /* a GRH area and a whole UD message, in the data area */
};

struct slot_fragment {
	uint32_t offset, length, total;
	uint32_t immediate;
	uint32_t key;	     /* the rkey, or the Q_Key */
	uint32_t data_at;    /* SLOT_DATA and SLOT_DATAGRAM */
	uint64_t address;    /* remote; SLOT_DATAGRAM: its fate */
	uint32_t source_qpn; /* SLOT_DATAGRAM */
	uint32_t flush_length;
	uint32_t srq_number; /* XRC */
};

struct shm_slot {
	_Atomic uint64_t head;	/* slot_head(); stored last */
	_Atomic uint64_t route; /* QPN, and PSN in the upper half */
	union {
		uint8_t payload[SLOT_PAYLOAD];
		struct slot_fragment fragment;
	};
};
_Static_assert(sizeof(struct shm_slot) == CACHE_LINE, "a small message is one cache line");

enum { HEAD_KIND = 32, HEAD_OPCODE = 40, HEAD_MODE = 48, HEAD_LENGTH = 56 };
enum { HEAD_SOLICITED = 0x80 }; /* in the mode, beside the QP type */

/* The low half, the stamp, says that the slot holds this position of the ring. */
static inline uint32_t slot_stamp(uint32_t position)
{
	return position + 1;
}

static inline uint64_t slot_head(uint32_t position, enum slot_kind kind, uint8_t opcode,
				 uint8_t mode, uint32_t tiny_length)
{
	return slot_stamp(position) | (uint64_t)kind << HEAD_KIND |
	       (uint64_t)opcode << HEAD_OPCODE | (uint64_t)mode << HEAD_MODE |
	       (uint64_t)tiny_length << HEAD_LENGTH;
}

/* A struct iovec that the responder can empty. */
struct shared_iovec {
	_Atomic uintptr_t base;
	_Atomic size_t length;
};

enum { COPY_GUARD, COPY_BODY, COPY_LAST_BYTE, COPY_PIECES };

/* The direct read or write that the requester is making, so that the responder can stop it. */
struct shm_direct_copy {
	_Atomic uint64_t claim; /* the QPN, and the key in the upper half; 0 when out */
	_Atomic int32_t thread;
	_Atomic uint32_t emptying; /* the responder's: do not reuse `remote` now */
	struct shared_iovec remote[COPY_PIECES];
};

/* One direction between two shards: requests of any of their QPs go out, ACK codes come back. */
struct shm_channel {
	/* Written by the responder. A slot below `consumed` succeeded unless it has an ACK code. */
	alignas(APART) _Atomic uint32_t consumed;
	/* Also written by the responder, but seldom, so these are cheap to poll. */
	alignas(APART) _Atomic uint32_t refusals;
	_Atomic uint32_t parked; /* the ring is not being polled: ring the doorbell */
	/* Written by the requester: if it sleeps, wake it for any progress below this position. */
	alignas(APART) _Atomic uint32_t awaited;
	alignas(APART) struct shm_direct_copy copy;
	/* Set by the responder, cleared by the requester. */
	alignas(APART) _Atomic uint8_t acks[RING_SLOTS];
	alignas(APART) struct shm_slot slots[RING_SLOTS];
	alignas(4096) uint8_t data[RING_DATA];
};

enum notice_type {
	NOTICE_HELLO = 1,      /* requester first, with board, wake and channel descriptors */
	NOTICE_WELCOME,	       /* the answer, with board, wake and doorbell descriptors */
	NOTICE_SEGMENT_WANTED, /* please offer this segment */
	NOTICE_SEGMENT_OFFER,  /* with its descriptor */
	NOTICE_SEGMENT_RETIRED,
	NOTICE_XRC_DOMAIN,     /* on the domain's own socket, with its descriptors */
	NOTICE_NO_DESCRIPTORS, /* instead of a welcome: I had no room for those of your hello */
};

enum { GREETING_BOARD, GREETING_WAKE, GREETING_RING, GREETING_FDS };

enum notice_flag {
	NOTICE_HEAVY_BARRIERS = 1 << 0, /* greetings: util/barrier.h works here */
	NOTICE_CAN_WATCH = 1 << 1,	/* welcome: I can see whether your threads are stopped */
	NOTICE_WRITABLE = 1 << 2,	/* offer */
};

/* One datagram on the Unix socket beside a channel. */
struct notice {
	uint32_t magic, version;
	uint32_t type, flags;
	uint32_t word_size;
	int32_t pid; /* as its owner knows it */
	struct qpn_block block;
	uint32_t bell; /* welcome: this channel's bit in the doorbell */
	uint32_t key;
	uint64_t length;  /* of the segment */
	uint64_t guard;	  /* the address of the sender's guard page */
	uint64_t witness; /* whom to tell that it has had traffic, or 0 */
};
