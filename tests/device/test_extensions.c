/* On-demand paging, thread and parent domains, device memory and FLUSH. */
#include "traffic.h"
#include "util/flush.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SIZE = 64 * KIB, ON_DEMAND = FULL_ACCESS | IBV_ACCESS_ON_DEMAND };

static void aim(struct node *node, uint64_t address, uint32_t rkey)
{
	node->remote.memory = address;
	node->remote.rkey = rkey;
}

TEST(region_on_demand_follows_what_is_mapped_later)
{
	uint8_t *bytes = pages_apart(SIZE);
	struct node a, b;

	pair_open(&a, &b, SIZE);
	munmap(bytes, SIZE);

	struct ibv_mr *mr = region_register(b.pd, bytes, SIZE, ON_DEMAND);

	assert_ptr_equal(
		mmap(bytes, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
		bytes);
	aim(&a, (uintptr_t)bytes, mr->rkey);
	pattern_fill(a.bytes, SIZE, 1, 0);
	transfer(&a, IBV_WR_RDMA_WRITE, SIZE);
	node_settle(&b);
	assert_pattern(bytes, SIZE, 1, 0);
	munmap(bytes, SIZE);
	post(&a, IBV_WR_RDMA_READ, 1, 0, 8);
	expect_status(&a, 1, IBV_WC_REM_ACCESS_ERR);
	assert_ok(verbs->dereg_mr(mr));
	pair_close(&a, &b);
}

TEST(implicit_region_covers_every_address)
{
	uint64_t word = 42;
	struct node a, b;

	pair_open(&a, &b, KIB);
	deliver(&a, &b, 1, 8);

	struct ibv_mr *all = region_register(a.pd, NULL, SIZE_MAX, ON_DEMAND);
	struct work work = work_for(&a, IBV_WR_SEND, 1, 0, 8);

	work.piece = (struct ibv_sge){ (uintptr_t)&word, sizeof(word), all->lkey };
	post_receive(&b, 1, 0, 8);
	assert_ok(work_post(&a, work));
	expect_success(&a, 1);
	expect_success(&b, 1);
	assert_memory_equal(b.bytes, &word, sizeof(word));
	work.piece.addr = 64;
	assert_ok(work_post(&a, work));
	expect_status(&a, 1, IBV_WC_LOC_PROT_ERR);
	assert_ok(verbs->dereg_mr(all));
	pair_close(&a, &b);
}

static int prefetch(struct ibv_pd *pd, struct ibv_sge sge)
{
	return ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, IBV_ADVISE_MR_FLAG_FLUSH,
			     &sge, 1);
}

TEST(advice_brings_pages_in_or_says_why_not)
{
	uint8_t *bytes = pages_apart(SIZE), resident = 0;
	struct node node;

	node_open(&node, KIB);

	struct ibv_mr *mr = region_register(node.pd, bytes, SIZE, ON_DEMAND);
	struct ibv_mr *to_read = region_register(node.pd, bytes, SIZE, IBV_ACCESS_ON_DEMAND);

	assert_ok(mincore(bytes, 1, &resident));
	assert_false(resident & 1);
	assert_ok(prefetch(node.pd, piece_of(mr, 0, SIZE)));
	assert_ok(mincore(bytes, 1, &resident));
	assert_true(resident & 1);
	assert_int_equal(prefetch(node.pd, piece_of(mr, 1, SIZE)), EFAULT);
	assert_int_equal(prefetch(node.pd, piece_of(to_read, 0, 1)), EPERM);
	assert_int_equal(prefetch(node.pd, piece_of(node.mr, 0, 1)), EINVAL);
	assert_int_equal(prefetch(node.pd, (struct ibv_sge){ .length = 1 }), ENOENT);
	munmap(bytes, SIZE);
	assert_int_equal(prefetch(node.pd, piece_of(mr, 0, 1)), EFAULT);
	assert_ok(verbs->dereg_mr(to_read));
	assert_ok(verbs->dereg_mr(mr));
	node_close(&node);
}

static void *allocate(struct ibv_pd *pd, void *count, size_t size, size_t alignment, uint64_t type)
{
	(void)pd, (void)type;
	++*(int *)count;
	return aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
}

static void release(struct ibv_pd *pd, void *count, void *bytes, uint64_t type)
{
	(void)pd, (void)type;
	--*(int *)count;
	free(bytes);
}

TEST(parent_domain_protects_as_its_pd_and_holds_what_it_is_made_of)
{
	struct node a, b;
	int buffers = 0;

	pair_open_apart(&a, &b, KIB);

	struct ibv_td *td = made(ibv_alloc_td(a.context, &(struct ibv_td_init_attr){ 0 }));
	struct ibv_parent_domain_init_attr attr = {
		a.pd,
		td,
		IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
		allocate,
		release,
		&buffers
	};
	struct ibv_pd *parent = made(ibv_alloc_parent_domain(a.context, &attr));
	struct ibv_qp_init_attr init = node_qp_defaults(&a);

	assert_ok(verbs->destroy_qp(a.qp));
	a.qp = made(verbs->create_qp(parent, &init));
	assert_int_equal(buffers, 1);
	nodes_connect(&a, &b, connection_defaults());
	deliver(&a, &b, 1, KIB);
	transfer(&b, IBV_WR_RDMA_READ, KIB);
	assert_int_equal(verbs->dealloc_pd(parent), EBUSY);
	assert_int_equal(ibv_dealloc_td(td), EBUSY);
	assert_ok(verbs->destroy_qp(a.qp));
	a.qp = NULL;
	assert_int_equal(buffers, 0);
	attr.pd = parent;
	assert_refused(ibv_alloc_parent_domain(a.context, &attr), EINVAL);
	assert_ok(verbs->dealloc_pd(parent));
	assert_ok(ibv_dealloc_td(td));
	pair_close(&a, &b);
}

TEST(device_memory_is_reached_by_copies_and_by_peers)
{
	struct ibv_device_attr_ex limits;
	uint8_t copy[KIB];
	struct node a, b;

	pair_open(&a, &b, KIB);
	assert_ok(ibv_query_device_ex(b.context, NULL, &limits));

	struct ibv_alloc_dm_attr all = { .length = limits.max_dm_size };
	struct ibv_dm *dm = made(ibv_alloc_dm(b.context, &all));
	struct ibv_mr *mr =
		made(ibv_reg_dm_mr(b.pd, dm, KIB, KIB, FULL_ACCESS | IBV_ACCESS_ZERO_BASED));

	assert_refused(ibv_alloc_dm(b.context, &all), ENOMEM);
	assert_refused(ibv_reg_dm_mr(b.pd, dm, 0, KIB, FULL_ACCESS), EINVAL);
	assert_refused(ibv_reg_dm_mr(b.pd, dm, 4, all.length, IBV_ACCESS_ZERO_BASED), EINVAL);
	assert_int_equal(ibv_memcpy_from_dm(copy, dm, all.length, 4), EFAULT);
	assert_int_equal(ibv_memcpy_from_dm(copy, dm, 1, 4), EINVAL);
	aim(&a, 0, mr->rkey);
	pattern_fill(copy, KIB, 1, 0);
	assert_ok(ibv_memcpy_to_dm(dm, KIB, copy, KIB));
	node_settle(&b);
	transfer(&a, IBV_WR_RDMA_READ, KIB);
	assert_pattern(a.bytes, KIB, 1, 0);
	pattern_fill(a.bytes, KIB, 2, 0);
	transfer(&a, IBV_WR_RDMA_WRITE, KIB);
	node_settle(&b);
	assert_ok(ibv_memcpy_from_dm(copy, dm, KIB, KIB));
	assert_pattern(copy, KIB, 2, 0);
	assert_int_equal(ibv_free_dm(dm), EBUSY);
	assert_ok(verbs->dereg_mr(mr));
	assert_ok(ibv_free_dm(dm));
	pair_close(&a, &b);
}

struct flush {
	unsigned qp_access, mr_access;
	size_t length;
	uint8_t type, level;
	enum ibv_wc_status status;
};

/* ibv_wr_flush(), which the oldest headers that we build with lack. */
static int post_flush(const struct node *node, const struct flush *flush)
{
	struct ibv_qp_ex *qp = made(verbs->qp_to_qp_ex(node->qp));
	void (*wr_flush)(struct ibv_qp_ex *, uint32_t, uint64_t, size_t, uint8_t, uint8_t);

	memcpy(&wr_flush, (char *)qp + offsetof(struct ibv_qp_ex, wr_atomic_write) + sizeof(void *),
	       sizeof(wr_flush));
	ibv_wr_start(qp);
	qp->wr_id = 1;
	qp->wr_flags = IBV_SEND_SIGNALED;
	wr_flush(qp, node->remote.rkey, node->remote.memory, flush->length, flush->type,
		 flush->level);
	return ibv_wr_complete(qp);
}

static void try_flush(const struct flush *flush)
{
	struct ibv_qp_attr attr = connection_defaults();
	struct node a, b;

	pair_open_apart(&a, &b, SIZE);

	struct ibv_mr *mr = region_register(b.pd, b.bytes, SIZE, FULL_ACCESS | flush->mr_access);
	struct ibv_qp_init_attr_ex init = {
		.send_cq = a.cq,
		.recv_cq = a.cq,
		.cap = node_qp_defaults(&a).cap,
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = a.pd,
		.send_ops_flags = QP_WITH_FLUSH,
	};

	assert_ok(verbs->destroy_qp(a.qp));
	a.qp = made(ibv_create_qp_ex(a.context, &init));
	attr.qp_access_flags |= flush->qp_access;
	nodes_connect(&a, &b, attr);
	aim(&a, (uintptr_t)b.bytes, mr->rkey);
	assert_int_equal(post_flush(&a, &(struct flush){ .type = 0 }), EINVAL);
	assert_ok(post_flush(&a, flush));
	assert_int_equal(expect_status(&a, 1, flush->status).opcode, COMPLETION_FLUSH);
	if (flush->status == IBV_WC_SUCCESS)
		deliver(&a, &b, 2, SIZE);
	assert_ok(verbs->dereg_mr(mr));
	pair_close(&a, &b);
}

TEST(flush_checks_rights_and_range)
{
	enum { GLOBAL = ACCESS_FLUSH_GLOBAL, BOTH = GLOBAL | ACCESS_FLUSH_PERSISTENT };
	static const struct flush flushes[] = {
		{ GLOBAL, GLOBAL, SIZE, 1, 0, IBV_WC_SUCCESS },
		{ GLOBAL, GLOBAL, SIZE + 1, 1, 1, IBV_WC_SUCCESS },
		{ GLOBAL, GLOBAL, SIZE + 1, 1, 0, IBV_WC_REM_ACCESS_ERR },
		{ GLOBAL, 0, SIZE, 1, 0, IBV_WC_REM_ACCESS_ERR },
		{ BOTH, GLOBAL, SIZE, 2, 0, IBV_WC_REM_ACCESS_ERR },
		{ 0, GLOBAL, SIZE, 1, 0, IBV_WC_REM_INV_REQ_ERR },
	};

	for (size_t i = 0; i < ARRAY_SIZE(flushes); i++)
		try_flush(&flushes[i]);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(region_on_demand_follows_what_is_mapped_later),
		cmocka_unit_test(implicit_region_covers_every_address),
		cmocka_unit_test(advice_brings_pages_in_or_says_why_not),
		cmocka_unit_test(parent_domain_protects_as_its_pd_and_holds_what_it_is_made_of),
		cmocka_unit_test(device_memory_is_reached_by_copies_and_by_peers),
		cmocka_unit_test(flush_checks_rights_and_range),
	};

	return run_device_tests(argc, argv, tests);
}
