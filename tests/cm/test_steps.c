/* Walks the state table for properties that hold whatever the order of inputs. */
#include "cm/core/steps.h"
#include "support/harness.h"

static unsigned bit(unsigned number)
{
	return 1U << number;
}

static unsigned reachable(enum cm_state from, unsigned inputs)
{
	unsigned states = bit(from);

	for (int round = 0; round < CM_STATE_COUNT; round++)
		for (enum cm_state at = CM_IDLE; at < CM_STATE_COUNT; at++)
			for (enum cm_input input = CM_GOT_REQ; input < CM_INPUT_COUNT; input++)
				if (states & bit(at) && inputs & bit(input))
					states |= bit(cm_steps[at][input].next);
	return states & ~bit(CM_NO_STEP);
}

static enum cm_state after(enum cm_state at, enum cm_input input)
{
	return cm_steps[at][input].next ? cm_steps[at][input].next : at;
}

TEST(every_state_is_reached_and_closed_is_final)
{
	assert_int_equal(reachable(CM_IDLE, ~0U), bit(CM_STATE_COUNT) - 1 - bit(CM_NO_STEP));
	assert_int_equal(reachable(CM_CLOSED, ~0U), bit(CM_CLOSED));
}

TEST(exactly_the_states_that_wait_can_time_out)
{
	for (enum cm_state at = CM_IDLE; at < CM_STATE_COUNT; at++)
		assert_int_equal(cm_waits[at] != CM_WAIT_FOR_EVER, after(at, CM_TIME_UP) != at);
}

TEST(a_state_that_retries_is_entered_by_sending)
{
	for (enum cm_state at = CM_IDLE; at < CM_STATE_COUNT; at++) {
		for (enum cm_input input = CM_GOT_REQ; input < CM_INPUT_COUNT; input++) {
			const struct cm_step *step = &cm_steps[at][input];

			if (cm_waits[step->next] == CM_WAIT_FOR_ANSWER || step->next == CM_ANSWERED)
				assert_int_equal(step->send != CM_NO_MESSAGE, step->next != at);
		}
	}
}

TEST(a_released_connection_closes_whatever_the_peer_does)
{
	const unsigned from_outside =
		(bit(CM_DO_CONNECT) - 1) | bit(CM_TIME_UP) | bit(CM_PEER_GONE);

	for (enum cm_state at = CM_IDLE; at < CM_STATE_COUNT; at++) {
		unsigned later = reachable(after(at, CM_DO_RELEASE), from_outside);

		for (enum cm_state each = CM_IDLE; each < CM_STATE_COUNT; each++)
			if (later & bit(each))
				assert_true(reachable(each, bit(CM_TIME_UP)) & bit(CM_CLOSED));
	}
}

TEST(nobody_waits_for_an_answer_from_a_peer_that_has_gone)
{
	for (enum cm_state at = CM_IDLE; at < CM_STATE_COUNT; at++) {
		unsigned later = reachable(after(at, CM_PEER_GONE), ~0U);

		for (enum cm_state each = CM_IDLE; each < CM_STATE_COUNT; each++)
			assert_false(later & bit(each) && cm_waits[each] == CM_WAIT_FOR_ANSWER);
	}
}

TEST(a_repeated_input_reports_nothing_twice)
{
	for (enum cm_state at = CM_IDLE; at < CM_STATE_COUNT; at++)
		for (enum cm_input input = CM_GOT_REQ; input < CM_TIME_UP; input++)
			assert_int_equal(cm_steps[after(at, input)][input].report, CM_NO_REPORT);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_state_is_reached_and_closed_is_final),
		cmocka_unit_test(exactly_the_states_that_wait_can_time_out),
		cmocka_unit_test(a_state_that_retries_is_entered_by_sending),
		cmocka_unit_test(a_released_connection_closes_whatever_the_peer_does),
		cmocka_unit_test(nobody_waits_for_an_answer_from_a_peer_that_has_gone),
		cmocka_unit_test(a_repeated_input_reports_nothing_twice),
	};

	return run_test_program(argc, argv, tests);
}
