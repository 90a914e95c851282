/* The ibv_wr_* calls. */
#include "xrc.h"

#include <pthread.h>
#include <string.h>

enum {
	SIZE = 64 * KIB,
	LENGTH = 3 * KIB,
	IMMEDIATE = 0x5ca1ab1e,
	UD_OPS = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
	UC_OPS = UD_OPS | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
		 IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_SEND_WITH_INV,
	XRC_OPS = UC_OPS | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
		  IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
	RC_OPS = XRC_OPS | IBV_QP_EX_WITH_ATOMIC_WRITE,
};

static struct ibv_qp *try_create(const struct node *node, enum ibv_qp_type type, uint64_t ops)
{
	struct ibv_qp_init_attr_ex init = {
		.send_cq = node->cq,
		.recv_cq = node->cq,
		.cap = node_qp_defaults(node).cap,
		.qp_type = type,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = node->pd,
		.send_ops_flags = ops,
	};

	return ibv_create_qp_ex(node->context, &init);
}

static struct ibv_qp_ex *builder_open(struct node *node, enum ibv_qp_type type, uint64_t ops)
{
	node_open_as(node, type, SIZE);
	assert_ok(verbs->destroy_qp(node->qp));
	node->qp = made(try_create(node, type, ops));

	struct ibv_qp_ex *builder = made(verbs->qp_to_qp_ex(node->qp));

	assert_ptr_equal(&builder->qp_base, node->qp);
	return builder;
}

static struct ibv_qp_ex *builder_pair_open(struct node *a, struct node *b, enum ibv_qp_type type,
					   uint64_t ops)
{
	struct ibv_qp_ex *builder = builder_open(a, type, ops);

	node_open_as(b, type, SIZE);
	nodes_connect(a, b, connection_defaults());
	return builder;
}

/* Returns its argument, to be given to a builder. */
static struct ibv_qp_ex *next(struct ibv_qp_ex *qp, uint64_t id)
{
	qp->wr_id = id;
	qp->wr_flags = IBV_SEND_SIGNALED;
	return qp;
}

static void set_data(struct ibv_qp_ex *qp, const struct node *node, size_t offset, uint32_t length)
{
	ibv_wr_set_sge(qp, node->mr->lkey, (uintptr_t)node->bytes + offset, length);
	if (node->type == IBV_QPT_UD)
		ibv_wr_set_ud_addr(qp, node->ah, node->remote.qp_number, QKEY);
	if (node->type == IBV_QPT_XRC_SEND)
		ibv_wr_set_xrc_srqn(qp, (uint32_t)node->remote.srq_number);
}

static void add_send(struct ibv_qp_ex *qp, const struct node *node, uint64_t id, uint32_t length)
{
	ibv_wr_send(next(qp, id));
	set_data(qp, node, 0, length);
}

static void check_sends(struct ibv_qp_ex *qp, const struct node *a, const struct node *b)
{
	const size_t header = a->type == IBV_QPT_UD ? GRH_SIZE : 0;

	pattern_fill(a->bytes, SIZE, 1, 0);
	post_receive(b, 1, 0, SIZE / 2);
	post_receive(b, 2, SIZE / 2, SIZE / 2);
	ibv_wr_start(qp);
	add_send(qp, a, 1, KIB);
	ibv_wr_send_imm(next(qp, 2), IMMEDIATE);
	set_data(qp, a, 5, 100);
	assert_ok(ibv_wr_complete(qp));
	assert_false(expect_success(b, 1).wc_flags & IBV_WC_WITH_IMM);
	assert_int_equal(expect_success(b, 2).imm_data, IMMEDIATE);
	assert_pattern(b->bytes + header, KIB, 1, 0);
	assert_pattern(b->bytes + SIZE / 2 + header, 100, 1, 5);
	expect_success(a, 1);
	expect_success(a, 2);
}

static void check_writes(struct ibv_qp_ex *qp, const struct node *a, const struct node *b)
{
	pattern_fill(a->bytes, SIZE, 2, 0);
	post_receive(b, 3, 0, 0);
	ibv_wr_start(qp);
	ibv_wr_rdma_write(next(qp, 1), a->remote.rkey, a->remote.memory);
	set_data(qp, a, 0, LENGTH);
	ibv_wr_rdma_write_imm(next(qp, 2), a->remote.rkey, a->remote.memory + LENGTH, IMMEDIATE);
	set_data(qp, a, LENGTH, LENGTH);
	assert_ok(ibv_wr_complete(qp));
	assert_int_equal(expect_success(b, 3).imm_data, IMMEDIATE);
	assert_pattern(b->bytes, 2 * LENGTH, 2, 0);
	node_settle(b);
	assert_int_equal(expect_success(a, 1).opcode, IBV_WC_RDMA_WRITE);
	expect_success(a, 2);
}

/* After check_writes(). */
static void check_reads_and_atomics(struct ibv_qp_ex *qp, const struct node *a)
{
	const uint64_t *words = (uint64_t *)a->bytes, first = words[0];

	ibv_wr_start(qp);
	ibv_wr_atomic_fetch_add(next(qp, 1), a->remote.rkey, a->remote.memory, 5);
	set_data(qp, a, 8, 8);
	ibv_wr_atomic_cmp_swp(next(qp, 2), a->remote.rkey, a->remote.memory, first + 5, 42);
	set_data(qp, a, 16, 8);
	ibv_wr_rdma_read(next(qp, 3), a->remote.rkey, a->remote.memory);
	set_data(qp, a, 24, 8);
	assert_ok(ibv_wr_complete(qp));
	assert_int_equal(expect_success(a, 1).opcode, IBV_WC_FETCH_ADD);
	assert_int_equal(expect_success(a, 2).opcode, IBV_WC_COMP_SWAP);
	assert_int_equal(expect_success(a, 3).opcode, IBV_WC_RDMA_READ);
	assert_int_equal(words[1], first);
	assert_int_equal(words[2], first + 5);
	assert_int_equal(words[3], 42);
}

TEST(rc_moves_data_in_every_way)
{
	struct node a, b;
	struct ibv_qp_ex *qp = builder_pair_open(&a, &b, IBV_QPT_RC, RC_OPS);

	check_sends(qp, &a, &b);
	check_writes(qp, &a, &b);
	check_reads_and_atomics(qp, &a);
	pair_close(&a, &b);
}

TEST(uc_and_ud_move_data_in_their_ways)
{
	struct node a, b;
	struct ibv_qp_ex *qp = builder_pair_open(&a, &b, IBV_QPT_UC, UC_OPS);

	check_sends(qp, &a, &b);
	check_writes(qp, &a, &b);
	pair_close(&a, &b);
	check_sends(builder_pair_open(&a, &b, IBV_QPT_UD, UD_OPS), &a, &b);
	pair_close(&a, &b);
}

TEST(xrc_moves_data_in_every_way)
{
	struct node a;
	struct receiver b;
	struct ibv_qp_ex *qp = builder_open(&a, IBV_QPT_XRC_SEND, XRC_OPS);

	receiver_open(&b, PRIVATE_DOMAIN, 0, SIZE);
	nodes_connect(&a, &b.node, connection_defaults());
	check_sends(qp, &a, &b.node);
	check_writes(qp, &a, &b.node);
	check_reads_and_atomics(qp, &a);
	xrc_pair_close(&a, &b);
}

TEST(atomic_write_stores_one_aligned_word)
{
	uint64_t word = UINT64_C(0x0807060504030201);
	struct node a, b;
	struct ibv_qp_ex *qp = builder_pair_open(&a, &b, IBV_QPT_RC, RC_OPS);

	ibv_wr_start(qp);
	ibv_wr_atomic_write(next(qp, 1), a.remote.rkey, a.remote.memory + 8, &word);
	word++;
	ibv_wr_atomic_write(next(qp, 2), a.remote.rkey, a.remote.memory + 4, &word);
	assert_ok(ibv_wr_complete(qp));
	assert_int_equal(expect_success(&a, 1).opcode, IBV_WC_ATOMIC_WRITE);
	expect_status(&a, 2, IBV_WC_REM_INV_REQ_ERR);
	node_settle(&b);
	assert_int_equal(((uint64_t *)b.bytes)[0], 0);
	assert_int_equal(((uint64_t *)b.bytes)[1], word - 1);
	pair_close(&a, &b);
}

/* Over a connection to itself, so that one QP binds the window and invalidates it both ways. */
static void check_windows(enum ibv_qp_type type)
{
	struct node node;
	struct ibv_qp_ex *qp = builder_open(&node, type, UC_OPS);
	struct ibv_mr *mr = region_register(node.pd, node.bytes, SIZE,
					    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	const struct ibv_mw_bind_info range = { mr, (uintptr_t)mr->addr + SIZE / 2, LENGTH,
						IBV_ACCESS_REMOTE_WRITE };
	struct ibv_mw *mw = made(ibv_alloc_mw(node.pd, IBV_MW_TYPE_2));
	const uint32_t first = ibv_inc_rkey(mw->rkey), second = ibv_inc_rkey(first);

	node_connect(&node, node_address(&node), connection_defaults());
	pattern_fill(node.bytes, LENGTH, 1, 0);
	post_receive(&node, 9, 0, 0);
	ibv_wr_start(qp);
	ibv_wr_bind_mw(next(qp, 1), mw, first, &range);
	ibv_wr_local_inv(next(qp, 2), first);
	ibv_wr_bind_mw(next(qp, 3), mw, second, &range);
	qp->wr_flags = 0;
	ibv_wr_rdma_write(qp, second, range.addr);
	set_data(qp, &node, 0, LENGTH);
	ibv_wr_send_inv(qp, second);
	set_data(qp, &node, 0, 0);
	assert_ok(ibv_wr_complete(qp));
	assert_int_equal(expect_success(&node, 1).opcode, IBV_WC_BIND_MW);
	assert_int_equal(expect_success(&node, 2).opcode, IBV_WC_LOCAL_INV);
	expect_success(&node, 3);
	if (type == IBV_QPT_UC && on_udp()) { /* the wire has no opcode for it */
		expect_status(&node, 3, IBV_WC_LOC_QP_OP_ERR);
		await_arrivals(&node, &node);
		assert_ok(ibv_dealloc_mw(mw));
		mw = NULL;
	} else {
		assert_int_equal(expect_success(&node, 9).invalidated_rkey, second);
	}
	assert_pattern(node.bytes + SIZE / 2, LENGTH, 1, 0);
	assert_ok(verbs->dereg_mr(mr));
	if (mw)
		assert_ok(ibv_dealloc_mw(mw));
	node_close(&node);
}

TEST(windows_are_bound_and_invalidated)
{
	check_windows(IBV_QPT_RC);
	check_windows(IBV_QPT_UC);
}

TEST(lists_gather_and_inline_data_is_taken_at_once)
{
	struct node a, b;
	struct ibv_qp_ex *qp = builder_pair_open(&a, &b, IBV_QPT_RC, RC_OPS);
	uint8_t loose[QUEUE_INLINE];
	struct ibv_sge pieces[] = { piece_of(a.mr, 0, 7), piece_of(a.mr, 7, 0),
				    piece_of(a.mr, 7, QUEUE_INLINE - 7) };
	const struct ibv_data_buf parts[] = { { loose, 9 }, { loose + 9, QUEUE_INLINE - 9 } };

	pattern_fill(a.bytes, QUEUE_INLINE, 0, 0);
	ibv_wr_start(qp);
	ibv_wr_send(next(qp, 0));
	ibv_wr_set_sge_list(qp, ARRAY_SIZE(pieces), pieces);
	memset(pieces, 0, sizeof(pieces));
	pattern_fill(loose, QUEUE_INLINE, 1, 0);
	ibv_wr_send(next(qp, 1));
	ibv_wr_set_inline_data(qp, loose, QUEUE_INLINE);
	pattern_fill(loose, QUEUE_INLINE, 2, 0);
	ibv_wr_send(next(qp, 2));
	ibv_wr_set_inline_data_list(qp, ARRAY_SIZE(parts), parts);
	pattern_fill(loose, QUEUE_INLINE, 3, 0);
	assert_ok(ibv_wr_complete(qp));
	for (uint64_t id = 0; id < 3; id++) {
		post_receive(&b, id, 0, SIZE);
		assert_int_equal(expect_success(&b, id).byte_len, QUEUE_INLINE);
		assert_pattern(b.bytes, QUEUE_INLINE, id, 0);
		expect_success(&a, id);
	}
	pair_close(&a, &b);
}

TEST(nothing_runs_before_complete_or_after_abort)
{
	struct node a, b;
	struct ibv_qp_ex *qp = builder_pair_open(&a, &b, IBV_QPT_RC, RC_OPS);

	post_receive(&b, 1, 0, SIZE);
	for (int round = 0; round < 3; round++) {
		ibv_wr_start(qp);
		for (uint64_t id = 0; id < QUEUE_DEPTH; id++)
			add_send(qp, &a, id, 1);
		assert_true(stays_empty(&b));
		ibv_wr_abort(qp);
	}
	ibv_wr_start(qp);
	assert_ok(ibv_wr_complete(qp));
	transfer(&a, IBV_WR_SEND, 2);
	assert_int_equal(expect_success(&b, 1).byte_len, 2);
	check_sends(qp, &a, &b);
	pair_close(&a, &b);
}

TEST(one_bad_request_discards_its_batch)
{
	struct node a, b;
	struct ibv_qp_ex *qp = builder_pair_open(&a, &b, IBV_QPT_RC, RC_OPS);
	const struct ibv_qp_cap cap = qp_attributes(a.qp).cap;
	const struct ibv_sge pieces[QUEUE_SGES + 1] = { 0 };

	ibv_wr_start(qp);
	for (uint64_t id = 0; id < cap.max_send_wr + 2; id++)
		add_send(qp, &a, id, 1);
	assert_int_equal(ibv_wr_complete(qp), ENOMEM);

	for (int is_inline = 0; is_inline < 2; is_inline++) {
		ibv_wr_start(qp);
		add_send(qp, &a, 1, 1);
		ibv_wr_send(next(qp, 2));
		if (is_inline)
			ibv_wr_set_inline_data(qp, a.bytes, cap.max_inline_data + 1);
		else
			ibv_wr_set_sge_list(qp, ARRAY_SIZE(pieces), pieces);
		add_send(qp, &a, 3, 1);
		assert_int_not_equal(ibv_wr_complete(qp), 0);
	}
	check_sends(qp, &a, &b);

	qp_move(a.qp, IBV_QPS_ERR);
	ibv_wr_start(qp);
	add_send(qp, &a, 4, 1);
	assert_ok(ibv_wr_complete(qp));
	expect_status(&a, 4, IBV_WC_WR_FLUSH_ERR);
	qp_move(a.qp, IBV_QPS_RESET);
	ibv_wr_start(qp);
	add_send(qp, &a, 5, 1);
	assert_int_equal(ibv_wr_complete(qp), EINVAL);
	pair_close(&a, &b);
}

TEST(creation_fails_for_operations_that_the_qp_lacks)
{
	struct node node;

	node_open(&node, KIB);
	assert_null(verbs->qp_to_qp_ex(node.qp));
	assert_refused(try_create(&node, IBV_QPT_UD, UD_OPS | IBV_QP_EX_WITH_TSO), EOPNOTSUPP);
	assert_refused(try_create(&node, IBV_QPT_UD, IBV_QP_EX_WITH_RDMA_WRITE), EOPNOTSUPP);
	assert_refused(try_create(&node, IBV_QPT_UC, IBV_QP_EX_WITH_RDMA_READ), EOPNOTSUPP);
	assert_refused(try_create(&node, IBV_QPT_RC, UINT64_C(1) << 40), EOPNOTSUPP);
	node_close(&node);
}

enum { BATCH = 4, BATCHES = QUEUE_DEPTH / BATCH / 2 };

static void *post_batches(void *argument)
{
	const struct node *node = argument;
	struct ibv_qp_ex *qp = verbs->qp_to_qp_ex(node->qp);

	for (int batch = 0; batch < BATCHES; batch++) {
		ibv_wr_start(qp);
		for (uint32_t i = 0; i < BATCH; i++) {
			add_send(qp, node, i, i);
			sched_yield();
		}
		require(ibv_wr_complete(qp) == 0, "%s", adv_device_last_error());
	}
	return NULL;
}

TEST(batches_of_two_threads_do_not_mix)
{
	struct node a, b;
	pthread_t thread;

	builder_pair_open(&a, &b, IBV_QPT_RC, RC_OPS);
	for (int round = 0; round < 10; round++) {
		for (uint64_t id = 0; id < QUEUE_DEPTH; id++)
			post_receive(&b, id, 0, SIZE);
		assert_ok(pthread_create(&thread, NULL, post_batches, &a));
		post_batches(&a);
		assert_ok(pthread_join(thread, NULL));
		for (uint64_t id = 0; id < QUEUE_DEPTH; id++) {
			assert_int_equal(expect_success(&b, id).byte_len, id % BATCH);
			expect_success(&a, id % BATCH);
		}
	}
	pair_close(&a, &b);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rc_moves_data_in_every_way),
		cmocka_unit_test(uc_and_ud_move_data_in_their_ways),
		cmocka_unit_test(xrc_moves_data_in_every_way),
		cmocka_unit_test(atomic_write_stores_one_aligned_word),
		cmocka_unit_test(windows_are_bound_and_invalidated),
		cmocka_unit_test(lists_gather_and_inline_data_is_taken_at_once),
		cmocka_unit_test(nothing_runs_before_complete_or_after_abort),
		cmocka_unit_test(one_bad_request_discards_its_batch),
		cmocka_unit_test(creation_fails_for_operations_that_the_qp_lacks),
		cmocka_unit_test(batches_of_two_threads_do_not_mix),
	};

	return run_device_tests(argc, argv, tests);
}
