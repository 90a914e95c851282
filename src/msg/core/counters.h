/* What is counted for each peer. An endpoint's counter of the same name is the sum of them. */
#pragma once

#include <stdint.h>

struct core;
struct peer;

enum peer_counter {
	COUNT_MESSAGES_SENT,
	COUNT_MESSAGES_RECEIVED,
	COUNT_BYTES_SENT,
	COUNT_BYTES_RECEIVED,
	COUNT_RENDEZVOUS_SENT,
	COUNT_BYTES_PUT,
	COUNT_BYTES_GOT,
	COUNT_STALLS,
	COUNT_STALLED_NS,
	COUNT_NO_CREDIT_NS,
	COUNT_FAILED_CANCELLED,
	COUNT_FAILED_DEADLINE,
	COUNT_FAILED_TRUNCATED,
	COUNT_FAILED_WITHDRAWN,
	COUNT_FAILED_KEY,
	COUNT_FAILED_CONNECTION,
	COUNT_FAILED_OTHER,
	PEER_COUNTERS,
};

extern const char *const peer_counter_names[PEER_COUNTERS];

/* For an operation that has ended with this status. */
enum peer_counter counter_of_failure(int status);
uint64_t peer_counter(const struct peer *peer, enum peer_counter counter);
uint64_t core_counter(const struct core *core, enum peer_counter counter);

/* Time that is added to a counter while something lasts. */
struct stopwatch {
	int64_t since; /* 0 while it stands */
};

void stopwatch_start(struct stopwatch *stopwatch);
void stopwatch_stop(struct stopwatch *stopwatch, uint64_t *total);
