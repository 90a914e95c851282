#include "cli/bench/plan.h"

#include "util/bytes.h"

/* Offsets in the message. */
enum { AT_SIZE = 0, AT_TEST = 8, AT_OPERATION, AT_VERIFY, AT_SHARED_MEMORY, PLAN_LENGTH };

void plan_tell(struct session *session, const struct plan *plan)
{
	uint8_t bytes[PLAN_LENGTH] = {
		[AT_TEST] = (uint8_t)plan->test,
		[AT_OPERATION] = (uint8_t)plan->operation,
		[AT_VERIFY] = plan->verify,
		[AT_SHARED_MEMORY] = plan->shared_memory,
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
	};
}
