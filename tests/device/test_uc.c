/* UC: connected like RC, but nothing ever comes back to the requester. */
#include "traffic.h"

#include "support/prng.h"

enum { SIZE = 3 * MIB, OURS = 1, THEIRS = 2, IMMEDIATE = 0x1badcafe };

static const size_t lengths[] = { 8, SIZE };

TEST(sends_and_writes_of_any_length_arrive)
{
	struct prng prng = prng_seeded();
	struct node a, b;

	pair_open_as(&a, &b, IBV_QPT_UC, SIZE);
	for (uint64_t id = 0; id < 44; id++) {
		const size_t length = prng_below(&prng, (UINT64_C(1) << id / 2) + 1);
		struct work work = work_for(&a, IBV_WR_RDMA_WRITE_WITH_IMM, id, 1, length);

		deliver(&a, &b, id, length);
		pattern_fill(a.bytes + 1, length, ~id, 0);
		post_receive(&b, id, 0, 0);
		work.wr.imm_data = IMMEDIATE;
		assert_ok(work_post(&a, work));
		assert_int_equal(expect_success(&a, id).opcode, IBV_WC_RDMA_WRITE);

		const struct ibv_wc wc = expect_success(&b, id);

		assert_int_equal(wc.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
		assert_int_equal(wc.byte_len, length);
		assert_int_equal(wc.imm_data, IMMEDIATE);
		assert_pattern(b.bytes + 1, length, ~id, 0);
	}
	pair_close(&a, &b);
}

TEST(write_is_visible_when_a_later_send_arrives)
{
	struct node a, b;

	pair_open_as(&a, &b, IBV_QPT_UC, SIZE);
	for (uint64_t id = 0; id < 6; id++) {
		const size_t length = lengths[id % ARRAY_SIZE(lengths)];

		pattern_fill(a.bytes, length, id, 0);
		post_receive(&b, id, 0, 0);
		post(&a, IBV_WR_RDMA_WRITE, 1, 0, length);
		post(&a, IBV_WR_SEND, 2, 0, 0);
		expect_success(&b, id);
		assert_pattern(b.bytes, length, id, 0);
		expect_success(&a, 1);
		expect_success(&a, 2);
	}
	pair_close(&a, &b);
}

/* Neither end hears of it, nothing is stored, and the connection carries on. */
static void expect_dropped(const struct node *a, const struct node *b, struct work work)
{
	pattern_fill(a->bytes, SIZE, OURS, 0);
	pattern_fill(b->bytes, SIZE, THEIRS, 0);
	node_settle(b);
	assert_ok(work_post(a, work));
	expect_success(a, work.wr.wr_id);
	await_arrivals(a, b);
	assert_pattern(b->bytes, SIZE, THEIRS, 0);
	expect_no_async_event(b);
	deliver(a, b, 3, SIZE);
}

TEST(message_without_a_receive_is_dropped)
{
	struct node a, b;

	pair_open_as(&a, &b, IBV_QPT_UC, SIZE);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
		expect_dropped(&a, &b, work_for(&a, IBV_WR_SEND, i, 0, lengths[i]));
	assert_int_equal(device_counter(a.context, "rnr_retries"), 0);
	pair_close(&a, &b);
}

TEST(write_without_the_right_is_dropped)
{
	struct ibv_qp_attr no_rights = { 0 };
	struct node a, b;

	pair_open_as(&a, &b, IBV_QPT_UC, SIZE);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		struct work bad_key = work_for(&a, IBV_WR_RDMA_WRITE, i, 0, lengths[i]);
		struct work past_end = bad_key;

		bad_key.wr.wr.rdma.rkey = ~a.remote.rkey;
		past_end.wr.wr.rdma.remote_addr += SIZE - lengths[i] + 1;
		expect_dropped(&a, &b, bad_key);
		expect_dropped(&a, &b, past_end);
	}
	assert_ok(verbs->modify_qp(b.qp, &no_rights, IBV_QP_ACCESS_FLAGS));
	expect_dropped(&a, &b, work_for(&a, IBV_WR_RDMA_WRITE, 1, 0, SIZE));
	pair_close(&a, &b);
}

TEST(first_packet_sets_the_sequence_number)
{
	struct ibv_qp_attr attr = connection_defaults();
	struct node a, b;

	node_open_as(&a, IBV_QPT_UC, SIZE);
	node_open_as(&b, IBV_QPT_UC, SIZE);
	attr.sq_psn = 77;
	nodes_connect(&a, &b, attr);
	deliver(&a, &b, 1, SIZE);
	pair_close(&a, &b);
}

TEST(first_message_in_rtr_raises_established)
{
	struct ibv_qp_attr attr = connection_defaults();
	struct node a, b;

	node_open_as(&a, IBV_QPT_UC, KIB);
	node_open_as(&b, IBV_QPT_UC, KIB);
	attr.dest_qp_num = a.qp->qp_num;
	qp_advance(b.qp, attr, IBV_QPS_RTR);
	node_connect(&a, node_address(&b), attr);
	transfer(&a, IBV_WR_RDMA_WRITE, KIB);
	expect_async_event(&b, IBV_EVENT_COMM_EST, b.qp);
	deliver(&a, &b, 1, 8);
	expect_no_async_event(&b);
	pair_close(&a, &b);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sends_and_writes_of_any_length_arrive),
		cmocka_unit_test(write_is_visible_when_a_later_send_arrives),
		cmocka_unit_test(message_without_a_receive_is_dropped),
		cmocka_unit_test(write_without_the_right_is_dropped),
		cmocka_unit_test(first_packet_sets_the_sequence_number),
		cmocka_unit_test(first_message_in_rtr_raises_established),
	};

	return run_device_tests(argc, argv, tests);
}
