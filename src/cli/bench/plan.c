#include "cli/bench/plan.h"

#include "util/bytes.h"

/* Offsets in the message. */
enum {
	AT_SIZE = 0,
	AT_TEST = 8,
	AT_OPERATION,
	AT_VERIFY,
	AT_SHARED_MEMORY,
	AT_BLOCKING,
	PLAN_LENGTH
};

const char *const test_names[] = { "latency", "stream", NULL };
const char *const operation_names[] = { "send", "put", "get", NULL };

void plan_tell(struct session *session, const struct plan *plan)
{
	uint8_t bytes[PLAN_LENGTH] = {
		[AT_TEST] = (uint8_t)plan->test, [AT_OPERATION] = (uint8_t)plan->operation,
		[AT_VERIFY] = plan->verify,	 [AT_SHARED_MEMORY] = plan->shared_memory,
		[AT_BLOCKING] = plan->blocking,
	};

	put_le64(bytes + AT_SIZE, plan->size);
	session_tell(session, CONTROL_PLAN, bytes, sizeof(bytes));
}

struct plan plan_await(struct session *session)
{
	uint8_t bytes[PLAN_LENGTH];

	session_await(session, CONTROL_PLAN, bytes, sizeof(bytes));
	if (bytes[AT_TEST] >= TEST_COUNT || bytes[AT_OPERATION] >= OPERATION_COUNT)
		session_fail(session, "the test that was asked for is unknown to this version");
	return (struct plan){
		.test = bytes[AT_TEST],
		.operation = bytes[AT_OPERATION],
		.size = get_le64(bytes + AT_SIZE),
		.verify = bytes[AT_VERIFY],
		.shared_memory = bytes[AT_SHARED_MEMORY],
		.blocking = bytes[AT_BLOCKING],
	};
}
