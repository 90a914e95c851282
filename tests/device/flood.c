#include "flood.h"

void flood_step(struct flood *flood)
{
	struct ibv_wc wc;

	if (!flood->first_error && flood->posted - flood->ended < FLOOD_WINDOW) {
		if (flood->receiving)
			post_receive(flood->node, flood->posted++, 0, flood->length);
		else
			post(flood->node, flood->opcode, flood->posted++, 0, flood->length);
	}
	if (!completion_take(flood->node->cq, &wc))
		return;
	assert_int_equal(wc.wr_id, flood->ended++);
	if (flood->first_error)
		assert_int_equal(wc.status, IBV_WC_WR_FLUSH_ERR);
	else
		flood->first_error = wc.status;
}

void flood_for(struct flood *flood, int64_t span)
{
	const int64_t until = clock_after(span);

	do
		flood_step(flood);
	while (clock_now() < until);
}

void flood_until_failure(struct flood *flood)
{
	const int64_t deadline = clock_after(TEST_PATIENCE);

	while (!flood->first_error || flood->ended < flood->posted) {
		require(clock_now() < deadline, "the work did not end");
		flood_step(flood);
	}
}
