/*
 * What a responder remembers of requests that come over a network, which loses and repeats them.
 * The RoCEv2 link keeps it for each QP, and the device stores it for XRC targets.
 */
#pragma once

#include "link/interface/route.h"

#include <stdatomic.h>

/* As many as Soft-RoCE: perftest gives each end its peer's limit. */
enum { FETCHES_REMEMBERED = 128 };

/* A read or an atomic, in case it is asked for again. */
struct fetch_record {
	uint32_t psn, packets;
	uint32_t is_atomic;
	uint64_t result;
};

/* An XRC target keeps this in shared memory, so check what is read from it. */
struct sequence {
	_Atomic uint32_t expected; /* a PSN, counted in 32 bits; stored last */
	_Atomic uint32_t refused;  /* whether a NAK has named it */
	_Atomic uint32_t last_ahead;
	uint32_t messages;

	/* The message that is arriving. */
	uint32_t offset; /* 0 between messages */
	uint32_t is_write, total, key;
	uint64_t address;

	uint32_t fetch_count;
	struct fetch_record fetches[FETCHES_REMEMBERED];
};

/* An XRC target whose requester is reached over the network. */
struct remote_target {
	struct route route;
	uint32_t peer_qpn;
	struct sequence sequence;
};
