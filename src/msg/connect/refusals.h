/* A listener's record of the callers that it turned away or cut off, for counters and status. */
#pragma once

#include "msg/connect/address.h"
#include "msg/wire/record.h"

enum refusal_cause {
	REFUSED_PROTOCOL,
	REFUSED_VERSION,
	REFUSED_SILENT,
	REFUSED_HUNG_UP,
	REFUSED_FULL,
	REFUSED_DESCRIPTORS,
	REFUSED_USER,
	REFUSED_FABRIC,
	REFUSED_TRANSPORT,
	REFUSED_STALE,
	REFUSED_RESUME,
	REFUSED_SETUP,
	REFUSAL_CAUSES,
};

enum { REFUSALS_KEPT = 8 };

struct refusal {
	int64_t at;
	char address[NUMERIC_ADDRESS_MAX];
	char sentence[REASON_MAX];
};

struct refusals {
	uint64_t counts[REFUSAL_CAUSES];
	uint64_t total;
	struct refusal latest[REFUSALS_KEPT]; /* number n is at n % REFUSALS_KEPT */
};

extern const char *const refusal_counter_names[REFUSAL_CAUSES];

void refusals_add(struct refusals *refusals, enum refusal_cause cause,
		  const struct socket_address *caller, const char *sentence);
