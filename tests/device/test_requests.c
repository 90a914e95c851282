/* Work requests: lists, queue slots, flags and what their completions say. */
#include "traffic.h"

#include <stdlib.h>
#include <string.h>

/* Returns the capacities that the device granted to `a`. */
static struct ibv_qp_cap open_with(struct node *a, struct node *b, struct ibv_qp_cap asked,
				   bool signal_all)
{
	pair_open_apart(a, b, 64 * KIB);

	struct ibv_qp_init_attr init = node_qp_defaults(a);

	init.cap = asked;
	init.sq_sig_all = signal_all;
	node_replace_qp(a, &init);
	nodes_connect(a, b, connection_defaults());
	assert_true(init.cap.max_send_wr >= asked.max_send_wr);
	assert_true(init.cap.max_recv_wr >= asked.max_recv_wr);
	assert_true(init.cap.max_send_sge >= asked.max_send_sge);
	assert_true(init.cap.max_recv_sge >= asked.max_recv_sge);
	assert_true(init.cap.max_inline_data >= asked.max_inline_data);
	return init.cap;
}

static const struct ibv_qp_cap small = { 5, 5, 2, 2, 100 };

static int post_write(const struct node *node, uint64_t id, unsigned flags)
{
	struct work work = work_for(node, IBV_WR_RDMA_WRITE, id, 0, 8);

	work.wr.send_flags = flags;
	return work_post(node, work);
}

TEST(queues_fill_to_their_reported_depth)
{
	struct node a, b;
	const struct ibv_qp_cap cap = open_with(&a, &b, small, false);

	for (uint32_t id = 0; id < cap.max_recv_wr; id++)
		post_receive(&a, id, 0, 8);
	assert_int_equal(try_receive(&a, 0, piece_of(a.mr, 0, 8)), ENOMEM);
	for (uint32_t id = 0; id < cap.max_send_wr; id++)
		assert_ok(post_write(&a, id, IBV_SEND_SIGNALED));
	assert_int_equal(post_write(&a, 0, IBV_SEND_SIGNALED), ENOMEM);
	for (uint32_t id = 0; id < cap.max_send_wr; id++)
		expect_success(&a, id);
	transfer(&a, IBV_WR_RDMA_WRITE, 8);
	pair_close(&a, &b);
}

TEST(receive_queue_may_be_empty)
{
	struct node a, b;

	open_with(&a, &b, (struct ibv_qp_cap){ .max_send_wr = 1, .max_send_sge = 1 }, false);
	deliver(&a, &b, 1, KIB);
	pair_close(&a, &b);
}

TEST(unsignalled_slots_free_with_a_later_completion)
{
	struct node a, b;
	const uint32_t depth = open_with(&a, &b, small, false).max_send_wr;

	for (uint64_t lap = 0; lap < 3; lap++) {
		for (uint32_t i = 1; i < depth; i++)
			assert_ok(post_write(&a, 100, 0));
		assert_true(stays_empty(&a));
		assert_ok(post_write(&a, lap, IBV_SEND_SIGNALED));
		assert_int_equal(post_write(&a, 100, 0), ENOMEM);
		expect_success(&a, lap);
	}
	pair_close(&a, &b);
}

TEST(signalling_for_all_overrides_the_request)
{
	struct node a, b;

	open_with(&a, &b, small, true);
	assert_ok(post_write(&a, 1, 0));
	expect_success(&a, 1);
	pair_close(&a, &b);
}

enum { LIST = 4, BAD = 2, TOO_MANY_PIECES = 1000 };

TEST(send_list_stops_at_the_first_bad_entry)
{
	struct ibv_send_wr *refused = NULL;
	struct work list[LIST];
	struct node a, b;

	open_with(&a, &b, small, false);
	for (size_t i = 0; i < LIST; i++) {
		post_receive(&b, i, 0, 8);
		list[i] = work_for(&a, IBV_WR_SEND, i, 0, 8);
		list[i].wr.sg_list = &list[i].piece;
		list[i].wr.next = i + 1 < LIST ? &list[i + 1].wr : NULL;
	}
	list[BAD].wr.num_sge = TOO_MANY_PIECES;
	assert_int_equal(ibv_post_send(a.qp, &list[0].wr, &refused), EINVAL);
	assert_ptr_equal(refused, &list[BAD].wr);
	for (size_t i = 0; i < BAD; i++) {
		expect_success(&a, i);
		expect_success(&b, i);
	}
	assert_true(stays_empty(&b));
	transfer(&a, IBV_WR_SEND, 8);
	pair_close(&a, &b);
}

TEST(receive_list_stops_at_the_first_bad_entry)
{
	struct ibv_recv_wr list[LIST], *refused = NULL;
	struct node a, b;

	open_with(&a, &b, small, false);
	for (size_t i = 0; i < LIST; i++)
		list[i] = (struct ibv_recv_wr){ i, .next = i + 1 < LIST ? &list[i + 1] : NULL };
	list[BAD].num_sge = TOO_MANY_PIECES;
	assert_int_equal(ibv_post_recv(a.qp, list, &refused), EINVAL);
	assert_ptr_equal(refused, &list[BAD]);
	qp_move(a.qp, IBV_QPS_ERR);
	for (size_t i = 0; i < BAD; i++)
		expect_status(&a, i, IBV_WC_WR_FLUSH_ERR);
	assert_true(stays_empty(&a));
	pair_close(&a, &b);
}

TEST(malformed_requests_are_refused)
{
	struct node a, b;
	const struct ibv_qp_cap cap = open_with(&a, &b, small, false);
	struct work work = work_for(&a, IBV_WR_SEND, 0, 0, cap.max_inline_data + 1);

	work.wr.send_flags |= IBV_SEND_INLINE;
	assert_int_equal(work_post(&a, work), EINVAL);
	work = work_for(&a, IBV_WR_SEND, 0, 0, 8);
	work.wr.num_sge = -1;
	assert_int_equal(work_post(&a, work), EINVAL);
	work.wr.num_sge = (int)cap.max_send_sge + 1;
	assert_int_equal(work_post(&a, work), EINVAL);
	assert_int_not_equal(work_post(&a, work_for(&a, (enum ibv_wr_opcode)200, 0, 0, 8)), 0);
	deliver(&a, &b, 1, 8);
	pair_close(&a, &b);
}

TEST(message_over_the_port_limit_fails)
{
	struct ibv_port_attr port;
	struct node a, b;

	pair_open(&a, &b, (size_t)2 * GIB); /* never touched */
	assert_ok(verbs->query_port(a.context, PORT, &port));

	/* The second sum is 0 in 32 bits. */
	const size_t halves[] = { port.max_msg_sz / 2 + 1, (size_t)2 * GIB };

	for (size_t i = 0; i < ARRAY_SIZE(halves); i++) {
		struct ibv_sge pieces[] = { piece_of(a.mr, 0, halves[i]),
					    piece_of(a.mr, 0, halves[i]) };
		struct work work = work_for(&a, IBV_WR_RDMA_WRITE, i, 0, 0);

		work.wr.sg_list = pieces;
		work.wr.num_sge = ARRAY_SIZE(pieces);
		/* Adapters refuse it at either point. */
		if (work_post(&a, work) != EINVAL)
			expect_status(&a, i, IBV_WC_LOC_LEN_ERR);
		qp_move(a.qp, IBV_QPS_RESET);
		node_connect(&a, a.remote, connection_defaults());
	}
	pair_close(&a, &b);
}

/* The receive comes late, so the device must have kept the bytes. */
static void send_inline(const struct node *a, const struct node *b, enum ibv_wr_opcode opcode,
			uint32_t length)
{
	uint8_t *unregistered = malloc(length + 1);
	struct ibv_sge pieces[] = {
		{ (uintptr_t)unregistered, length / 3, .lkey = 0 },
		{ (uintptr_t)unregistered + length / 3, length - length / 3, .lkey = 0 },
	};
	struct work work = work_for(a, opcode, length, 0, 0);

	pattern_fill(unregistered, length, length + opcode, 0);
	work.wr.sg_list = pieces;
	work.wr.num_sge = ARRAY_SIZE(pieces);
	work.wr.send_flags |= IBV_SEND_INLINE;
	node_settle(b);
	assert_ok(work_post(a, work));
	explicit_bzero(unregistered, length);
	free(unregistered);
	post_receive(b, length, 0, length);
	assert_int_equal(expect_success(b, length).byte_len, length);
	assert_pattern(b->bytes, length, length + opcode, 0);
	expect_success(a, length);
}

TEST(inline_data_is_taken_at_the_post)
{
	struct node a, b;
	const uint32_t limit = open_with(&a, &b, small, false).max_inline_data;

	for (uint32_t length = 0; length <= limit; length++) {
		send_inline(&a, &b, IBV_WR_SEND, length);
		send_inline(&a, &b, IBV_WR_RDMA_WRITE_WITH_IMM, length);
	}
	pair_close(&a, &b);
}

static const struct operation {
	enum ibv_wr_opcode opcode;
	enum ibv_wc_opcode at_requester;
	enum ibv_wc_opcode at_responder; /* 0 if it takes no receive */
	unsigned flags;
} operations[] = {
	{ IBV_WR_SEND, IBV_WC_SEND, IBV_WC_RECV, 0 },
	{ IBV_WR_SEND_WITH_IMM, IBV_WC_SEND, IBV_WC_RECV, IBV_WC_WITH_IMM },
	{ IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE, 0, 0 },
	{ IBV_WR_RDMA_READ, IBV_WC_RDMA_READ, 0, 0 },
	{ IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RDMA_WRITE, IBV_WC_RECV_RDMA_WITH_IMM,
	  IBV_WC_WITH_IMM },
};

static void check_completions(const struct node *a, const struct node *b,
			      const struct operation *operation, struct work work)
{
	const uint32_t length = work.piece.length;

	work.wr.imm_data = htobe32(0xc0ffee00 + length);
	if (operation->at_responder)
		post_receive(b, UINT64_MAX, 0, operation->at_responder == IBV_WC_RECV ? length : 0);
	assert_ok(work_post(a, work));

	struct ibv_wc wc = expect_success(a, work.wr.wr_id);

	assert_int_equal(wc.opcode, operation->at_requester);
	if (operation->opcode == IBV_WR_RDMA_READ)
		assert_int_equal(wc.byte_len, length);
	if (!operation->at_responder) {
		assert_false(completion_take(b->cq, &wc));
		return;
	}
	wc = expect_success(b, UINT64_MAX);
	assert_int_equal(wc.opcode, operation->at_responder);
	assert_int_equal(wc.byte_len, length);
	assert_int_equal(wc.wc_flags, operation->flags);
	if (operation->flags & IBV_WC_WITH_IMM)
		assert_int_equal(wc.imm_data, work.wr.imm_data);
}

TEST(completions_describe_each_operation)
{
	static const size_t lengths[] = { 0, 1, 44, 48, 49, 64 * KIB };
	struct node a, b;

	pair_open(&a, &b, 64 * KIB);
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(lengths); j++)
			check_completions(&a, &b, &operations[i],
					  work_for(&a, operations[i].opcode, ~j, 0, lengths[j]));
	}
	pair_close(&a, &b);
}

TEST(empty_requests_need_no_key)
{
	struct node a, b;

	pair_open(&a, &b, KIB);
	a.remote = (struct address){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		struct work work = work_for(&a, operations[i].opcode, i, 0, 0);

		work.wr.num_sge = 0;
		check_completions(&a, &b, &operations[i], work);
	}
	pair_close(&a, &b);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(queues_fill_to_their_reported_depth),
		cmocka_unit_test(receive_queue_may_be_empty),
		cmocka_unit_test(unsignalled_slots_free_with_a_later_completion),
		cmocka_unit_test(signalling_for_all_overrides_the_request),
		cmocka_unit_test(send_list_stops_at_the_first_bad_entry),
		cmocka_unit_test(receive_list_stops_at_the_first_bad_entry),
		cmocka_unit_test(malformed_requests_are_refused),
		cmocka_unit_test(message_over_the_port_limit_fails),
		cmocka_unit_test(inline_data_is_taken_at_the_post),
		cmocka_unit_test(completions_describe_each_operation),
		cmocka_unit_test(empty_requests_need_no_key),
	};

	return run_device_tests(argc, argv, tests);
}
