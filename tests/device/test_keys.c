/* Every access checks its key, domain, bounds and rights, and a refused one touches nothing. */
#include "traffic.h"

enum { SIZE = 64 * KIB, OURS = 1, THEIRS = 2 };

static const size_t lengths[] = { 8, SIZE };

enum violation {
	UNKNOWN_KEY,
	DEAD_KEY,
	OTHER_DOMAIN,
	BEFORE_START,
	PAST_END,
	WRAPPING_ADDRESS,
	REGION_LACKS_RIGHT,
	VIOLATIONS,
};

/* A place in a region that breaks one rule, and what must be released afterwards. */
struct trap {
	uint64_t address;
	uint32_t lkey, rkey;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
};

static struct trap trap_set(const struct node *node, enum violation violation, size_t length,
			    unsigned right)
{
	struct trap trap = { (uintptr_t)node->bytes, .lkey = node->mr->lkey, node->mr->rkey };

	switch (violation) {
	case UNKNOWN_KEY:
		trap.lkey = ~trap.lkey;
		trap.rkey = ~trap.rkey;
		return trap;
	case BEFORE_START:
		trap.address--;
		return trap;
	case PAST_END:
		trap.address += SIZE - length + 1;
		return trap;
	case WRAPPING_ADDRESS:
		trap.address = UINT64_MAX - length / 2;
		return trap;
	case OTHER_DOMAIN:
		trap.pd = verbs->alloc_pd(node->context);
		trap.mr = region_register(trap.pd, node->bytes, SIZE, FULL_ACCESS);
		break;
	case REGION_LACKS_RIGHT:
		trap.mr = region_register(node->pd, node->bytes, SIZE, FULL_ACCESS & ~right);
		break;
	default:
		trap.mr = region_register(node->pd, node->bytes, SIZE, FULL_ACCESS);
	}
	trap.lkey = trap.mr->lkey;
	trap.rkey = trap.mr->rkey;
	if (violation == DEAD_KEY) {
		/* The same memory again, which must not bring the old key back. */
		assert_ok(verbs->dereg_mr(trap.mr));
		trap.mr = region_register(node->pd, node->bytes, SIZE, FULL_ACCESS);
	}
	return trap;
}

static void trap_clear(const struct trap *trap)
{
	if (trap->mr)
		assert_ok(verbs->dereg_mr(trap->mr));
	if (trap->pd)
		assert_ok(verbs->dealloc_pd(trap->pd));
}

static void mark_memory(const struct node *a, const struct node *b)
{
	node_settle(b);
	pattern_fill(a->bytes, SIZE, OURS, 0);
	pattern_fill(b->bytes, SIZE, THEIRS, 0);
	node_settle(a);
	node_settle(b);
}

static void open_marked(struct node *a, struct node *b)
{
	pair_open(a, b, SIZE);
	warm_up(a, IBV_WR_RDMA_WRITE, SIZE);
	mark_memory(a, b);
}

static void close_intact(struct node *a, struct node *b)
{
	assert_int_equal(qp_state(a->qp), IBV_QPS_ERR);
	node_settle(b);
	assert_pattern(a->bytes, SIZE, OURS, 0);
	assert_pattern(b->bytes, SIZE, THEIRS, 0);
	pair_close(a, b);
}

static unsigned right_for(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
}

static void violate_remote(enum ibv_wr_opcode opcode, enum violation violation, size_t length)
{
	struct node a, b;

	open_marked(&a, &b);

	struct trap trap = trap_set(&b, violation, length, right_for(opcode));
	struct work work = work_for(&a, opcode, violation, 0, length);

	work.wr.wr.rdma.remote_addr = trap.address;
	work.wr.wr.rdma.rkey = trap.rkey;
	post_receive(&b, 0, 0, 0);
	assert_ok(work_post(&a, work));
	expect_status(&a, violation, IBV_WC_REM_ACCESS_ERR);
	if (opcode == IBV_WR_RDMA_WRITE_WITH_IMM && (!on_udp() || length <= KIB)) {
		expect_status(&b, 0, IBV_WC_LOC_ACCESS_ERR);
	} else { /* on a wire, only the last packet tells of immediate data */
		expect_status(&b, 0, IBV_WC_WR_FLUSH_ERR);
		expect_async_event(&b, IBV_EVENT_QP_ACCESS_ERR, b.qp);
	}
	assert_int_equal(qp_state(b.qp), IBV_QPS_ERR);
	trap_clear(&trap);
	close_intact(&a, &b);
}

static void violate_local(enum ibv_wr_opcode opcode, enum violation violation, size_t length)
{
	struct node a, b;

	if (violation == REGION_LACKS_RIGHT && opcode != IBV_WR_RDMA_READ)
		return; /* reading local memory takes no right */
	open_marked(&a, &b);

	struct trap trap = trap_set(&a, violation, length, FULL_ACCESS);
	struct work work = work_for(&a, opcode, violation, 0, length);

	work.piece.addr = trap.address;
	work.piece.lkey = trap.lkey;
	post_receive(&b, 0, 0, SIZE);
	assert_ok(work_post(&a, work));
	expect_status(&a, violation, IBV_WC_LOC_PROT_ERR);
	/* The answer to a read is checked piece by piece. The earlier ones land within the region.
	 */
	if (opcode == IBV_WR_RDMA_READ && violation == PAST_END && length == SIZE) {
		assert_pattern(a.bytes, 1, OURS, 0);
		pattern_fill(a.bytes, SIZE, OURS, 0);
	}
	trap_clear(&trap);
	close_intact(&a, &b);
}

static void violate_receive(enum ibv_wr_opcode opcode, enum violation violation, size_t length)
{
	struct node a, b;

	open_marked(&a, &b);

	struct trap trap = trap_set(&b, violation, length, FULL_ACCESS);

	assert_ok(try_receive(&b, violation,
			      (struct ibv_sge){ trap.address, (uint32_t)length, trap.lkey }));
	post(&a, opcode, violation, 0, length);
	expect_status(&b, violation, IBV_WC_LOC_PROT_ERR);
	expect_status(&a, violation, IBV_WC_REM_OP_ERR);
	/* Only a send's last packet tells its length. The earlier ones land within the region. */
	if (on_udp() && violation == PAST_END && length == SIZE) {
		assert_pattern(b.bytes, 1, THEIRS, 0);
		assert_pattern(b.bytes + 1, SIZE - KIB, OURS, 0);
		pattern_fill(b.bytes, 1 + SIZE - KIB, THEIRS, 0);
	}
	trap_clear(&trap);
	close_intact(&a, &b);
}

static void violate_each(void (*violate)(enum ibv_wr_opcode, enum violation, size_t),
			 enum ibv_wr_opcode opcode)
{
	for (enum violation violation = 0; violation < VIOLATIONS; violation++) {
		for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
			violate(opcode, violation, lengths[i]);
	}
}

TEST(writes_check_the_remote_key)
{
	violate_each(violate_remote, IBV_WR_RDMA_WRITE);
	violate_each(violate_remote, IBV_WR_RDMA_WRITE_WITH_IMM);
}

TEST(reads_check_the_remote_key)
{
	violate_each(violate_remote, IBV_WR_RDMA_READ);
}

TEST(requests_check_the_local_key)
{
	violate_each(violate_local, IBV_WR_SEND);
	violate_each(violate_local, IBV_WR_RDMA_WRITE);
	violate_each(violate_local, IBV_WR_RDMA_READ);
}

TEST(receives_check_the_local_key)
{
	violate_each(violate_receive, IBV_WR_SEND);
}

static const enum ibv_wr_opcode one_sided[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };

TEST(rights_of_the_qp_count_too)
{
	for (size_t i = 0; i < ARRAY_SIZE(one_sided); i++) {
		struct ibv_qp_attr attr = { .qp_access_flags = right_for(one_sided[1 - i]) };
		struct node a, b;

		open_marked(&a, &b);
		assert_ok(verbs->modify_qp(b.qp, &attr, IBV_QP_ACCESS_FLAGS));
		post(&a, one_sided[i], 1, 0, SIZE);

		enum ibv_wc_status status = completion_await(a.cq).status;

		/* Adapters differ. */
		assert_true(status == IBV_WC_REM_INV_REQ_ERR || status == IBV_WC_REM_ACCESS_ERR);
		close_intact(&a, &b);
	}
}

/* The requester has used the region, so whatever it remembers of it is put to the test. */
static void open_with_used_region(struct node *a, struct node *b, struct node *used,
				  enum ibv_wr_opcode opcode)
{
	pair_open(a, b, SIZE);
	*used = *b;
	used->mr = region_create(b->pd, SIZE, IBV_ACCESS_LOCAL_WRITE | right_for(opcode));
	used->bytes = used->mr->addr;
	a->remote = node_address(used);
	warm_up(a, opcode, SIZE);
	mark_memory(a, b);
}

TEST(used_key_dies_on_deregistration)
{
	for (size_t i = 0; i < ARRAY_SIZE(one_sided); i++) {
		struct node a, b, used;

		open_with_used_region(&a, &b, &used, one_sided[i]);
		region_destroy(used.mr);
		post(&a, one_sided[i], 1, 0, SIZE);
		expect_status(&a, 1, IBV_WC_REM_ACCESS_ERR);
		close_intact(&a, &b);
	}
}

TEST(used_key_gains_no_other_right)
{
	for (size_t i = 0; i < ARRAY_SIZE(one_sided); i++) {
		struct node a, b, used;

		open_with_used_region(&a, &b, &used, one_sided[i]);
		mark_memory(&a, &used);
		post(&a, one_sided[1 - i], 1, 0, SIZE);
		expect_status(&a, 1, IBV_WC_REM_ACCESS_ERR);
		assert_pattern(used.bytes, SIZE, THEIRS, 0);
		region_destroy(used.mr);
		close_intact(&a, &b);
	}
}

TEST(send_longer_than_its_receive_fails_both)
{
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		const size_t room = lengths[i] - 1;
		struct node a, b;

		open_marked(&a, &b);
		post_receive(&b, 1, 0, room);
		post(&a, IBV_WR_SEND, 2, 0, lengths[i]);
		expect_status(&b, 1, IBV_WC_LOC_LEN_ERR);
		expect_status(&a, 2, IBV_WC_REM_INV_REQ_ERR);
		assert_pattern(b.bytes + room, SIZE - room, THEIRS, room);
		pair_close(&a, &b);
	}
}

TEST(regions_are_addressed_by_their_iova)
{
	enum { SKIPPED = 101, LENGTH = SIZE / 2, LOCAL_IOVA = 0x5000, INSIDE = 7 };
	struct node a, b;

	open_marked(&a, &b);

	struct ibv_mr *source = verbs->reg_mr_iova2(a.pd, a.bytes, SIZE, LOCAL_IOVA, 0);
	struct ibv_mr *sink =
		verbs->reg_mr_iova2(b.pd, b.bytes + SKIPPED, SIZE - SKIPPED, 0, FULL_ACCESS);
	struct work work = work_for(&a, IBV_WR_RDMA_WRITE, 1, 0, LENGTH);

	work.piece = (struct ibv_sge){ LOCAL_IOVA + 1, LENGTH, source->lkey };
	work.wr.wr.rdma.remote_addr = INSIDE;
	work.wr.wr.rdma.rkey = sink->rkey;
	assert_ok(work_post(&a, work));
	expect_success(&a, 1);
	assert_ok(verbs->dereg_mr(source));
	assert_ok(verbs->dereg_mr(sink));
	assert_pattern(b.bytes, SKIPPED + INSIDE, THEIRS, 0);
	assert_pattern(b.bytes + SKIPPED + INSIDE, LENGTH, OURS, 1);
	pair_close(&a, &b);
}

TEST(atomic_takes_effect_before_its_local_key_is_checked)
{
	struct node a, b;

	pair_open(&a, &b, KIB);

	struct work work = work_for(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 0, 8);

	work.piece.lkey ^= 0x55;
	assert_ok(work_post(&a, work));
	expect_status(&a, 1, IBV_WC_LOC_PROT_ERR);
	node_settle(&b);
	assert_int_equal(*(uint64_t *)b.mr->addr, 1);
	pair_close(&a, &b);
}

TEST(key_that_cannot_be_invalidated_fails_the_receive)
{
	struct node a, b;

	pair_open(&a, &b, KIB);

	struct work work = work_for(&a, IBV_WR_SEND_WITH_INV, 1, 0, 8);

	work.wr.invalidate_rkey = b.mr->rkey;
	post_receive(&b, 2, 0, 8);
	post_receive(&b, 3, 0, 8);
	assert_ok(work_post(&a, work));
	expect_status(&a, 1, IBV_WC_REM_INV_REQ_ERR);
	expect_status(&b, 2, IBV_WC_REM_INV_REQ_ERR);
	expect_status(&b, 3, IBV_WC_WR_FLUSH_ERR);
	pair_close(&a, &b);
}

TEST(qp_takes_any_access_flags)
{
	struct ibv_qp_attr attr = connection_defaults();
	struct node a, b;

	attr.qp_access_flags = UINT32_MAX;
	pair_open_apart(&a, &b, KIB);
	nodes_connect(&a, &b, attr);
	transfer(&a, IBV_WR_RDMA_WRITE, KIB);
	pair_close(&a, &b);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(writes_check_the_remote_key),
		cmocka_unit_test(reads_check_the_remote_key),
		cmocka_unit_test(requests_check_the_local_key),
		cmocka_unit_test(receives_check_the_local_key),
		cmocka_unit_test(rights_of_the_qp_count_too),
		cmocka_unit_test(used_key_dies_on_deregistration),
		cmocka_unit_test(used_key_gains_no_other_right),
		cmocka_unit_test(send_longer_than_its_receive_fails_both),
		cmocka_unit_test(regions_are_addressed_by_their_iova),
		cmocka_unit_test(atomic_takes_effect_before_its_local_key_is_checked),
		cmocka_unit_test(key_that_cannot_be_invalidated_fails_the_receive),
		cmocka_unit_test(qp_takes_any_access_flags),
	};

	return run_device_tests(argc, argv, tests);
}
