/* Atomic operations on a peer's memory. */
#include "traffic.h"

enum { SIZE = 4 * KIB, WORD = sizeof(uint64_t), RIVALS = 3, ADDS = 40 * QUEUE_DEPTH, TURNS = 40 };

static uint64_t *words_of(const struct node *node)
{
	node_settle(node);
	return (uint64_t *)node->bytes;
}

static void set_word(const struct node *node, size_t index, uint64_t value)
{
	words_of(node)[index] = value;
	node_settle(node);
}

/* These two work on word 0, and return what it held. */
static uint64_t fetch_and_add(const struct node *node, uint64_t addend)
{
	struct work work = work_for(node, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 0, WORD);

	work.wr.wr.atomic.compare_add = addend;
	assert_ok(work_post(node, work));

	const struct ibv_wc wc = expect_success(node, 1);

	assert_int_equal(wc.opcode, IBV_WC_FETCH_ADD);
	assert_int_equal(wc.byte_len, WORD);
	return words_of(node)[0];
}

static uint64_t compare_and_swap(const struct node *node, uint64_t compare, uint64_t swap)
{
	struct work work = work_for(node, IBV_WR_ATOMIC_CMP_AND_SWP, 2, 0, WORD);

	work.wr.wr.atomic.compare_add = compare;
	work.wr.wr.atomic.swap = swap;
	assert_ok(work_post(node, work));
	assert_int_equal(expect_success(node, 2).opcode, IBV_WC_COMP_SWAP);
	return words_of(node)[0];
}

static void open_warm(struct node *a, struct node *b)
{
	pair_open(a, b, SIZE);
	warm_up(a, IBV_WR_RDMA_WRITE, SIZE);
}

TEST(operations_use_all_64_bits_in_host_order)
{
	const uint64_t high = UINT64_C(0x0102030400000000);
	struct node a, b;

	open_warm(&a, &b);
	assert_int_equal(device_limits(a.context).atomic_cap, IBV_ATOMIC_HCA);
	set_word(&b, 0, UINT32_MAX);
	set_word(&b, 1, 5);
	assert_int_equal(fetch_and_add(&a, high + 1), UINT32_MAX);
	assert_int_equal(fetch_and_add(&a, -(UINT64_C(1) << 32)), high + UINT32_MAX + 1);
	assert_int_equal(compare_and_swap(&a, 0, 7), high);
	assert_int_equal(compare_and_swap(&a, high, UINT64_MAX), high);
	assert_int_equal(fetch_and_add(&a, 3), UINT64_MAX);
	assert_int_equal(words_of(&b)[0], 2);
	assert_int_equal(words_of(&b)[1], 5);
	assert_true(stays_empty(&b));
	pair_close(&a, &b);
}

TEST(result_may_be_unaligned)
{
	const uint64_t value = UINT64_C(0x1122334455667788);
	struct node a, b;

	open_warm(&a, &b);
	set_word(&b, 0, value);

	struct work work = work_for(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 0, WORD);

	work.piece.addr += 3;
	assert_ok(work_post(&a, work));
	expect_success(&a, 1);
	assert_memory_equal(a.bytes + 3, &value, WORD);
	pair_close(&a, &b);
}

static void post_at_word_0(const struct node *node, enum ibv_wr_opcode opcode, size_t local_word)
{
	struct work work = work_for(node, opcode, local_word, 0, WORD);

	work.piece.addr += local_word * WORD;
	assert_ok(work_post(node, work));
}

TEST(atomics_keep_their_place_among_writes_and_reads)
{
	struct node a, b;

	open_warm(&a, &b);
	for (uint64_t round = 0; round < 200; round++) {
		set_word(&a, 1, round * 10);
		post_at_word_0(&a, IBV_WR_RDMA_WRITE, 1);
		post_at_word_0(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 2);
		post_at_word_0(&a, IBV_WR_RDMA_READ, 3);
		for (uint64_t id = 1; id <= 3; id++)
			expect_success(&a, id);
		assert_int_equal(words_of(&a)[2], round * 10);
		assert_int_equal(words_of(&a)[3], round * 10 + 1);
	}
	pair_close(&a, &b);
}

TEST(retries_of_a_neighbour_repeat_no_atomic)
{
	struct node a, b;

	open_warm(&a, &b);
	post_at_word_0(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 1);
	post(&a, IBV_WR_SEND, 0, 0, 0);
	post_at_word_0(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 2);
	expect_success(&a, 1);
	while (device_counter(a.context, "rnr_retries") < 3)
		assert_true(stays_empty(&a));
	assert_int_equal(words_of(&b)[0], 1);
	post_receive(&b, 0, 0, 0);
	expect_success(&a, 0);
	expect_success(&a, 2);
	assert_int_equal(words_of(&a)[2], 1);
	assert_int_equal(words_of(&b)[0], 2);
	pair_close(&a, &b);
}

enum violation {
	MISALIGNED,
	QP_LACKS_RIGHT,
	UNKNOWN_KEY,
	REGION_LACKS_RIGHT,
	PAST_END,
	VIOLATIONS
};

static void violate(enum ibv_wr_opcode opcode, enum violation violation)
{
	static const uint8_t zeroes[SIZE];
	const bool is_invalid = violation <= QP_LACKS_RIGHT;
	struct ibv_qp_attr rights = { .qp_access_flags =
					      REMOTE_ACCESS & ~IBV_ACCESS_REMOTE_ATOMIC };
	struct node a, b;

	open_warm(&a, &b);

	struct ibv_mr *lesser = region_register(b.pd, b.bytes, SIZE,
						FULL_ACCESS & ~(unsigned)IBV_ACCESS_REMOTE_ATOMIC);
	struct ibv_mr *shorter = region_register(b.pd, b.bytes, WORD - 1, FULL_ACCESS);
	const uint32_t keys[VIOLATIONS] = { b.mr->rkey, b.mr->rkey, ~b.mr->rkey, lesser->rkey,
					    shorter->rkey };
	struct work work = work_for(&a, opcode, violation, 0, WORD);

	work.wr.wr.atomic.compare_add = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	work.wr.wr.atomic.swap = 1;
	work.wr.wr.atomic.rkey = keys[violation];
	if (violation == MISALIGNED)
		work.wr.wr.atomic.remote_addr += WORD / 2;
	if (violation == QP_LACKS_RIGHT)
		assert_ok(verbs->modify_qp(b.qp, &rights, IBV_QP_ACCESS_FLAGS));
	assert_ok(work_post(&a, work));
	expect_status(&a, violation, is_invalid ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_ACCESS_ERR);
	expect_async_event(&b, is_invalid ? IBV_EVENT_QP_REQ_ERR : IBV_EVENT_QP_ACCESS_ERR, b.qp);
	assert_int_equal(qp_state(a.qp), IBV_QPS_ERR);
	assert_int_equal(qp_state(b.qp), IBV_QPS_ERR);
	assert_memory_equal(b.bytes, zeroes, SIZE);
	assert_ok(verbs->dereg_mr(lesser));
	assert_ok(verbs->dereg_mr(shorter));
	pair_close(&a, &b);
}

TEST(target_checks_alignment_and_rights)
{
	for (enum violation violation = 0; violation < VIOLATIONS; violation++) {
		violate(IBV_WR_ATOMIC_FETCH_AND_ADD, violation);
		violate(IBV_WR_ATOMIC_CMP_AND_SWP, violation);
	}
}

TEST(result_needs_eight_writable_bytes)
{
	struct node a, b;

	open_warm(&a, &b);

	struct ibv_mr *read_only = region_register(a.pd, a.bytes, SIZE, 0);
	struct work work = work_for(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 0, WORD);
	struct work is_inline = work;

	is_inline.wr.send_flags |= IBV_SEND_INLINE;
	assert_int_equal(work_post(&a, is_inline), EINVAL);
	set_word(&b, 0, 9);
	work.piece.lkey = read_only->lkey;
	assert_ok(work_post(&a, work));
	expect_status(&a, 1, IBV_WC_LOC_PROT_ERR);
	assert_int_equal(words_of(&a)[0], 0);
	assert_ok(verbs->dereg_mr(read_only));
	pair_close(&a, &b);

	open_warm(&a, &b);
	post(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 2, 0, WORD - 1);
	expect_status(&a, 2, IBV_WC_LOC_LEN_ERR);
	assert_int_equal(words_of(&b)[0], 0);
	pair_close(&a, &b);
}

/* Runs rivals against one region, whose owner calls no verb meanwhile. */
static void contend(void (*rival)(struct peer *parent, void *unused), struct node *target,
		    struct peer rivals[RIVALS])
{
	struct node links[RIVALS];

	for (size_t i = 0; i < RIVALS; i++)
		rivals[i] = peer_start(rival, NULL);
	node_open(target, SIZE);
	for (size_t i = 0; i < RIVALS; i++) {
		struct ibv_qp_init_attr init = node_qp_defaults(target);

		links[i] = *target;
		links[i].qp = made(verbs->create_qp(target->pd, &init));
		node_connect_to_peer(&links[i], &rivals[i]);
	}
	for (size_t i = 0; i < RIVALS; i++)
		peer_signal(&rivals[i]);
	for (size_t i = 0; i < RIVALS; i++)
		peer_await(&rivals[i]);
	for (size_t i = 0; i < RIVALS; i++)
		assert_ok(verbs->destroy_qp(links[i].qp));
}

static void rival_open(struct node *node, struct peer *parent)
{
	node_open(node, ADDS * WORD);
	node_connect_to_peer(node, parent);
	warm_up(node, IBV_WR_RDMA_READ, SIZE);
	peer_await(parent);
}

static void draw_tickets(struct peer *parent, void *unused)
{
	struct node node;

	(void)unused;
	rival_open(&node, parent);
	for (size_t i = 0; i < ADDS + QUEUE_DEPTH; i++) {
		if (i >= QUEUE_DEPTH)
			expect_success(&node, i - QUEUE_DEPTH);
		if (i < ADDS)
			post_at_word_0(&node, IBV_WR_ATOMIC_FETCH_AND_ADD, i);
	}
	peer_signal(parent);
	peer_send(parent, node.bytes, ADDS * WORD);
	node_close(&node);
}

TEST(rivals_each_draw_different_tickets)
{
	static uint64_t tickets[ADDS];
	static bool drawn[RIVALS * ADDS];
	struct peer rivals[RIVALS];
	struct node target;

	contend(draw_tickets, &target, rivals);
	assert_int_equal(words_of(&target)[0], RIVALS * ADDS);
	for (size_t i = 0; i < RIVALS; i++) {
		peer_receive(&rivals[i], tickets, sizeof(tickets));
		peer_join(&rivals[i]);
		for (size_t j = 0; j < ADDS; j++) {
			assert_in_range(tickets[j], j ? tickets[j - 1] + 1 : 0, RIVALS * ADDS - 1);
			assert_false(drawn[tickets[j]]);
			drawn[tickets[j]] = true;
		}
	}
	node_close(&target);
}

/* Word 0 is a lock, and word 1 a counter that is read and written back under it. */
static void count_under_lock(struct peer *parent, void *unused)
{
	const int64_t deadline = clock_after(TEST_PATIENCE);
	struct node node;

	(void)unused;
	rival_open(&node, parent);
	for (int turn = 0; turn < TURNS; turn++) {
		while (compare_and_swap(&node, 0, node.qp->qp_num) != 0)
			require(clock_now() < deadline, "the lock is never free");
		post(&node, IBV_WR_RDMA_READ, 3, WORD, WORD);
		expect_success(&node, 3);
		words_of(&node)[1]++;
		post(&node, IBV_WR_RDMA_WRITE, 4, WORD, WORD);
		expect_success(&node, 4);
		assert_int_equal(compare_and_swap(&node, node.qp->qp_num, 0), node.qp->qp_num);
	}
	peer_signal(parent);
	node_close(&node);
}

TEST(compare_and_swap_makes_a_lock)
{
	struct peer rivals[RIVALS];
	struct node target;

	contend(count_under_lock, &target, rivals);
	assert_int_equal(words_of(&target)[1], RIVALS * TURNS);
	for (size_t i = 0; i < RIVALS; i++)
		peer_join(&rivals[i]);
	node_close(&target);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(operations_use_all_64_bits_in_host_order),
		cmocka_unit_test(result_may_be_unaligned),
		cmocka_unit_test(atomics_keep_their_place_among_writes_and_reads),
		cmocka_unit_test(retries_of_a_neighbour_repeat_no_atomic),
		cmocka_unit_test(target_checks_alignment_and_rights),
		cmocka_unit_test(result_needs_eight_writable_bytes),
		cmocka_unit_test(rivals_each_draw_different_tickets),
		cmocka_unit_test(compare_and_swap_makes_a_lock),
	};

	return run_device_tests(argc, argv, tests);
}
