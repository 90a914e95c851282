/* CQs made by ibv_create_cq_ex(), and their timestamps. */
#include "traffic.h"

enum {
	SIZE = 4 * KIB,
	IMMEDIATE = 0x0ddba11,
	FIELDS = IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
		 IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK,
};

static struct ibv_cq_ex *extend(struct node *node, uint32_t depth)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = depth, .cq_context = node, .channel = node->channel, .wc_flags = FIELDS
	};
	struct ibv_cq_ex *cq = made(ibv_create_cq_ex(node->context, &attr));
	struct ibv_cq *old = node->cq;

	node->cq = ibv_cq_ex_to_cq(cq);

	struct ibv_qp_init_attr init = node_qp_defaults(node);

	node_replace_qp(node, &init);
	assert_ok(verbs->destroy_cq(old));
	assert_true(cq->cqe >= (int)depth);
	return cq;
}

struct scene {
	struct node a, b;
	struct ibv_cq_ex *sends, *receives;
};

static void scene_open(struct scene *scene, enum ibv_qp_type type)
{
	node_open_as(&scene->a, type, SIZE);
	node_open_as(&scene->b, type, SIZE);
	scene->sends = extend(&scene->a, CQ_DEPTH);
	scene->receives = extend(&scene->b, CQ_DEPTH);
	nodes_connect(&scene->a, &scene->b, connection_defaults());
}

static int try_start(struct ibv_cq_ex *cq)
{
	return ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 });
}

static void start(struct ibv_cq_ex *cq, uint64_t id, enum ibv_wc_status status)
{
	const int64_t deadline = clock_after(TEST_PATIENCE);
	int ret;

	while ((ret = try_start(cq)) == ENOENT)
		require(clock_now() < deadline, "no completion came");
	assert_ok(ret);
	assert_int_equal(cq->wr_id, id);
	assert_int_equal(cq->status, status);
}

TEST(readers_give_each_field)
{
	struct scene scene;
	struct ibv_cq_ex *cq;

	scene_open(&scene, IBV_QPT_UD);

	struct work work = work_for(&scene.a, IBV_WR_SEND_WITH_IMM, 1, 0, 100);

	work.wr.imm_data = IMMEDIATE;
	for (uint64_t id = 0; id < 2; id++) {
		post_receive(&scene.b, id, 0, SIZE);
		assert_ok(work_post(&scene.a, work));
	}

	const struct ibv_wc plain = expect_success(&scene.b, 0);

	start(cq = scene.receives, 1, IBV_WC_SUCCESS);
	assert_int_equal(ibv_wc_read_opcode(cq), IBV_WC_RECV);
	assert_int_equal(ibv_wc_read_byte_len(cq), GRH_SIZE + 100);
	assert_int_equal(ibv_wc_read_imm_data(cq), IMMEDIATE);
	assert_int_equal(ibv_wc_read_qp_num(cq), scene.b.qp->qp_num);
	assert_int_equal(ibv_wc_read_src_qp(cq), scene.a.qp->qp_num);
	assert_int_equal(ibv_wc_read_wc_flags(cq), IBV_WC_GRH | IBV_WC_WITH_IMM);
	assert_int_equal(ibv_wc_read_vendor_err(cq), 0);
	assert_int_equal(ibv_wc_read_slid(cq), plain.slid);
	assert_int_equal(ibv_wc_read_sl(cq), plain.sl);
	assert_int_equal(ibv_wc_read_dlid_path_bits(cq), plain.dlid_path_bits);
	ibv_end_poll(cq);

	start(cq = scene.sends, 1, IBV_WC_SUCCESS);
	assert_int_equal(ibv_wc_read_opcode(cq), IBV_WC_SEND);
	assert_int_equal(ibv_wc_read_qp_num(cq), scene.a.qp->qp_num);
	ibv_end_poll(cq);
	pair_close(&scene.a, &scene.b);
}

TEST(batch_consumes_only_what_it_visits)
{
	struct scene scene;

	scene_open(&scene, IBV_QPT_RC);

	struct ibv_cq_ex *cq = scene.receives;

	assert_int_equal(try_start(cq), ENOENT);
	for (uint64_t id = 0; id < 4; id++) {
		post_receive(&scene.b, id, 0, SIZE);
		transfer(&scene.a, IBV_WR_SEND, id);
	}
	post_receive(&scene.b, 4, 0, SIZE);
	qp_move(scene.b.qp, IBV_QPS_ERR);

	start(cq, 0, IBV_WC_SUCCESS);
	assert_ok(ibv_next_poll(cq));
	assert_int_equal(cq->wr_id, 1);
	assert_int_equal(ibv_wc_read_byte_len(cq), 1);
	ibv_end_poll(cq);
	expect_success(&scene.b, 2);
	start(cq, 3, IBV_WC_SUCCESS);
	assert_ok(ibv_next_poll(cq));
	assert_int_equal(cq->status, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(ibv_next_poll(cq), ENOENT);
	ibv_end_poll(cq);
	assert_int_equal(try_start(cq), ENOENT);
	pair_close(&scene.a, &scene.b);
}

TEST(work_may_be_posted_inside_a_batch)
{
	struct scene scene;

	scene_open(&scene, IBV_QPT_RC);
	post_receive(&scene.b, 0, 0, SIZE);
	post(&scene.a, IBV_WR_SEND, 0, 0, 0);
	/* Longer than the send queue, whose slots these polls must free. */
	for (uint64_t id = 0; id < 3 * QUEUE_DEPTH; id++) {
		start(scene.receives, id, IBV_WC_SUCCESS);
		post_receive(&scene.b, id + 1, 0, SIZE);
		assert_int_equal(ibv_wc_read_byte_len(scene.receives), id);
		ibv_end_poll(scene.receives);
		start(scene.sends, id, IBV_WC_SUCCESS);
		post(&scene.a, IBV_WR_SEND, id + 1, 0, id + 1);
		ibv_end_poll(scene.sends);
	}
	pair_close(&scene.a, &scene.b);
}

static uint64_t device_ticks(struct ibv_context *context)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	assert_ok(ibv_query_rt_values_ex(context, &values));
	assert_int_equal(values.comp_mask, IBV_VALUES_MASK_RAW_CLOCK);
	return (uint64_t)(values.raw_clock.tv_sec * SECOND + values.raw_clock.tv_nsec);
}

TEST(timestamps_tell_when_work_ended_not_when_it_was_polled)
{
	struct ibv_device_attr_ex attr;
	struct scene scene;

	scene_open(&scene, IBV_QPT_RC);

	struct ibv_context *context = scene.b.context;

	assert_ok(ibv_query_device_ex(context, NULL, &attr));
	assert_int_equal(attr.completion_timestamp_mask, UINT64_MAX);
	assert_int_equal(attr.hca_core_clock, 1000000); /* kHz: a tick is a nanosecond */
	for (uint64_t id = 0; id < 3; id++) {
		const uint64_t before = device_ticks(context);
		const int64_t wall_before = clock_read(CLOCK_REALTIME);

		assert_ok(ibv_req_notify_cq(scene.b.cq, 0));
		post_receive(&scene.b, id, 0, SIZE);
		post(&scene.a, IBV_WR_SEND, id, 0, 8);
		expect_cq_event(&scene.b);
		node_settle(&scene.b); /* the event may come just before the entry is stamped */

		const uint64_t after = device_ticks(context);
		const int64_t wall_after = clock_read(CLOCK_REALTIME);

		pause_for(QUIET_SPELL);
		assert_ok(verbs->resize_cq(scene.b.cq, (int)id + 1));
		start(scene.receives, id, IBV_WC_SUCCESS);
		assert_in_range(ibv_wc_read_completion_ts(scene.receives), before, after);
		/* The two clocks cannot be read at one instant. */
		assert_in_range(ibv_wc_read_completion_wallclock_ns(scene.receives),
				wall_before - SECOND, wall_after + SECOND);
		ibv_end_poll(scene.receives);
		start(scene.sends, id, IBV_WC_SUCCESS);
		assert_in_range(ibv_wc_read_completion_ts(scene.sends), before,
				device_ticks(context));
		ibv_end_poll(scene.sends);
	}
	pair_close(&scene.a, &scene.b);
}

TEST(overrun_raises_an_event)
{
	struct node node;

	node_open(&node, SIZE);

	struct ibv_cq_ex *cq = extend(&node, 2);

	qp_move(node.qp, IBV_QPS_ERR);
	for (int id = 0; id <= cq->cqe; id++)
		post_receive(&node, 0, 0, 8);
	expect_async_event(&node, IBV_EVENT_CQ_ERR, node.cq);
	node_close(&node);
}

TEST(bad_attributes_are_refused)
{
	struct ibv_context *context = made(context_try_open());
	struct ibv_cq_init_attr_ex invalid[] = {
		{ .cqe = 0 },
		{ .cqe = UINT32_MAX },
		{ .cqe = (uint32_t)device_limits(context).max_cqe + 1 },
		{ .cqe = 1, .comp_vector = (uint32_t)context->num_comp_vectors },
	};
	struct ibv_cq_init_attr_ex tags = { .cqe = 1, .wc_flags = IBV_WC_EX_WITH_TM_INFO };

	for (size_t i = 0; i < ARRAY_SIZE(invalid); i++)
		assert_refused(ibv_create_cq_ex(context, &invalid[i]), EINVAL);
	assert_refused(ibv_create_cq_ex(context, &tags), EOPNOTSUPP);
	assert_ok(verbs->close_device(context));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(readers_give_each_field),
		cmocka_unit_test(batch_consumes_only_what_it_visits),
		cmocka_unit_test(work_may_be_posted_inside_a_batch),
		cmocka_unit_test(timestamps_tell_when_work_ended_not_when_it_was_polled),
		cmocka_unit_test(overrun_raises_an_event),
		cmocka_unit_test(bad_attributes_are_refused),
	};

	return run_device_tests(argc, argv, tests);
}
