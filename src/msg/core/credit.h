/*
 * Flow control. A sender may have `depth` messages, and `window` bytes of small ones, in flight.
 * The receiver returns their credit once they are matched or held; past max_held it withholds it.
 * Replies need no credit, so returning credit never waits for it.
 */
#pragma once

#include "msg/core/counters.h"
#include "msg/wire/record.h"
#include "util/timer.h"

/* Messages, and the bytes of the small ones among them. */
struct amount {
	uint64_t messages, bytes;
};

struct credit {
	struct amount sent, send_limit;
	struct amount received, report_at; /* a report is due once either count gets there */

	struct amount unit; /* depth and window as agreed, before any scaling */
	struct amount returned;
	uint64_t confirmed; /* our messages that the peer is known to have */
	uint64_t pings_sent, pings_answered;
	struct stopwatch lacking;

	struct amount withheld;
	uint64_t latest_ping; /* of the peer's */

	/* A sender that runs dry on a long path asks for more, and gives it up when it is idle. */
	bool may_scale, is_asking;
	uint32_t scale, granted_scale; /* of our sends; of the peer's */
	uint64_t sent_at_last_look;
	struct timer idle;
};

/* For the few messages that may go before the peer is known. */
void credit_init(struct peer *peer);
void credit_agree(struct peer *peer, uint32_t depth, uint32_t window, bool may_scale);
void credit_end(struct peer *peer);

static inline bool credit_allows(const struct credit *credit, uint64_t bytes)
{
	return credit->sent.messages < credit->send_limit.messages &&
	       credit->sent.bytes + bytes <= credit->send_limit.bytes;
}

static inline void amount_add(struct amount *amount, uint64_t bytes)
{
	amount->messages++;
	amount->bytes += bytes;
}

static inline bool credit_report_is_due(const struct credit *credit)
{
	return credit->received.messages >= credit->report_at.messages ||
	       credit->received.bytes >= credit->report_at.bytes;
}

/* A send has found none. */
void credit_note_lack(struct peer *peer);
/* Tells the peer what has come, and returns what is not withheld. */
void credit_report(struct peer *peer);
/* The same, for a report that is merely due. It may leave with the program's answer. */
void credit_report_at_leisure(struct peer *peer);
/* Returns the number that `pings_answered` reaches once the peer has all sent so far. */
uint64_t credit_ping(struct peer *peer);
/* Of a message that has been counted as received. False if it was sent without credit. */
bool credit_withhold(struct peer *peer, uint64_t bytes);
void credit_release(struct peer *peer, uint64_t bytes);

/* CREDIT, PING, ASK_SCALE or SCALE. Returns NULL, or what the peer did wrong. */
const char *credit_take_packet(struct peer *peer, const struct packet *packet, const uint8_t *body);
