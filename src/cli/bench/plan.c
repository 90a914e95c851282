#include "cli/bench/plan.h"

#include "cli/bench/mixed.h"
#include "util/bytes.h"

/* Offsets in the message. */
enum {
	AT_SIZE = 0,
	AT_BATCH = 8,
	AT_TEST = 12,
	AT_OPERATION,
	AT_VERIFY,
	AT_SHARED_MEMORY,
	AT_BLOCKING,
	AT_FRESH,
	AT_DEADLINE,
	PLAN_LENGTH
};

const char *const test_names[] = { "latency", "stream", "mixed", NULL };
const char *const operation_names[] = { "send", "put", "get", NULL };

const char *plan_conflict(const struct plan *plan)
{
	if (plan->test == TEST_MIXED && (plan->size != MIXED_REPLY_MAX || !plan->fresh))
		return "--size does not go with mixed, which has sizes of its own";
	if (plan->fresh && plan->operation != OPERATION_SEND)
		return "--fresh and mixed go only with --op send";
	if (plan->fresh && plan->verify)
		return "--verify does not go with --fresh or mixed";
	if (plan->deadline && (plan->test != TEST_LATENCY || plan->blocking))
		return "--deadline goes only with latency, and not with --blocking";
	if (plan->batch && plan->operation == OPERATION_SEND)
		return "--batch goes only with --op put or get";
	if (plan->batch && (plan->batch > ADV_IOV_MAX || plan->size > UINT32_MAX))
		return "--batch takes at most 65536 pieces, each under 4 GiB";
	return NULL;
}

void plan_tell(struct session *session, const struct plan *plan)
{
	uint8_t bytes[PLAN_LENGTH] = {
		[AT_TEST] = (uint8_t)plan->test, [AT_OPERATION] = (uint8_t)plan->operation,
		[AT_VERIFY] = plan->verify,	 [AT_SHARED_MEMORY] = plan->shared_memory,
		[AT_BLOCKING] = plan->blocking,	 [AT_FRESH] = plan->fresh,
		[AT_DEADLINE] = plan->deadline,
	};

	put_le64(bytes + AT_SIZE, plan->size);
	put_le32(bytes + AT_BATCH, plan->batch);
	session_tell(session, CONTROL_PLAN, bytes, sizeof(bytes));
}

struct plan plan_await(struct session *session)
{
	uint8_t bytes[PLAN_LENGTH];

	session_await(session, CONTROL_PLAN, bytes, sizeof(bytes));

	const struct plan plan = {
		.test = bytes[AT_TEST],
		.operation = bytes[AT_OPERATION],
		.size = get_le64(bytes + AT_SIZE),
		.batch = get_le32(bytes + AT_BATCH),
		.verify = bytes[AT_VERIFY],
		.shared_memory = bytes[AT_SHARED_MEMORY],
		.blocking = bytes[AT_BLOCKING],
		.fresh = bytes[AT_FRESH],
		.deadline = bytes[AT_DEADLINE],
	};

	if (plan.test >= TEST_COUNT || plan.operation >= OPERATION_COUNT || plan_conflict(&plan))
		session_fail(session, "the test that was asked for is unknown to this version");
	return plan;
}
