/* What UC and UD have in common, and how the transports keep apart. */
#include "echo.h"

enum { SIZE = 64 * KIB, MESSAGE = KIB, OURS = 1, THEIRS = 2 };

static const enum ibv_qp_type types[] = { IBV_QPT_UC, IBV_QPT_UD };

static void for_each_type(void (*check)(struct node *a, struct node *b))
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		struct node a, b;

		pair_open_as(&a, &b, types[i], SIZE);
		check(&a, &b);
		pair_close(&a, &b);
	}
}

static void post_foreign_opcodes(struct node *a, struct node *b)
{
	static const enum ibv_wr_opcode foreign[] = {
		IBV_WR_RDMA_READ,  IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP,
		IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,	IBV_WR_SEND_WITH_INV,
		IBV_WR_LOCAL_INV,
	};
	const size_t count = a->type == IBV_QPT_UC ? 3 : ARRAY_SIZE(foreign);

	for (size_t i = 0; i < count; i++)
		assert_int_equal(work_post(a, work_for(a, foreign[i], i, 0, 8)), EINVAL);
	deliver(a, b, 1, MESSAGE);
}

TEST(opcodes_of_other_transports_are_refused)
{
	for_each_type(post_foreign_opcodes);
}

static void step_with_wrong_attributes(struct node *a, struct node *b)
{
	struct ibv_qp_attr attr = connection_defaults();

	qp_move(a->qp, IBV_QPS_RESET);
	attr.dest_qp_num = b->qp->qp_num;
	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++) {
		const int required = required_attributes(a->type, attr.qp_state);

		for (int bit = IBV_QP_STATE << 1; bit <= required; bit <<= 1) {
			if (required & bit)
				assert_int_equal(verbs->modify_qp(a->qp, &attr, required & ~bit),
						 EINVAL);
		}
		assert_int_equal(verbs->modify_qp(a->qp, &attr, required | IBV_QP_RETRY_CNT),
				 EINVAL);
		assert_int_equal(qp_state(a->qp), attr.qp_state - 1);
		assert_ok(verbs->modify_qp(a->qp, &attr, required));
	}
	deliver(a, b, 1, MESSAGE);
}

TEST(each_step_takes_the_attributes_of_its_transport)
{
	for_each_type(step_with_wrong_attributes);
}

static void fail_a_send_and_resume(struct node *a, struct node *b)
{
	struct work bad = work_for(a, IBV_WR_SEND, 2, 0, MESSAGE);

	bad.piece.lkey = ~bad.piece.lkey;
	post_receive(b, 1, 0, SIZE);
	post_receive(a, 9, SIZE / 2, SIZE / 2);
	post(a, IBV_WR_SEND, 1, 0, MESSAGE);
	assert_ok(work_post(a, bad));
	post(a, IBV_WR_SEND, 3, 0, MESSAGE);
	expect_success(a, 1);
	expect_status(a, 2, IBV_WC_LOC_PROT_ERR);
	expect_status(a, 3, IBV_WC_WR_FLUSH_ERR);
	expect_success(b, 1);
	assert_int_equal(qp_state(a->qp), IBV_QPS_SQE);

	transfer(b, IBV_WR_SEND, MESSAGE);
	expect_success(a, 9);
	post(a, IBV_WR_SEND, 4, 0, MESSAGE);
	expect_status(a, 4, IBV_WC_WR_FLUSH_ERR);
	expect_no_async_event(a);

	qp_move(a->qp, IBV_QPS_RTS);
	deliver(a, b, 5, MESSAGE);
}

TEST(failed_send_stops_only_the_send_queue)
{
	for_each_type(fail_a_send_and_resume);
}

static void overflow_a_receive(struct node *a, struct node *b)
{
	pattern_fill(a->bytes, SIZE, OURS, 0);
	pattern_fill(b->bytes, SIZE, THEIRS, 0);
	post_receive(b, 1, 0, MESSAGE - 1);
	transfer(a, IBV_WR_SEND, MESSAGE);
	transfer(a, IBV_WR_SEND, 1);
	assert_true(expect_success(b, 1).byte_len <= GRH_SIZE + 1);
	assert_pattern(b->bytes + MESSAGE - 1, SIZE - MESSAGE, THEIRS, MESSAGE - 1);
	assert_int_equal(device_counter(b->context, "dropped_refused"), 1);
	assert_int_equal(qp_state(b->qp), IBV_QPS_RTS);
	expect_no_async_event(b);
}

TEST(message_too_long_for_its_receive_is_dropped)
{
	for_each_type(overflow_a_receive);
}

static void send_before_rtr(struct node *a, struct node *b)
{
	qp_move(b->qp, IBV_QPS_RESET);
	qp_advance(b->qp, connection_defaults(), IBV_QPS_INIT);
	post_receive(b, 1, 0, SIZE);
	transfer(a, IBV_WR_SEND, MESSAGE);
	await_arrivals(a, b);
	node_connect(b, node_address(a), connection_defaults());
	assert_true(stays_empty(b));
	transfer(a, IBV_WR_SEND, 8);
	assert_true(expect_success(b, 1).byte_len < MESSAGE);
}

TEST(qp_that_is_not_ready_loses_the_message)
{
	for_each_type(send_before_rtr);
}

static void drain_and_flush(struct node *a, struct node *b)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };

	deliver(a, b, 1, MESSAGE);
	assert_ok(verbs->modify_qp(a->qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
	expect_async_event(a, IBV_EVENT_SQ_DRAINED, a->qp);
	post_receive(b, 2, 0, SIZE);
	post(a, IBV_WR_SEND, 2, 0, MESSAGE);
	assert_true(stays_empty(b));
	qp_move(a->qp, IBV_QPS_RTS);
	expect_success(a, 2);
	expect_success(b, 2);

	post_receive(b, 3, 0, SIZE);
	qp_move(b->qp, IBV_QPS_ERR);
	expect_status(b, 3, IBV_WC_WR_FLUSH_ERR);
	transfer(a, IBV_WR_SEND, MESSAGE);
}

TEST(draining_and_flushing_work_as_on_rc)
{
	for_each_type(drain_and_flush);
}

static void share_receives(struct node *a, struct node *b)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 4, .max_sge = 1 } };
	struct ibv_srq_attr limit = { .srq_limit = 1 };

	b->srq = made(verbs->create_srq(b->pd, &init));
	node_replace_cq(b, CQ_DEPTH);
	qp_move(a->qp, IBV_QPS_RESET);
	nodes_connect(a, b, connection_defaults());
	assert_ok(verbs->modify_srq(b->srq, &limit, IBV_SRQ_LIMIT));
	deliver(a, b, 1, MESSAGE);
	expect_async_event(b, IBV_EVENT_SRQ_LIMIT_REACHED, b->srq);
	transfer(a, IBV_WR_SEND, 8); /* dropped */
	await_arrivals(a, b);
	deliver(a, b, 2, MESSAGE);
	qp_move(b->qp, IBV_QPS_ERR);
	expect_async_event(b, IBV_EVENT_QP_LAST_WQE_REACHED, b->qp);
}

TEST(srq_serves_them_too)
{
	for_each_type(share_receives);
}

static void wake_when_solicited(struct node *a, struct node *b)
{
	struct work work = work_for(a, IBV_WR_SEND, 2, 0, 8);

	assert_ok(ibv_req_notify_cq(b->cq, 1));
	deliver(a, b, 1, MESSAGE);
	assert_false(becomes_readable(b->channel->fd, 0));
	post_receive(b, 2, 0, SIZE);
	work.wr.send_flags |= IBV_SEND_SOLICITED | IBV_SEND_INLINE;
	assert_ok(ibv_req_notify_cq(a->cq, 0));
	assert_ok(work_post(a, work));
	expect_cq_event(b);
	expect_cq_event(a);
	expect_success(b, 2);
	expect_success(a, 2);
}

TEST(both_ends_can_sleep_on_their_channels)
{
	for_each_type(wake_when_solicited);
}

static void send_and_destroy(struct node *a, struct node *b)
{
	pattern_fill(a->bytes, MESSAGE, OURS, 0);
	post_receive(b, 1, 0, SIZE);
	transfer(a, IBV_WR_SEND, MESSAGE);
	pattern_fill(a->bytes, MESSAGE, THEIRS, 0);
	node_close(a);

	const uint32_t length = expect_success(b, 1).byte_len;

	assert_pattern(b->bytes + length - MESSAGE, MESSAGE, OURS, 0);
	node_open(a, KIB);
}

TEST(completed_send_no_longer_needs_its_sender)
{
	for_each_type(send_and_destroy);
}

TEST(sends_to_a_dead_process_succeed)
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		enum ibv_qp_type type = types[i];
		struct peer peer = peer_start(linger, &type);
		struct node node;

		node_open_as(&node, type, SIZE);
		node_connect_to_peer(&node, &peer);
		transfer(&node, IBV_WR_SEND, MESSAGE);
		peer_stop(&peer);
		for (uint64_t id = 0; id < QUEUE_DEPTH; id++)
			post(&node, IBV_WR_SEND, id, 0, type == IBV_QPT_UC ? SIZE : MESSAGE);
		peer_kill(&peer);
		for (uint64_t id = 0; id < QUEUE_DEPTH; id++)
			expect_success(&node, id);
		for (int more = 0; more < 100; more++)
			transfer(&node, IBV_WR_SEND, MESSAGE);
		assert_int_equal(qp_state(node.qp), IBV_QPS_RTS);
		node_close(&node);
	}
}

static void send_across(enum ibv_qp_type from, enum ibv_qp_type to, enum ibv_wr_opcode opcode)
{
	struct ibv_qp_attr attr = connection_defaults();
	struct node a, b;

	node_open_as(&a, from, KIB);
	node_open_as(&b, to, SIZE);
	attr.timeout = 8;
	attr.retry_cnt = 1;
	nodes_connect(&a, &b, attr);
	pattern_fill(b.bytes, SIZE, THEIRS, 0);
	post_receive(&b, 1, 0, SIZE);
	await_arrivals(&a, &b);
	post(&a, opcode, 1, 0, MESSAGE);
	expect_status(&a, 1, from == IBV_QPT_RC ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS);
	await_arrivals(&a, &b);
	assert_pattern(b.bytes, SIZE, THEIRS, 0);
	assert_int_equal(qp_state(b.qp), IBV_QPS_RTS);
	pair_close(&a, &b);
}

TEST(qp_ignores_other_transports)
{
	static const enum ibv_qp_type all[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };

	for (size_t from = 0; from < ARRAY_SIZE(all); from++) {
		for (size_t to = 0; to < ARRAY_SIZE(all); to++) {
			if (from == to)
				continue;
			send_across(all[from], all[to], IBV_WR_SEND);
			if (all[from] != IBV_QPT_UD)
				send_across(all[from], all[to], IBV_WR_RDMA_WRITE);
		}
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(opcodes_of_other_transports_are_refused),
		cmocka_unit_test(each_step_takes_the_attributes_of_its_transport),
		cmocka_unit_test(failed_send_stops_only_the_send_queue),
		cmocka_unit_test(message_too_long_for_its_receive_is_dropped),
		cmocka_unit_test(qp_that_is_not_ready_loses_the_message),
		cmocka_unit_test(draining_and_flushing_work_as_on_rc),
		cmocka_unit_test(srq_serves_them_too),
		cmocka_unit_test(both_ends_can_sleep_on_their_channels),
		cmocka_unit_test(completed_send_no_longer_needs_its_sender),
		cmocka_unit_test(sends_to_a_dead_process_succeed),
		cmocka_unit_test(qp_ignores_other_transports),
	};

	return run_device_tests(argc, argv, tests);
}
