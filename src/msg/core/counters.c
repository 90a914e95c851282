#include "msg/core/counters.h"

#include "msg/core/core.h"

#include <errno.h>

const char *const peer_counter_names[PEER_COUNTERS] = {
	[COUNT_MESSAGES_SENT] = "messages_sent",
	[COUNT_MESSAGES_RECEIVED] = "messages_received",
	[COUNT_BYTES_SENT] = "bytes_sent",
	[COUNT_BYTES_RECEIVED] = "bytes_received",
	[COUNT_RENDEZVOUS_SENT] = "rendezvous_sent",
	[COUNT_BYTES_PUT] = "bytes_put",
	[COUNT_BYTES_GOT] = "bytes_got",
	[COUNT_STALLS] = "stalls",
	[COUNT_STALLED_NS] = "stalled_ns",
	[COUNT_NO_CREDIT_NS] = "no_credit_ns",
	[COUNT_FAILED_CANCELLED] = "failed_cancelled",
	[COUNT_FAILED_DEADLINE] = "failed_deadline",
	[COUNT_FAILED_TRUNCATED] = "failed_truncated",
	[COUNT_FAILED_WITHDRAWN] = "failed_withdrawn",
	[COUNT_FAILED_KEY] = "failed_key",
	[COUNT_FAILED_CONNECTION] = "failed_connection",
	[COUNT_FAILED_OTHER] = "failed_other",
};

enum peer_counter counter_of_failure(int status)
{
	switch (-status) {
	case ECANCELED:
		return COUNT_FAILED_CANCELLED;
	case ETIMEDOUT:
		return COUNT_FAILED_DEADLINE;
	case EMSGSIZE:
		return COUNT_FAILED_TRUNCATED;
	case ENOMSG:
		return COUNT_FAILED_WITHDRAWN;
	case EACCES:
	case ESTALE:
		return COUNT_FAILED_KEY;
	case ECONNRESET:
		return COUNT_FAILED_CONNECTION;
	default:
		return COUNT_FAILED_OTHER;
	}
}

static uint64_t running(const struct stopwatch *stopwatch)
{
	return stopwatch->since ? (uint64_t)(clock_now() - stopwatch->since) : 0;
}

NOINLINE void stopwatch_start(struct stopwatch *stopwatch)
{
	if (!stopwatch->since)
		stopwatch->since = clock_now();
}

NOINLINE void stopwatch_stop(struct stopwatch *stopwatch, uint64_t *total)
{
	*total += running(stopwatch);
	stopwatch->since = 0;
}

/* Flow control counts small messages anyway, so the fast path does not count them twice. */
uint64_t peer_counter(const struct peer *peer, enum peer_counter counter)
{
	const uint64_t stored = peer->counters[counter];

	switch (counter) {
	case COUNT_MESSAGES_SENT:
		return peer->credit.sent.messages;
	case COUNT_MESSAGES_RECEIVED:
		return peer->credit.received.messages;
	case COUNT_BYTES_SENT:
		return stored + peer->credit.sent.bytes;
	case COUNT_BYTES_RECEIVED:
		return stored + peer->credit.received.bytes;
	case COUNT_STALLED_NS:
		return stored + running(&peer->stalled);
	case COUNT_NO_CREDIT_NS:
		return stored + running(&peer->credit.lacking);
	default:
		return stored;
	}
}

uint64_t core_counter(const struct core *core, enum peer_counter counter)
{
	uint64_t sum = core->retired[counter];

	list_for_each(struct peer, peer, &core->peers.all, in_table)
		sum += peer_counter(peer, counter);
	return sum;
}
