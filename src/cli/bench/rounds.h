/*
 * A measurement is a series of rounds: some to warm up, then those that count. The leader
 * announces each with BEGIN and closes it with END; the follower echoes both.
 */
#pragma once

#include "cli/bench/plan.h"

struct result {
	uint64_t iterations;
	int64_t nanoseconds;
	struct adv_peer_info peer;
};

/* Both close the session. With 0 `iterations`, as many run as fill `duration`. */
struct result rounds_lead(struct session *session, const struct plan *plan, uint64_t iterations,
			  int64_t duration);
void rounds_follow(struct session *session);
