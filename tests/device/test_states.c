/* The states of a QP, as ibv_modify_qp(3) and the InfiniBand specification give them. */
#include "traffic.h"

static const enum ibv_qp_state states[] = { IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS,
					    IBV_QPS_SQD,   IBV_QPS_ERR,	 IBV_QPS_SQE };

static bool may_change(enum ibv_qp_state from, enum ibv_qp_state to)
{
	switch (to) {
	case IBV_QPS_RESET:
	case IBV_QPS_ERR:
		return true;
	case IBV_QPS_INIT:
		return from == IBV_QPS_RESET || from == IBV_QPS_INIT;
	case IBV_QPS_RTR:
		return from == IBV_QPS_INIT;
	case IBV_QPS_RTS:
		return from == IBV_QPS_RTR || from == IBV_QPS_RTS || from == IBV_QPS_SQD;
	case IBV_QPS_SQD:
		return from == IBV_QPS_RTS || from == IBV_QPS_SQD;
	default:
		return false;
	}
}

/* Connects the QP to itself on the way, and returns attributes that keep it so. */
static struct ibv_qp_attr enter(const struct node *node, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = connection_defaults();

	attr.dest_qp_num = node->qp->qp_num;
	qp_move(node->qp, IBV_QPS_RESET);
	qp_advance(node->qp, attr, state < IBV_QPS_RTS ? state : IBV_QPS_RTS);
	if (state > IBV_QPS_RTS)
		qp_move(node->qp, state);
	return attr;
}

static void assert_change_refused(const struct node *node, struct ibv_qp_attr attr, int mask)
{
	const struct ibv_qp_attr before = qp_attributes(node->qp);
	int ret = verbs->modify_qp(node->qp, &attr, mask);
	const struct ibv_qp_attr after = qp_attributes(node->qp);

	require(ret == EINVAL, "from state %u to %u with mask %#x gave %d", before.qp_state,
		attr.qp_state, mask, ret);
	assert_memory_equal(&before, &after, sizeof(before));
	assert_int_equal(node->qp->state, before.qp_state);
}

TEST(every_pair_of_states)
{
	struct node node;

	node_open(&node, KIB);
	/* An RC QP is never in the last of them. */
	for (size_t i = 0; i < ARRAY_SIZE(states) - 1; i++) {
		for (size_t j = 0; j < ARRAY_SIZE(states); j++) {
			const enum ibv_qp_state from = states[i], to = states[j];
			const int mask =
				from < to ? required_attributes(IBV_QPT_RC, to) : IBV_QP_STATE;
			struct ibv_qp_attr attr = enter(&node, from);

			attr.qp_state = to;
			if (!may_change(from, to)) {
				assert_change_refused(&node, attr,
						      required_attributes(IBV_QPT_RC, to));
				assert_change_refused(&node, attr, IBV_QP_STATE);
				continue;
			}
			require(verbs->modify_qp(node.qp, &attr, mask) == 0, "from %u to %u: %s",
				from, to, adv_device_last_error());
			assert_int_equal(node.qp->state, to);
			assert_int_equal(qp_state(node.qp), to);
		}
	}
	node_close(&node);
}

TEST(each_required_attribute_is_required)
{
	struct node node;

	node_open(&node, KIB);
	for (enum ibv_qp_state to = IBV_QPS_INIT; to <= IBV_QPS_RTS; to++) {
		const int required = required_attributes(IBV_QPT_RC, to);
		struct ibv_qp_attr attr = enter(&node, to - 1);

		attr.qp_state = to;
		for (int bit = IBV_QP_STATE << 1; bit <= required; bit <<= 1) {
			if (required & bit)
				assert_change_refused(&node, attr, required & ~bit);
		}
		assert_change_refused(&node, attr, required | IBV_QP_QKEY);
		assert_change_refused(&node, attr,
				      required |
					      (to == IBV_QPS_RTS ? IBV_QP_RQ_PSN : IBV_QP_SQ_PSN));
		assert_ok(verbs->modify_qp(node.qp, &attr, required));
	}
	node_close(&node);
}

#define assert_value_refused(node, to, field, value) \
	do { \
		struct ibv_qp_attr attr = enter(node, (to)-1); \
\
		attr.qp_state = (to); \
		attr.field = (value); \
		assert_change_refused(node, attr, required_attributes(IBV_QPT_RC, to)); \
	} while (0)

TEST(values_out_of_range_are_refused)
{
	struct ibv_ah_attr bad_gid = { .is_global = 1, .port_num = PORT, .grh.sgid_index = 255 };
	struct ibv_port_attr port;
	struct node node;

	node_open(&node, KIB);
	assert_ok(verbs->query_port(node.context, PORT, &port));

	const struct ibv_device_attr limits = device_limits(node.context);

	assert_value_refused(&node, IBV_QPS_INIT, port_num, 0);
	assert_value_refused(&node, IBV_QPS_INIT, port_num, PORT + 1);
	assert_value_refused(&node, IBV_QPS_INIT, pkey_index, port.pkey_tbl_len);
	assert_value_refused(&node, IBV_QPS_RTR, path_mtu, 0);
	assert_value_refused(&node, IBV_QPS_RTR, path_mtu, port.max_mtu + 1);
	assert_value_refused(&node, IBV_QPS_RTR, dest_qp_num, 1 << 24);
	assert_value_refused(&node, IBV_QPS_RTR, min_rnr_timer, 32);
	assert_value_refused(&node, IBV_QPS_RTR, ah_attr.port_num, PORT + 1);
	assert_value_refused(&node, IBV_QPS_RTR, ah_attr, bad_gid);
	assert_value_refused(&node, IBV_QPS_RTR, max_dest_rd_atomic,
			     (uint8_t)(limits.max_qp_rd_atom + 1));
	assert_value_refused(&node, IBV_QPS_RTS, max_rd_atomic,
			     (uint8_t)(limits.max_qp_init_rd_atom + 1));
	assert_value_refused(&node, IBV_QPS_RTS, timeout, 32);
	assert_value_refused(&node, IBV_QPS_RTS, retry_cnt, 8);
	assert_value_refused(&node, IBV_QPS_RTS, rnr_retry, 8);
	node_close(&node);
}

TEST(query_returns_what_was_set)
{
	struct ibv_qp_attr set = connection_defaults(), got;
	struct ibv_qp_init_attr init, init_got;
	struct node node;

	node_open(&node, KIB);
	init = node_qp_defaults(&node);
	init.qp_context = &node;
	init.sq_sig_all = 1;
	node_replace_qp(&node, &init);
	set.max_rd_atomic = (uint8_t)device_limits(node.context).max_qp_init_rd_atom;
	set.max_dest_rd_atomic = (uint8_t)device_limits(node.context).max_qp_rd_atom;
	set.retry_cnt = 5;
	set.sq_psn = 77;
	node_connect(&node, node_address(&node), set);

	got = qp_attributes(node.qp);
	assert_int_equal(got.dest_qp_num, node.qp->qp_num);
	assert_int_equal(got.port_num, PORT);
	assert_int_equal(got.qp_access_flags, set.qp_access_flags);
	assert_int_equal(got.path_mtu, set.path_mtu);
	assert_int_equal(got.rq_psn, set.rq_psn);
	assert_int_equal(got.sq_psn, set.sq_psn);
	assert_int_equal(got.max_rd_atomic, set.max_rd_atomic);
	assert_int_equal(got.max_dest_rd_atomic, set.max_dest_rd_atomic);
	assert_int_equal(got.min_rnr_timer, set.min_rnr_timer);
	assert_int_equal(got.timeout, set.timeout);
	assert_int_equal(got.retry_cnt, set.retry_cnt);
	assert_int_equal(got.rnr_retry, set.rnr_retry);
	assert_ok(verbs->query_qp(node.qp, &got, IBV_QP_CAP, &init_got));
	assert_memory_equal(&got.cap, &init.cap, sizeof(init.cap));
	assert_memory_equal(&init_got.cap, &init.cap, sizeof(init.cap));
	assert_ptr_equal(init_got.qp_context, &node);
	assert_ptr_equal(init_got.send_cq, node.cq);
	assert_int_equal(init_got.qp_type, IBV_QPT_RC);
	assert_true(init_got.sq_sig_all);
	node_close(&node);
}

TEST(posting_needs_the_right_state)
{
	struct node node;

	node_open(&node, KIB);
	assert_int_equal(try_receive(&node, 0, piece_of(node.mr, 0, 8)), EINVAL);
	for (enum ibv_qp_state early = IBV_QPS_RESET; early < IBV_QPS_RTS; early++) {
		enter(&node, early);
		assert_int_equal(work_post(&node, work_for(&node, IBV_WR_SEND, 0, 0, 8)), EINVAL);
	}
	enter(&node, IBV_QPS_ERR);
	post(&node, IBV_WR_SEND, 1, 0, 8);
	expect_status(&node, 1, IBV_WC_WR_FLUSH_ERR);
	post_receive(&node, 2, 0, 8);
	expect_status(&node, 2, IBV_WC_WR_FLUSH_ERR);
	node_close(&node);
}

TEST(qp_talks_to_itself_and_to_a_neighbour)
{
	struct node a, b;

	node_open(&a, MIB);
	node_connect(&a, node_address(&a), connection_defaults());
	pattern_fill(a.bytes, KIB, 1, 0);
	post_receive(&a, 1, KIB, KIB);
	post(&a, IBV_WR_SEND, 1, 0, KIB);
	assert_int_equal(expect_success(&a, 1).opcode + expect_success(&a, 1).opcode,
			 IBV_WC_SEND + IBV_WC_RECV);
	assert_pattern(a.bytes + KIB, KIB, 1, 0);

	qp_move(a.qp, IBV_QPS_RESET);
	node_open_beside(&b, &a, MIB);
	pattern_fill(b.bytes, MIB, 2, 0);
	nodes_connect(&a, &b, connection_defaults());
	transfer(&a, IBV_WR_RDMA_READ, MIB);
	assert_pattern(a.bytes, MIB, 2, 0);
	node_close_beside(&b);
	node_close(&a);
}

TEST(first_message_in_rtr_raises_established)
{
	struct ibv_qp_attr attr = connection_defaults();
	struct node a, b;

	pair_open_apart(&a, &b, KIB);
	node_connect(&a, node_address(&b), attr);
	attr.dest_qp_num = a.qp->qp_num;
	qp_advance(b.qp, attr, IBV_QPS_RTR);
	deliver(&a, &b, 1, 8);
	deliver(&a, &b, 2, 8);
	expect_async_event(&b, IBV_EVENT_COMM_EST, b.qp);
	assert_false(becomes_readable(b.context->async_fd, 0));
	pair_close(&a, &b);
}

TEST(reset_forgets_queued_work)
{
	struct node a, b;

	pair_open(&a, &b, KIB);
	deliver(&a, &b, 1, 8);
	post_receive(&a, 2, 0, 8);
	post(&a, IBV_WR_SEND, 3, 0, 8);
	qp_move(a.qp, IBV_QPS_RESET);
	qp_move(b.qp, IBV_QPS_RESET);
	assert_true(stays_empty(&a));
	nodes_connect(&a, &b, connection_defaults());
	deliver(&a, &b, 4, KIB);
	deliver(&b, &a, 5, KIB);
	pair_close(&a, &b);
}

TEST(drain_finishes_started_sends_and_holds_new_ones)
{
	struct ibv_qp_attr drain = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };
	struct node a, b;

	pair_open(&a, &b, KIB);
	deliver(&a, &b, 0, 8);
	post(&a, IBV_WR_SEND, 1, 0, 8); /* started, but it finds no receive */
	assert_true(stays_empty(&a));
	assert_ok(verbs->modify_qp(a.qp, &drain, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
	post(&a, IBV_WR_SEND, 2, 0, 8);
	assert_false(becomes_readable(a.context->async_fd, QUIET_SPELL));
	assert_true(qp_attributes(a.qp).sq_draining);

	post_receive(&b, 1, 0, 8);
	post_receive(&b, 2, 0, 8);
	expect_async_event(&a, IBV_EVENT_SQ_DRAINED, a.qp);
	assert_false(qp_attributes(a.qp).sq_draining);
	expect_success(&a, 1);
	expect_success(&b, 1);
	assert_true(stays_empty(&b));
	deliver(&b, &a, 3, 8);

	qp_move(a.qp, IBV_QPS_RTS);
	expect_success(&a, 2);
	expect_success(&b, 2);
	qp_move(a.qp, IBV_QPS_SQD);
	assert_false(becomes_readable(a.context->async_fd, QUIET_SPELL));
	pair_close(&a, &b);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_pair_of_states),
		cmocka_unit_test(each_required_attribute_is_required),
		cmocka_unit_test(values_out_of_range_are_refused),
		cmocka_unit_test(query_returns_what_was_set),
		cmocka_unit_test(posting_needs_the_right_state),
		cmocka_unit_test(qp_talks_to_itself_and_to_a_neighbour),
		cmocka_unit_test(first_message_in_rtr_raises_established),
		cmocka_unit_test(reset_forgets_queued_work),
		cmocka_unit_test(drain_finishes_started_sends_and_holds_new_ones),
	};

	return run_device_tests(argc, argv, tests);
}
