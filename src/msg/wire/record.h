/*
 * What travels on a connection's TCP socket: set-up, new QPs and the goodbye, little-endian.
 * A body may grow at its end. docs/protocol.md has the layout.
 */
#pragma once

#include "adverb.h"
#include "msg/wire/packet.h"

enum {
	RECORD_HEADER = 8,
	RECORD_MAX = 512,
	NICS_MAX = 4,
	GID_SIZE = 16,
	REASON_MAX = 256,
	DEPTH_MAX = 1024,
	/* Messages that may be sent before the peer's depth is known, and so must be taken. */
	OPENING_DEPTH = 16,
	EAGER_MAX = 64 * 1024,
};

enum record_type {
	RECORD_HELLO = 1,   /* the dialler's first */
	RECORD_WELCOME = 2, /* the answer; a goodbye instead is a refusal */
	RECORD_OFFER = 3,   /* here is my new QP for this lane */
	RECORD_READY = 4,   /* it is connected to yours */
	RECORD_GOODBYE = 5,
	RECORD_TRUNK = 6,  /* make a target for my XRC send QP; laid out as an offer */
	RECORD_TARGET = 7, /* the answer, likewise */
};

enum lane_kind { LANE_CONTROL, LANE_BULK, LANE_KINDS };

enum hello_flag {
	HELLO_CHECKSUM = 1 << 0,
	HELLO_SYMMETRIC = 1 << 1, /* one connection between these two, whoever dials */
	HELLO_RESUME = 1 << 2,	  /* a new socket for the connection that `peer_token` names */
	HELLO_SHARING = 1 << 3,	  /* the XRC domains follow the address */
};

enum reach_flag {
	REACH_SOFTWARE = 1 << 0, /* what it is; the rest are the links that it has */
	REACH_SHARED_MEMORY = 1 << 1,
	REACH_ROCE = 1 << 2,
	REACH_INFINIBAND = 1 << 3,
};

/* Whom a device can talk to. */
struct reach {
	uint8_t flags;
	uint64_t domain;       /* equal in those that share memory, or an InfiniBand subnet */
	uint8_t gid[GID_SIZE]; /* the one that it would use for this peer */
};

struct hello {
	uint64_t incarnation;
	uint64_t peer_incarnation; /* the one it is meant for, or 0 for any */
	uint32_t token, flags, user_id;
	uint32_t peer_token, attempt; /* to resume: the first attempt is 1 */
	uint8_t version; /* the newest that the dialler speaks; in a welcome, the one chosen */
	uint32_t depth, eager, fragments;
	uint8_t dialler_nic, acceptor_nic; /* the choice, in a welcome */
	uint8_t nic_count;
	struct reach nics[NICS_MAX];
	uint64_t xrc_domains[NICS_MAX]; /* of each device; 0 for none */
	char address[ADV_ADDR_MAX];	/* where it listens, or empty */
};

struct qp_address {
	uint32_t qpn, psn;
	uint16_t lid;
	uint8_t mtu; /* enum ibv_mtu */
	uint8_t read_depth;
	uint8_t gid[GID_SIZE];
};

/* Of a lane that shares an XRC send QP. */
struct shared_offer {
	uint32_t target;     /* that the QP is connected to; 0 if it is not shared */
	uint32_t srq, token; /* where to send, and how to mark the packets of this epoch */
};

struct offer {
	uint8_t lane;
	uint32_t epoch;
	uint32_t received; /* packets: where the sender is to resume */
	struct qp_address qp;
	struct shared_offer shared;
};

enum farewell {
	FAREWELL_ORDERLY = 0,
	FAREWELL_PROTOCOL = 1,
	FAREWELL_VERSION = 2,
	FAREWELL_FULL = 3,
	FAREWELL_STALE = 4,
	FAREWELL_CROSSED = 5,
	FAREWELL_UNREACHABLE = 6,
	FAREWELL_OTHER_USER = 7,
	FAREWELL_TIMEOUT = 8,
	FAREWELL_FAILED = 9,
	FAREWELL_FORGOTTEN = 10,
	FAREWELL_NO_PATH = 11,
	FAREWELL_KINDS,
};

struct goodbye {
	enum farewell reason;
	uint32_t received, credit;
	char cause[REASON_MAX]; /* a sentence, or empty */
};

struct record {
	enum record_type type;
	union {
		struct hello hello; /* and welcome */
		struct offer offer; /* of a ready, only the lane and the epoch */
		struct goodbye goodbye;
	};
};

/* Returns the size. */
size_t record_encode(uint8_t bytes[RECORD_MAX], const struct record *record);
/* Returns the size of the first record, 0 if it is not all there, -EPROTONOSUPPORT for another
 * version, or -EPROTO. */
int record_decode(const uint8_t *bytes, size_t size, struct record *record);
