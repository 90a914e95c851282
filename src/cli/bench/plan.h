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
	bool verify;
	bool shared_memory;
	bool blocking;
	bool fresh;
	bool deadline;
};

/* Why the plan makes no sense, in terms of options; NULL if it does. */
const char *plan_conflict(const struct plan *plan);
void plan_tell(struct session *session, const struct plan *plan);
struct plan plan_await(struct session *session);
