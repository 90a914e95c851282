/*
 * Why a responder turned a request down. The responder writes this in shared memory, and a
 * requester on the same host reads it to explain its error.
 */
#pragma once

#include <stdint.h>

/* The comments say what `amount` is. */
enum refusal_cause {
	REFUSAL_NONE,
	/* Faults of the key in `key`. */
	REFUSAL_UNKNOWN_KEY,
	REFUSAL_OTHER_PD,
	REFUSAL_WINDOW_AS_LKEY,
	REFUSAL_KEY_LACKS_RIGHT, /* the right */
	REFUSAL_BOUND_ELSEWHERE, /* the window's QP */
	REFUSAL_STARTS_BEFORE,	 /* by how much; `size` is the region's */
	REFUSAL_ENDS_PAST,	 /* likewise */
	REFUSAL_UNMAPPED,
	REFUSAL_CANNOT_INVALIDATE,
	/* Other faults that fail the QP. */
	REFUSAL_QP_LACKS_RIGHT, /* the right */
	REFUSAL_NO_READ_DEPTH,
	REFUSAL_MISALIGNED,
	REFUSAL_SHORT_RECEIVE, /* its size */
	REFUSAL_NO_SRQ,	       /* the number asked for */
	REFUSAL_OUT_OF_ORDER,
	REFUSAL_INJECTED,
	/* Faults that get no answer. */
	REFUSAL_NO_QP,
	REFUSAL_OTHER_TYPE,  /* the QP's */
	REFUSAL_OTHER_STATE, /* the QP's */
	REFUSAL_OTHER_LINK,
	REFUSAL_OTHER_PEER, /* the QP's */
	REFUSAL_OTHER_PSN,  /* the QP's rq_psn */
	REFUSAL_PORT_DOWN,
};

struct refusal {
	uint32_t cause;
	uint32_t key;
	uint64_t amount, size;
	uint32_t qpn;
	uint32_t in_receive; /* the key is that of the receive, not of the request */
};

enum { REFUSALS_KEPT = 64 };

/*
 * The latest refusal for each QP number, modulo the count. Unanswered requests are kept apart,
 * since some follow each fatal refusal.
 */
struct refusals {
	struct refusal fatal[REFUSALS_KEPT], silent[REFUSALS_KEPT];
};
