/* Memory windows, and the ways to invalidate them. */
#include "flood.h"

#include "support/prng.h"

#include <string.h>

enum { SIZE = 256 * KIB, START = 4 * KIB + 8, SPAN = 128 * KIB, OURS = 1, THEIRS = 2, BIND = 77 };

static const enum ibv_mw_type types[] = { IBV_MW_TYPE_1, IBV_MW_TYPE_2 };

/* The owner's region has no remote rights of its own. */
struct scene {
	struct node guest, owner;
	struct ibv_mw *mw;
	struct ibv_mw_bind_info range;
	uint32_t key; /* of the last bind */
};

static void add_window(struct scene *scene, enum ibv_mw_type type)
{
	struct node *owner = &scene->owner;

	region_destroy(owner->mr);
	owner->mr = region_create(owner->pd, SIZE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	owner->bytes = owner->mr->addr;
	pattern_fill(owner->bytes, SIZE, THEIRS, 0);
	scene->mw = made(ibv_alloc_mw(owner->pd, type));
	scene->key = scene->mw->rkey;
	scene->range = (struct ibv_mw_bind_info){ owner->mr, (uintptr_t)owner->bytes + START, SPAN,
						  REMOTE_ACCESS };
}

static void scene_open(struct scene *scene, enum ibv_mw_type type)
{
	pair_open(&scene->guest, &scene->owner, SIZE);
	pattern_fill(scene->guest.bytes, SIZE, OURS, 0);
	add_window(scene, type);
}

static void scene_close(struct scene *scene)
{
	if (scene->mw)
		assert_ok(ibv_dealloc_mw(scene->mw));
	pair_close(&scene->guest, &scene->owner);
}

static void reconnect(struct scene *scene)
{
	const struct address window = scene->guest.remote;

	qp_move(scene->guest.qp, IBV_QPS_RESET);
	qp_move(scene->owner.qp, IBV_QPS_RESET);
	nodes_connect(&scene->guest, &scene->owner, connection_defaults());
	scene->guest.remote = window;
}

/* Also points the guest at the window. */
static int post_bind(struct scene *scene)
{
	int ret;

	if (scene->mw->type == IBV_MW_TYPE_1) {
		struct ibv_mw_bind bind = { BIND, IBV_SEND_SIGNALED, scene->range };

		ret = ibv_bind_mw(scene->owner.qp, scene->mw, &bind);
		scene->key = scene->mw->rkey;
	} else {
		struct work work = work_for(&scene->owner, IBV_WR_BIND_MW, BIND, 0, 0);

		work.wr.num_sge = 0;
		work.wr.bind_mw.mw = scene->mw;
		work.wr.bind_mw.rkey = scene->key = ibv_inc_rkey(scene->key);
		work.wr.bind_mw.bind_info = scene->range;
		ret = work_post(&scene->owner, work);
	}
	scene->guest.remote.rkey = scene->key;
	scene->guest.remote.memory =
		scene->range.mw_access_flags & IBV_ACCESS_ZERO_BASED ? 0 : scene->range.addr;
	return ret;
}

static void bind_window(struct scene *scene)
{
	require(post_bind(scene) == 0, "%s", adv_device_last_error());
	assert_int_equal(expect_success(&scene->owner, BIND).opcode, IBV_WC_BIND_MW);
}

static void scene_open_bound(struct scene *scene, enum ibv_mw_type type)
{
	scene_open(scene, type);
	bind_window(scene);
	/* A direct path, if windows have one, is in use from here on. */
	for (int i = 0; i < 3; i++) {
		post(&scene->guest, IBV_WR_RDMA_READ, 1, SPAN - 8 * KIB, 8 * KIB);
		expect_success(&scene->guest, 1);
	}
}

static void post_invalidation(const struct node *node, enum ibv_wr_opcode opcode, uint32_t key)
{
	struct work work = work_for(node, opcode, opcode, 0, 8);

	work.wr.num_sge = opcode == IBV_WR_SEND_WITH_INV;
	work.wr.invalidate_rkey = key;
	assert_ok(work_post(node, work));
}

static void unbind_window(struct scene *scene)
{
	if (scene->mw->type == IBV_MW_TYPE_2) {
		post_invalidation(&scene->owner, IBV_WR_LOCAL_INV, scene->key);
		assert_int_equal(expect_success(&scene->owner, IBV_WR_LOCAL_INV).opcode,
				 IBV_WC_LOCAL_INV);
		return;
	}

	struct ibv_mw_bind nothing = { .wr_id = BIND, .send_flags = IBV_SEND_SIGNALED };

	assert_ok(ibv_bind_mw(scene->owner.qp, scene->mw, &nothing));
	expect_success(&scene->owner, BIND);
}

static void expect_no_access(const struct scene *scene, enum ibv_wr_opcode opcode, size_t length)
{
	post(&scene->guest, opcode, 1, 0, length);
	expect_status(&scene->guest, 1, IBV_WC_REM_ACCESS_ERR);
	expect_async_event(&scene->owner, IBV_EVENT_QP_ACCESS_ERR, scene->owner.qp);
	node_settle(&scene->owner);
	assert_pattern(scene->owner.bytes, SIZE, THEIRS, 0);
}

static void use_window(const struct scene *scene)
{
	const struct node *guest = &scene->guest, *owner = &scene->owner;
	uint64_t first;

	node_settle(owner);
	transfer(guest, IBV_WR_RDMA_READ, SPAN);
	assert_pattern(guest->bytes, SPAN, THEIRS, START);
	memcpy(&first, guest->bytes, sizeof(first));
	transfer(guest, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	node_settle(owner);
	assert_int_equal(*(uint64_t *)(owner->bytes + START), first + 1);
	pattern_fill(guest->bytes, SPAN, OURS, 0);
	node_settle(owner);
	transfer(guest, IBV_WR_RDMA_WRITE, SPAN);
	node_settle(owner);
	assert_pattern(owner->bytes, START, THEIRS, 0);
	assert_pattern(owner->bytes + START, SPAN, OURS, 0);
	assert_pattern(owner->bytes + START + SPAN, SIZE - START - SPAN, THEIRS, START + SPAN);
	pattern_fill(owner->bytes, SIZE, THEIRS, 0);
	node_settle(owner);
}

TEST(window_opens_part_of_a_region)
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		struct scene scene;

		scene_open_bound(&scene, types[i]);

		const struct ibv_device_attr limits = device_limits(scene.owner.context);

		assert_true(limits.max_mw > 0 && limits.device_cap_flags & IBV_DEVICE_MEM_WINDOW);
		use_window(&scene);
		scene_close(&scene);
	}
}

TEST(zero_based_window_counts_from_its_start)
{
	struct scene scene;

	scene_open(&scene, IBV_MW_TYPE_2);
	scene.range.mw_access_flags |= IBV_ACCESS_ZERO_BASED;
	bind_window(&scene);
	use_window(&scene);
	expect_no_access(&scene, IBV_WR_RDMA_WRITE, SPAN + 1);
	scene_close(&scene);
}

enum violation {
	NEVER_BOUND,
	BEFORE_START,
	PAST_END,
	NO_RIGHT,
	UNBOUND,
	REBOUND,
	FREED,
	VIOLATIONS
};

static void violate(enum ibv_mw_type type, enum violation violation, enum ibv_wr_opcode opcode)
{
	struct scene scene;
	struct address *target = &scene.guest.remote;

	(violation == NEVER_BOUND ? scene_open : scene_open_bound)(&scene, type);

	const uint32_t first_key = scene.key;

	switch (violation) {
	case NEVER_BOUND:
		*target = (struct address){ .memory = scene.range.addr, .rkey = first_key };
		break;
	case BEFORE_START:
		target->memory--;
		break;
	case PAST_END:
		target->memory++;
		break;
	case NO_RIGHT:
		unbind_window(&scene);
		scene.range.mw_access_flags = opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_WRITE
									 : IBV_ACCESS_REMOTE_READ;
		bind_window(&scene);
		break;
	case UNBOUND:
		unbind_window(&scene);
		break;
	case REBOUND:
		if (type == IBV_MW_TYPE_2)
			unbind_window(&scene);
		bind_window(&scene);
		use_window(&scene);
		target->rkey = first_key;
		break;
	default:
		assert_ok(ibv_dealloc_mw(scene.mw));
		scene.mw = NULL;
	}
	expect_no_access(&scene, opcode, SPAN);
	scene_close(&scene);
}

TEST(window_checks_its_key_bounds_and_rights)
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		for (enum violation violation = 0; violation < VIOLATIONS; violation++) {
			violate(types[i], violation, IBV_WR_RDMA_WRITE);
			violate(types[i], violation, IBV_WR_RDMA_READ);
		}
	}
}

TEST(only_type_2_is_tied_to_its_qp)
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		struct scene scene, other;

		scene_open_bound(&scene, types[i]);
		node_open_beside(&other.guest, &scene.guest, SIZE);
		node_open_beside(&other.owner, &scene.owner, SIZE);
		nodes_connect(&other.guest, &other.owner, connection_defaults());
		other.guest.remote = scene.guest.remote;
		other.owner.bytes = scene.owner.bytes;
		if (types[i] == IBV_MW_TYPE_1)
			use_window(&other);
		else
			expect_no_access(&other, IBV_WR_RDMA_WRITE, SPAN);
		use_window(&scene);
		node_close_beside(&other.guest);
		node_close_beside(&other.owner);
		scene_close(&scene);
	}
}

TEST(window_key_is_no_local_key)
{
	struct scene scene;

	scene_open_bound(&scene, IBV_MW_TYPE_1);

	struct work work = work_for(&scene.owner, IBV_WR_RDMA_WRITE, 1, START, 8);

	work.piece.lkey = scene.key;
	assert_ok(work_post(&scene.owner, work));
	expect_status(&scene.owner, 1, IBV_WC_LOC_PROT_ERR);
	scene_close(&scene);
}

enum bad_bind { NOT_BINDABLE, NOT_WRITABLE, STARTS_EARLY, ENDS_LATE, WRAPS, OTHER_PD, BAD_BINDS };

static void bind_badly(enum ibv_mw_type type, enum bad_bind fault)
{
	static const unsigned lacks[BAD_BINDS] = { IBV_ACCESS_MW_BIND, IBV_ACCESS_LOCAL_WRITE };
	struct scene scene;

	scene_open(&scene, type);

	struct ibv_pd *other_pd = made(verbs->alloc_pd(scene.owner.context));
	struct ibv_mr *mr = region_register(
		fault == OTHER_PD ? other_pd : scene.owner.pd, scene.owner.bytes + START, SPAN,
		(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND) & ~lacks[fault]);

	scene.range.mr = mr;
	scene.range.addr -= fault == STARTS_EARLY;
	scene.range.addr += fault == ENDS_LATE;
	if (fault == WRAPS)
		scene.range.length = UINT64_MAX - START;
	/* Adapters differ in how early they notice. */
	if (post_bind(&scene) == 0) {
		expect_status(&scene.owner, BIND, IBV_WC_MW_BIND_ERR);
		assert_int_equal(qp_state(scene.owner.qp), IBV_QPS_ERR);
		reconnect(&scene);
	}
	expect_no_access(&scene, IBV_WR_RDMA_WRITE, 8);
	assert_ok(verbs->dereg_mr(mr));
	assert_ok(verbs->dealloc_pd(other_pd));
	scene_close(&scene);
}

TEST(bad_binds_fail_and_open_nothing)
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		for (enum bad_bind fault = 0; fault < BAD_BINDS; fault++)
			bind_badly(types[i], fault);
	}
}

TEST(type_2_must_be_invalidated_before_the_next_bind)
{
	struct scene scene;

	scene_open_bound(&scene, IBV_MW_TYPE_2);
	for (int round = 0; round < 300; round++) { /* the key's low byte wraps */
		unbind_window(&scene);
		bind_window(&scene);
		transfer(&scene.guest, IBV_WR_RDMA_READ, 8);
	}
	assert_ok(post_bind(&scene));
	expect_status(&scene.owner, BIND, IBV_WC_MW_BIND_ERR);
	scene_close(&scene);
}

TEST(bind_waits_its_turn_and_can_be_flushed)
{
	for (size_t i = 0; i < 2 * ARRAY_SIZE(types); i++) {
		const bool flush = i % 2;
		struct scene scene;

		scene_open(&scene, types[i / 2]);
		post(&scene.owner, IBV_WR_SEND, 1, 0, 0); /* which finds no receive yet */
		assert_ok(post_bind(&scene));
		post(&scene.owner, IBV_WR_SEND, 2, 0, 0);
		assert_true(stays_empty(&scene.owner));
		if (flush) {
			qp_move(scene.owner.qp, IBV_QPS_ERR);
		} else {
			post_receive(&scene.guest, 1, 0, 0);
			post_receive(&scene.guest, 2, 0, 0);
			expect_success(&scene.guest, 1);
			expect_success(&scene.guest, 2);
			use_window(&scene);
		}

		const enum ibv_wc_status status = flush ? IBV_WC_WR_FLUSH_ERR : IBV_WC_SUCCESS;

		expect_status(&scene.owner, 1, status);
		expect_status(&scene.owner, BIND, status);
		expect_status(&scene.owner, 2, status);
		scene_close(&scene);
	}
}

TEST(send_invalidates_after_earlier_writes)
{
	struct scene scene;

	scene_open_bound(&scene, IBV_MW_TYPE_2);
	pattern_fill(scene.guest.bytes, SPAN, OURS, 0);
	post_receive(&scene.owner, 5, 0, 8);
	post(&scene.guest, IBV_WR_RDMA_WRITE, 1, 0, SPAN);
	post_invalidation(&scene.guest, IBV_WR_SEND_WITH_INV, scene.key);

	const struct ibv_wc wc = expect_success(&scene.owner, 5);

	assert_int_equal(wc.opcode, IBV_WC_RECV);
	assert_int_equal(wc.wc_flags, IBV_WC_WITH_INV);
	assert_int_equal(wc.invalidated_rkey, scene.key);
	assert_pattern(scene.owner.bytes, 8, OURS, 0);
	assert_pattern(scene.owner.bytes + START, SPAN, OURS, 0);
	expect_success(&scene.guest, 1);
	assert_int_equal(expect_success(&scene.guest, IBV_WR_SEND_WITH_INV).opcode, IBV_WC_SEND);
	pattern_fill(scene.owner.bytes, SIZE, THEIRS, 0);
	expect_no_access(&scene, IBV_WR_RDMA_WRITE, SPAN);
	reconnect(&scene);
	bind_window(&scene);
	use_window(&scene);
	scene_close(&scene);
}

/* The keys of a type 1 window, of a region and of nothing, from either side. */
TEST(other_keys_cannot_be_invalidated)
{
	for (size_t i = 0; i < 6; i++) {
		struct scene scene;

		scene_open_bound(&scene, IBV_MW_TYPE_1);

		const uint32_t keys[] = { scene.key, scene.owner.mr->rkey, ~scene.key };

		if (i % 2) {
			post_invalidation(&scene.owner, IBV_WR_LOCAL_INV, keys[i / 2]);
		} else {
			post_receive(&scene.owner, 5, SIZE - 8, 8);
			post_invalidation(&scene.guest, IBV_WR_SEND_WITH_INV, keys[i / 2]);
			assert_int_not_equal(completion_await(scene.guest.cq).status,
					     IBV_WC_SUCCESS);
		}
		assert_int_not_equal(completion_await(scene.owner.cq).status, IBV_WC_SUCCESS);
		assert_int_equal(qp_state(scene.owner.qp), IBV_QPS_ERR);
		pattern_fill(scene.owner.bytes, SIZE, THEIRS, 0);
		reconnect(&scene);
		use_window(&scene);
		scene_close(&scene);
	}
}

TEST(window_holds_its_region_and_its_domain)
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		struct scene scene;

		scene_open_bound(&scene, types[i]);
		assert_int_equal(verbs->dereg_mr(scene.owner.mr), EBUSY);
		use_window(&scene);
		unbind_window(&scene);
		region_destroy(scene.owner.mr);
		scene.owner.mr = NULL;

		struct ibv_pd *pd = made(verbs->alloc_pd(scene.owner.context));
		struct ibv_mw *mw = made(ibv_alloc_mw(pd, types[i]));

		assert_refused(ibv_alloc_mw(pd, (enum ibv_mw_type)3), EINVAL);
		assert_int_equal(verbs->dealloc_pd(pd), EBUSY);
		assert_ok(ibv_dealloc_mw(mw));
		assert_ok(verbs->dealloc_pd(pd));
		scene_close(&scene);
	}
}

static void write_until_failure(struct peer *parent, void *unused)
{
	struct node node;
	struct flood flood = { &node, .opcode = IBV_WR_RDMA_WRITE, .length = SPAN };

	(void)unused;
	node_open(&node, SIZE);
	node_connect_to_peer(&node, parent);
	peer_receive(parent, &node.remote, sizeof(node.remote));
	transfer(&node, IBV_WR_RDMA_WRITE, SPAN);
	peer_signal(parent);
	flood_until_failure(&flood);
	node_close(&node);
}

TEST(unbinding_shuts_out_a_stopped_writer)
{
	struct prng prng = prng_seeded();

	for (size_t round = 0; round < 8; round++) {
		struct peer writer = peer_start(write_until_failure, NULL);
		struct scene scene = { 0 };

		node_open(&scene.owner, SIZE);
		node_connect_to_peer(&scene.owner, &writer);
		add_window(&scene, types[round % ARRAY_SIZE(types)]);
		bind_window(&scene);
		peer_send(&writer, &scene.guest.remote, sizeof(struct address));
		peer_await(&writer);
		pause_for((int64_t)prng_below(&prng, MILLISECOND));
		peer_stop(&writer);
		unbind_window(&scene);
		pattern_fill(scene.owner.bytes, SIZE, THEIRS, 0);
		peer_continue(&writer);
		peer_join(&writer);
		assert_pattern(scene.owner.bytes, SIZE, THEIRS, 0);
		assert_ok(ibv_dealloc_mw(scene.mw));
		node_close(&scene.owner);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(window_opens_part_of_a_region),
		cmocka_unit_test(zero_based_window_counts_from_its_start),
		cmocka_unit_test(window_checks_its_key_bounds_and_rights),
		cmocka_unit_test(only_type_2_is_tied_to_its_qp),
		cmocka_unit_test(window_key_is_no_local_key),
		cmocka_unit_test(bad_binds_fail_and_open_nothing),
		cmocka_unit_test(type_2_must_be_invalidated_before_the_next_bind),
		cmocka_unit_test(bind_waits_its_turn_and_can_be_flushed),
		cmocka_unit_test(send_invalidates_after_earlier_writes),
		cmocka_unit_test(other_keys_cannot_be_invalidated),
		cmocka_unit_test(window_holds_its_region_and_its_domain),
		cmocka_unit_test(unbinding_shuts_out_a_stopped_writer),
	};

	return run_device_tests(argc, argv, tests);
}
