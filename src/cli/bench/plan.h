/* What to measure. The connecting end decides, and tells the other. */
#pragma once

#include "cli/session.h"

enum test { TEST_LATENCY, TEST_STREAM, TEST_MIXED, TEST_COUNT };
enum operation { OPERATION_SEND, OPERATION_PUT, OPERATION_GET, OPERATION_COUNT };

/* Each list ends with NULL. */
extern const char *const test_names[], *const operation_names[];

struct plan {
	enum test test;
	enum operation operation;
	uint64_t size;
	uint32_t batch; /* pieces of `size` in each put or get; 0 for the plain calls */
	bool verify;
	bool shared_memory;
	bool blocking;
	bool fresh;
	bool deadline;
};

static inline uint64_t plan_operation_bytes(const struct plan *plan)
{
	return plan->size * (plan->batch ? plan->batch : 1);
}

/* Why the plan makes no sense, in terms of options; NULL if it does. */
const char *plan_conflict(const struct plan *plan);
void plan_tell(struct session *session, const struct plan *plan);
struct plan plan_await(struct session *session);
