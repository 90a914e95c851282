/* What the device says about itself, its limits, and its answers to bad arguments. */
#include "support/census.h"
#include "traffic.h"

#include <stdlib.h>
#include <string.h>

TEST(device_describes_itself)
{
	int count = 0;
	struct ibv_device **list = verbs->get_device_list(&count);
	struct ibv_context *context = verbs->open_device(list[0]);
	struct ibv_device_attr attr = device_limits(context);
	struct ibv_device_attr_ex extended;

	assert_int_equal(count, 1);
	assert_null(list[1]);
	assert_string_equal(list[0]->name, "adverb0");
	assert_true(adv_device_owns(context));
	assert_true(context->num_comp_vectors >= 1);
	assert_int_not_equal(attr.node_guid, 0);
	assert_int_equal(attr.node_guid, verbs->get_device_guid(list[0]));
	assert_int_not_equal(attr.vendor_id, 0);
	assert_int_not_equal(attr.fw_ver[0], 0);
	assert_int_not_equal(attr.page_size_cap, 0);
	assert_int_equal(attr.phys_port_cnt, 1);
	assert_true(attr.device_cap_flags & IBV_DEVICE_RC_RNR_NAK_GEN);
	assert_ok(ibv_query_device_ex(context, NULL, &extended));
	assert_int_equal(extended.orig_attr.max_qp_wr, attr.max_qp_wr);
	verbs->free_device_list(list);
	assert_string_equal(context->device->name, "adverb0");
	assert_ok(verbs->close_device(context));
}

TEST(port_describes_itself)
{
	struct ibv_context *context = context_try_open();
	struct ibv_port_attr port;
	struct ibv_gid_entry entry;
	__be16 pkey;

	assert_ok(verbs->query_port(context, PORT, &port));
	assert_int_equal(port.state, IBV_PORT_ACTIVE);
	assert_int_equal(port.link_layer, IBV_LINK_LAYER_ETHERNET);
	assert_in_range(port.active_mtu, IBV_MTU_256, port.max_mtu);
	assert_true(port.max_msg_sz >= GIB);
	assert_ok(verbs->query_pkey(context, PORT, 0, &pkey));
	assert_int_equal(pkey, 0xffff);
	assert_ok(verbs->query_gid_ex(context, PORT, 0, &entry, 0));
	assert_int_equal(entry.gid_type, IBV_GID_TYPE_ROCE_V2);
	assert_int_equal(entry.port_num, PORT);

	assert_int_equal(verbs->query_gid_ex(context, PORT, (uint32_t)port.gid_tbl_len, &entry, 0),
			 EINVAL);
	assert_int_equal(verbs->query_gid_ex(context, PORT, 0, &entry, 1), EINVAL);
	assert_int_equal(verbs->query_gid_ex(context, PORT + 1, 0, &entry, 0), EINVAL);
	assert_int_equal(verbs->query_pkey(context, PORT, port.pkey_tbl_len, &pkey), -1);
	assert_int_equal(verbs->query_port(context, 0, &port), EINVAL);
	assert_int_equal(verbs->query_port(context, PORT + 1, &port), EINVAL);
	assert_ok(verbs->close_device(context));
}

TEST(every_listed_gid_carries_traffic)
{
	struct ibv_qp_attr attr = connection_defaults();
	struct ibv_port_attr port;
	struct node a, b;

	pair_open_apart(&a, &b, KIB);
	assert_ok(verbs->query_port(a.context, PORT, &port));
	for (uint32_t index = 0; index < (uint32_t)port.gid_tbl_len; index++) {
		if (!route_through(a.context, index, &attr.ah_attr))
			continue;
		nodes_connect(&a, &b, attr);
		deliver(&a, &b, index, KIB);
		qp_move(a.qp, IBV_QPS_RESET);
		qp_move(b.qp, IBV_QPS_RESET);
	}
	assert_true(attr.ah_attr.is_global);
	pair_close(&a, &b);
}

TEST(raw_packet_qps_are_refused)
{
	struct node node;

	node_open(&node, KIB);

	struct ibv_qp_init_attr init = node_qp_defaults(&node);

	init.qp_type = IBV_QPT_RAW_PACKET;
	assert_refused(verbs->create_qp(node.pd, &init), EOPNOTSUPP);
	node_close(&node);
}

TEST(queue_sizes_work_up_to_the_limit)
{
	struct node node;

	node_open(&node, KIB);

	const struct ibv_device_attr limits = device_limits(node.context);
	struct ibv_qp_init_attr init;
	const struct {
		uint32_t *size;
		int limit;
	} sizes[] = {
		{ &init.cap.max_send_wr, limits.max_qp_wr },
		{ &init.cap.max_recv_wr, limits.max_qp_wr },
		{ &init.cap.max_send_sge, limits.max_sge },
		{ &init.cap.max_recv_sge, limits.max_sge },
	};

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		init = node_qp_defaults(&node);
		*sizes[i].size = (uint32_t)sizes[i].limit;
		node_replace_qp(&node, &init);
		assert_int_equal(*sizes[i].size, sizes[i].limit);
		++*sizes[i].size;
		assert_refused(verbs->create_qp(node.pd, &init), EINVAL);
	}
	init = node_qp_defaults(&node);
	init.cap.max_inline_data = MIB;
	assert_refused(verbs->create_qp(node.pd, &init), EINVAL);

	node_replace_cq(&node, limits.max_cqe);
	assert_int_equal(node.cq->cqe, limits.max_cqe);
	assert_refused(verbs->create_cq(node.context, limits.max_cqe + 1, NULL, NULL, 0), EINVAL);
	assert_int_equal(verbs->resize_cq(node.cq, limits.max_cqe + 1), EINVAL);
	node_close(&node);
}

TEST(srq_sizes_work_up_to_the_limit)
{
	struct node node;

	node_open(&node, KIB);

	const struct ibv_device_attr limits = device_limits(node.context);
	const struct ibv_srq_attr largest[] = {
		{ .max_wr = (uint32_t)limits.max_srq_wr, .max_sge = 1 },
		{ .max_wr = 1, .max_sge = (uint32_t)limits.max_srq_sge },
	};

	for (size_t i = 0; i < ARRAY_SIZE(largest); i++) {
		struct ibv_srq_init_attr init = { .attr = largest[i] };
		struct ibv_srq *srq = verbs->create_srq(node.pd, &init);

		assert_non_null(srq);
		assert_ok(verbs->destroy_srq(srq));
		init.attr.max_wr = largest[i].max_wr + 1;
		init.attr.max_sge = largest[i].max_sge + 1;
		assert_refused(verbs->create_srq(node.pd, &init), EINVAL);
	}
	node_close(&node);
}

enum kind { KIND_PD, KIND_MR, KIND_CQ, KIND_SRQ, KIND_QP, KINDS };

static void *create(const struct node *node, enum kind kind)
{
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = 1, .max_sge = 1 } };
	struct ibv_qp_init_attr qp = node_qp_defaults(node);

	qp.cap = (struct ibv_qp_cap){ .max_send_wr = 1 };
	switch (kind) {
	case KIND_PD:
		return verbs->alloc_pd(node->context);
	case KIND_MR:
		return verbs->reg_mr_iova2(node->pd, node->bytes, 1, 0, FULL_ACCESS);
	case KIND_CQ:
		return verbs->create_cq(node->context, 1, NULL, NULL, 0);
	case KIND_SRQ:
		return verbs->create_srq(node->pd, &srq);
	default:
		return verbs->create_qp(node->pd, &qp);
	}
}

static int destroy(void *object, enum kind kind)
{
	switch (kind) {
	case KIND_PD:
		return verbs->dealloc_pd(object);
	case KIND_MR:
		return verbs->dereg_mr(object);
	case KIND_CQ:
		return verbs->destroy_cq(object);
	case KIND_SRQ:
		return verbs->destroy_srq(object);
	default:
		return verbs->destroy_qp(object);
	}
}

static void exhaust(const struct node *node, enum kind kind, int room)
{
	void **objects = calloc((size_t)room, sizeof(*objects));

	for (int i = 0; i < room; i++) {
		objects[i] = create(node, kind);
		require(objects[i], "object %d of kind %u: %s", i, kind, adv_device_last_error());
		if (kind == KIND_QP)
			assert_in_range(((struct ibv_qp *)objects[i])->qp_num, 2, 0xffffff);
	}
	assert_refused(create(node, kind), ENOMEM);
	assert_ok(destroy(objects[0], kind));
	objects[0] = create(node, kind);
	assert_non_null(objects[0]);
	for (int i = 0; i < room; i++)
		assert_ok(destroy(objects[i], kind));
	free(objects);
}

TEST(object_counts_work_up_to_the_limit)
{
	struct node node;

	node_open(&node, KIB);

	const struct ibv_device_attr limits = device_limits(node.context);

	/* The node holds one of each but the SRQ. */
	exhaust(&node, KIND_PD, limits.max_pd - 1);
	exhaust(&node, KIND_MR, limits.max_mr - 1);
	exhaust(&node, KIND_CQ, limits.max_cq - 1);
	exhaust(&node, KIND_SRQ, limits.max_srq);
	exhaust(&node, KIND_QP, limits.max_qp - 1);
	node_close(&node);
}

TEST(bad_arguments_are_refused)
{
	struct node a, b;

	pair_open_apart(&a, &b, KIB);
	assert_refused(verbs->create_cq(a.context, 0, NULL, NULL, 0), EINVAL);
	assert_refused(verbs->create_cq(a.context, -1, NULL, NULL, 0), EINVAL);
	assert_refused(verbs->create_cq(a.context, 1, NULL, NULL, -1), EINVAL);
	assert_refused(verbs->create_cq(a.context, 1, NULL, NULL, a.context->num_comp_vectors),
		       EINVAL);
	assert_refused(verbs->create_cq(a.context, 1, NULL, b.channel, 0), EINVAL);
	assert_int_equal(verbs->resize_cq(a.cq, 0), EINVAL);
	assert_refused(verbs->create_srq(a.pd, &(struct ibv_srq_init_attr){ 0 }), EINVAL);

	struct ibv_cq *const queues[][2] = {
		{ NULL, a.cq }, { a.cq, NULL }, { b.cq, a.cq }, { a.cq, b.cq }
	};
	struct ibv_qp_init_attr init = node_qp_defaults(&a);

	for (size_t i = 0; i < ARRAY_SIZE(queues); i++) {
		init.send_cq = queues[i][0];
		init.recv_cq = queues[i][1];
		assert_refused(verbs->create_qp(a.pd, &init), EINVAL);
	}
	assert_int_not_equal(adv_device_last_error()[0], 0);
	pair_close(&a, &b);
}

TEST(bad_registrations_are_refused)
{
	static const unsigned bad_rights[] = { IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_ATOMIC,
					       1U << 19 };
	struct node node;

	node_open(&node, KIB);
	for (size_t i = 0; i < ARRAY_SIZE(bad_rights); i++) {
		assert_refused(verbs->reg_mr_iova2(node.pd, node.bytes, KIB, 0, bad_rights[i]),
			       EINVAL);
		assert_refused(adv_device_alloc_mr(node.pd, KIB, bad_rights[i]), EINVAL);
	}
	assert_refused(verbs->reg_mr_iova2(node.pd, node.bytes, SIZE_MAX, 0, 0), EINVAL);
	assert_refused(verbs->reg_mr_iova2(node.pd, node.bytes, KIB, UINT64_MAX - 8, 0), EINVAL);
	assert_null(adv_device_alloc_mr(node.pd, SIZE_MAX, 0));
	/* Optional rights are ignored, not refused. */
	assert_ok(verbs->dereg_mr(region_register(node.pd, node.bytes, KIB,
						  FULL_ACCESS | IBV_ACCESS_RELAXED_ORDERING)));
	node_close(&node);
}

TEST(objects_in_use_stay_intact)
{
	struct node a, b;

	pair_open(&a, &b, KIB);
	assert_int_equal(verbs->dealloc_pd(a.pd), EBUSY);
	assert_int_equal(verbs->destroy_cq(a.cq), EBUSY);
	assert_int_equal(verbs->destroy_comp_channel(a.channel), EBUSY);
	assert_ok(ibv_req_notify_cq(a.cq, 0));
	deliver(&b, &a, 1, KIB);
	expect_cq_event(&a);

	static const enum kind users[] = { KIND_MR, KIND_SRQ, KIND_QP };
	struct node other = a;

	for (size_t i = 0; i < ARRAY_SIZE(users); i++) {
		other.pd = verbs->alloc_pd(a.context);

		void *user = create(&other, users[i]);

		assert_int_equal(verbs->dealloc_pd(other.pd), EBUSY);
		assert_ok(destroy(user, users[i]));
		assert_ok(verbs->dealloc_pd(other.pd));
	}
	pair_close(&a, &b);
}

TEST(bad_settings_fail_the_open_and_are_named)
{
	static const char *const names[] = { "ADVERB_COPY", "ADVERB_ALLOW_PTRACE" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		setenv(names[i], "sideways", 1);

		struct ibv_context *context = context_try_open();
		int code = errno;

		unsetenv(names[i]);
		assert_null(context);
		assert_int_equal(code, EINVAL);
		assert_non_null(strstr(adv_device_last_error(), names[i]));
	}
}

TEST(closing_leaves_nothing_behind)
{
	const struct census before = census_take();
	struct node a, b;

	pair_open(&a, &b, MIB);
	deliver(&a, &b, 1, MIB);
	transfer(&b, IBV_WR_RDMA_READ, MIB);
	pair_close(&a, &b);
	census_await(before);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(device_describes_itself),
		cmocka_unit_test(port_describes_itself),
		cmocka_unit_test(every_listed_gid_carries_traffic),
		cmocka_unit_test(raw_packet_qps_are_refused),
		cmocka_unit_test(queue_sizes_work_up_to_the_limit),
		cmocka_unit_test(srq_sizes_work_up_to_the_limit),
		cmocka_unit_test(object_counts_work_up_to_the_limit),
		cmocka_unit_test(bad_arguments_are_refused),
		cmocka_unit_test(bad_registrations_are_refused),
		cmocka_unit_test(objects_in_use_stay_intact),
		cmocka_unit_test(bad_settings_fail_the_open_and_are_named),
		cmocka_unit_test(closing_leaves_nothing_behind),
	};

	return run_device_tests(argc, argv, tests);
}
