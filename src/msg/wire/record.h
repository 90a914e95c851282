/*
 * Records: what two endpoints say on a connection's TCP socket to set it up, replace its QPs and
 * end it. Little-endian, and a body may grow at its end. docs/protocol.md has the layout.
 */
#pragma once

#include "adverb.h"
#include "msg/wire/packet.h"

enum {
	RECORD_HEADER = 8,
	RECORD_MAX = 1024,
	RECORD_FIRST_BYTE = 'a',
	REACHES_MAX = 6,
	GID_SIZE = 16,
	REASON_MAX = 256,
	DEPTH_MAX = 1024,
	/* Messages that may be sent before the peer's depth is known, and so must be taken. */
	OPENING_DEPTH = 16,
	/* A token's low bits are the connection's index at its owner. */
	TOKEN_INDEX_BITS = 20,
	TOKEN_INDEX_MASK = (1 << TOKEN_INDEX_BITS) - 1,
};

enum record_type {
	RECORD_HELLO = 1,   /* the dialler's first; and again, to try another transport */
	RECORD_WELCOME = 2, /* the answer; a goodbye instead is a refusal */
	RECORD_GOODBYE = 5,
	RECORD_UNFIT = 8, /* the acceptor cannot use its chosen transport; laid out as a goodbye */

	/* These belong to the verbs transport, and are laid out as an offer. */
	RECORD_OFFER = 3,   /* here is my new QP for this lane */
	RECORD_READY = 4,   /* it is connected to yours */
	RECORD_TRUNK = 6,   /* make a target for my XRC send QP */
	RECORD_TARGET = 7,  /* the answer */
	RECORD_CONFIRM = 9, /* the dialler's probe got through, so it will not fall back */
};

enum lane_kind { LANE_CONTROL, LANE_BULK, LANE_KINDS };

enum hello_flag {
	HELLO_CHECKSUM = 1 << 0,
	HELLO_SYMMETRIC = 1 << 1, /* one connection between these two, whoever dials */
	HELLO_RESUME = 1 << 2,	  /* a new socket for the connection that `peer_token` names */
	HELLO_GROWS = 1 << 3,	  /* depth and window may be scaled up */
	HELLO_HAS_NEXT = 1 << 4,  /* in a welcome: another transport is left to fall back on */
};

enum reach_flag {
	/* A verbs device, and the links that it has. */
	REACH_SOFTWARE = 1 << 0,
	REACH_SHARED_MEMORY = 1 << 1,
	REACH_ROCE = 1 << 2,
	REACH_INFINIBAND = 1 << 3,
	/* The other transports. */
	REACH_SHM = 1 << 4,
	REACH_TCP = 1 << 5,
	REACH_LAST_RESORT = 1 << 6, /* to be chosen only if nothing else connects */
};

/* One of an endpoint's transports, and whom it can talk to. No flags: it is out of use. */
struct reach {
	uint8_t flags;
	uint16_t udp_port;     /* of RoCEv2 */
	uint32_t eager;	       /* the largest small message that it takes */
	uint64_t domain;       /* equal in those that share memory, or an InfiniBand subnet */
	uint64_t xrc_domain;   /* equal in those that share one; 0 for none */
	uint8_t gid[GID_SIZE]; /* the one that it would use for this peer */
};

struct hello {
	uint64_t incarnation;
	uint64_t peer_incarnation; /* the one it is meant for, or 0 for any */
	uint64_t fabric;	   /* a digest of its name */
	uint64_t secret;	   /* made by the acceptor; a hello that resumes repeats it */
	uint32_t token, flags;
	uint32_t peer_token, attempt; /* to resume: the first attempt is 1 */
	uint32_t depth, window;
	uint8_t version; /* the newest that the dialler speaks; in a welcome, the one chosen */
	uint8_t dialler_choice, acceptor_choice; /* in a welcome: places in each end's reaches */
	uint8_t reach_count;
	struct reach reaches[REACHES_MAX];
	char address[ADV_ADDR_MAX]; /* where it listens, or empty */
	char cause[REASON_MAX];	    /* why the transport before this was given up, or empty */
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
	uint32_t srq, token; /* where to send, and how to mark the frames of this epoch */
};

struct offer {
	uint8_t lane;
	uint32_t epoch;
	uint32_t received; /* frames: where the sender is to resume */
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
	FAREWELL_OTHER_FABRIC = 12,
	FAREWELL_NO_DESCRIPTORS = 13,
	FAREWELL_KINDS,
};

struct goodbye {
	enum farewell reason;
	uint64_t received, sent; /* messages */
	char cause[REASON_MAX];	 /* a sentence, or empty */
};

struct record {
	enum record_type type;
	union {
		struct hello hello; /* and welcome */
		struct offer offer; /* of a ready or a confirm, only the lane and the epoch */
		struct goodbye goodbye;
	};
};

/* Returns the size. */
size_t record_encode(uint8_t bytes[RECORD_MAX], const struct record *record);
/*
 * Returns the size of the first record, as far as `size` bytes show it: RECORD_HEADER until the
 * header is whole. Else -EPROTONOSUPPORT for another version, which is in bytes[4], or -EPROTO.
 */
int record_size(const uint8_t *bytes, size_t size);
/* Takes a whole record. False if it is malformed. */
bool record_decode(const uint8_t *bytes, struct record *record);
