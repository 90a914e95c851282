/* What can be registered, how it is addressed, and changing a registration. */
#include "traffic.h"

#include <sys/mman.h>
#include <unistd.h>

enum { SIZE = 128 * KIB, HALF = SIZE / 2, OURS = 1, THEIRS = 2 };

/* `b` offers `mr`, which covers the first half of its memory. */
struct scene {
	struct node a, b;
	struct ibv_mr *mr;
};

static void mark_memory(const struct scene *scene)
{
	node_settle(&scene->b);
	pattern_fill(scene->a.bytes, SIZE, OURS, 0);
	pattern_fill(scene->b.bytes, SIZE, THEIRS, 0);
	node_settle(&scene->b);
}

static void scene_open(struct scene *scene, unsigned access)
{
	pair_open(&scene->a, &scene->b, SIZE);
	warm_up(&scene->a, IBV_WR_RDMA_WRITE, SIZE);
	scene->mr = region_register(scene->b.pd, scene->b.bytes, HALF, access);
	scene->a.remote.rkey = scene->mr->rkey;
	mark_memory(scene);
}

static void scene_close(struct scene *scene)
{
	assert_ok(verbs->dereg_mr(scene->mr));
	pair_close(&scene->a, &scene->b);
}

static void expect_write_at(const struct scene *scene, size_t offset)
{
	transfer(&scene->a, IBV_WR_RDMA_WRITE, HALF);
	node_settle(&scene->b);
	assert_pattern(scene->b.bytes + offset, HALF, OURS, 0);
	assert_pattern(scene->b.bytes + HALF - offset, HALF, THEIRS, HALF - offset);
	mark_memory(scene);
}

static void expect_write_refused(const struct scene *scene)
{
	post(&scene->a, IBV_WR_RDMA_WRITE, 1, 0, HALF);
	expect_status(&scene->a, 1, IBV_WC_REM_ACCESS_ERR);
	node_settle(&scene->b);
	assert_pattern(scene->b.bytes, SIZE, THEIRS, 0);
}

static void change(struct scene *scene, int what, struct ibv_pd *pd, void *bytes, int access)
{
	require(verbs->rereg_mr(scene->mr, what, pd, bytes, bytes ? HALF : 0, access) == 0, "%s",
		adv_device_last_error());
	scene->a.remote.rkey = scene->mr->rkey;
}

TEST(rights_can_be_given_and_taken)
{
	struct scene scene;

	scene_open(&scene, IBV_ACCESS_LOCAL_WRITE);
	change(&scene, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, FULL_ACCESS);
	expect_write_at(&scene, 0);
	change(&scene, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, IBV_ACCESS_REMOTE_READ);
	transfer(&scene.a, IBV_WR_RDMA_READ, 8);
	expect_write_refused(&scene);
	scene_close(&scene);
}

TEST(region_can_move)
{
	struct scene scene;

	scene_open(&scene, FULL_ACCESS);
	expect_write_at(&scene, 0);
	change(&scene, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, scene.b.bytes + HALF, 0);
	assert_ptr_equal(scene.mr->addr, scene.b.bytes + HALF);
	assert_int_equal(scene.mr->length, HALF);
	scene.a.remote.memory += HALF;
	expect_write_at(&scene, HALF);
	scene.a.remote.memory -= HALF;
	expect_write_refused(&scene);
	scene_close(&scene);
}

TEST(region_can_change_its_domain)
{
	struct scene scene;

	scene_open(&scene, FULL_ACCESS);

	struct ibv_pd *other = made(verbs->alloc_pd(scene.b.context));

	change(&scene, IBV_REREG_MR_CHANGE_PD, other, NULL, 0);
	assert_ptr_equal(scene.mr->pd, other);
	assert_int_equal(verbs->dealloc_pd(other), EBUSY);
	change(&scene, IBV_REREG_MR_CHANGE_PD, scene.b.pd, NULL, 0);
	expect_write_at(&scene, 0);
	change(&scene, IBV_REREG_MR_CHANGE_PD, other, NULL, 0);
	expect_write_refused(&scene);
	change(&scene, IBV_REREG_MR_CHANGE_PD, scene.b.pd, NULL, 0);
	assert_ok(verbs->dealloc_pd(other));
	scene_close(&scene);
}

TEST(bad_change_leaves_the_region_as_it_was)
{
	struct scene scene;

	scene_open(&scene, FULL_ACCESS);

	const struct {
		struct ibv_pd *pd;
		int what, access;
	} bad[] = {
		{ NULL, 1 << 8, 0 },
		{ NULL, IBV_REREG_MR_CHANGE_TRANSLATION, 0 },
		{ NULL, IBV_REREG_MR_CHANGE_PD, 0 },
		{ scene.a.pd, IBV_REREG_MR_CHANGE_PD, 0 },
		{ NULL, IBV_REREG_MR_CHANGE_ACCESS, IBV_ACCESS_REMOTE_WRITE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		errno = 0;
		assert_int_not_equal(
			verbs->rereg_mr(scene.mr, bad[i].what, bad[i].pd, NULL, 0, bad[i].access),
			0);
		assert_int_equal(errno, EINVAL);
		expect_write_at(&scene, 0);
	}
	scene_close(&scene);
}

TEST(zero_based_region_counts_from_its_start)
{
	struct scene scene;

	scene_open(&scene, FULL_ACCESS | IBV_ACCESS_ZERO_BASED);
	scene.a.remote.memory = 0;
	expect_write_at(&scene, 0);
	transfer(&scene.a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	assert_pattern(scene.a.bytes, 8, THEIRS, 0);
	mark_memory(&scene);
	scene.a.remote.memory = (uintptr_t)scene.b.bytes;
	expect_write_refused(&scene);
	scene_close(&scene);
}

TEST(iova_survives_a_change_of_rights)
{
	const uint64_t iova = UINT64_C(0xfedc) << 48;
	struct scene scene;

	scene_open(&scene, 0);
	assert_ok(verbs->dereg_mr(scene.mr));
	scene.mr = made(verbs->reg_mr_iova2(scene.b.pd, scene.b.bytes + HALF, HALF, iova, 0));
	change(&scene, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, FULL_ACCESS);
	scene.a.remote.memory = iova;
	expect_write_at(&scene, HALF);
	scene_close(&scene);
}

TEST(memory_must_be_mapped)
{
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);
	struct node node;

	node_open(&node, KIB);

	uint8_t *bytes = pages_apart(3 * page);
	struct ibv_mr *mr = region_register(node.pd, bytes + 1, page - 1, FULL_ACCESS);
	const size_t bad[][2] = {
		{ page, page }, { 1, page }, { 2 * page - 1, 2 }, { 0, 3 * page }
	};

	assert_ok(munmap(bytes + page, page));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_refused(verbs->reg_mr_iova2(node.pd, bytes + bad[i][0], bad[i][1], 0, 0),
			       EFAULT);
	assert_refused(verbs->reg_mr_iova2(node.pd, NULL, 1, 0, 0), EFAULT);
	assert_int_not_equal(
		verbs->rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, bytes, 2 * page, 0), 0);
	assert_int_equal(errno, EFAULT);
	assert_ok(verbs->dereg_mr(mr));
	munmap(bytes, page);
	munmap(bytes + 2 * page, page);
	node_close(&node);
}

TEST(every_kind_of_memory_carries_data)
{
	enum { LENGTH = 20 * KIB };
	static uint8_t program_data[LENGTH];
	static const uint8_t constant[LENGTH] = { 1, 2, 3 };
	uint8_t stack[LENGTH];
	uint8_t *shared =
		mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	uint8_t *const kinds[] = { program_data, stack, shared, (uint8_t *)constant };
	struct node a, b;

	pair_open(&a, &b, LENGTH);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		const bool writable = kinds[i] != constant;
		struct ibv_mr *mr = region_register(
			b.pd, kinds[i], LENGTH, writable ? FULL_ACCESS : IBV_ACCESS_REMOTE_READ);

		a.remote.memory = (uintptr_t)kinds[i];
		a.remote.rkey = mr->rkey;
		pattern_fill(a.bytes, LENGTH, i, 0);
		transfer(&a, writable ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, LENGTH);
		assert_ok(verbs->dereg_mr(mr));
		assert_memory_equal(a.bytes, kinds[i], LENGTH);
	}
	munmap(shared, LENGTH);
	pair_close(&a, &b);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rights_can_be_given_and_taken),
		cmocka_unit_test(region_can_move),
		cmocka_unit_test(region_can_change_its_domain),
		cmocka_unit_test(bad_change_leaves_the_region_as_it_was),
		cmocka_unit_test(zero_based_region_counts_from_its_start),
		cmocka_unit_test(iova_survives_a_change_of_rights),
		cmocka_unit_test(memory_must_be_mapped),
		cmocka_unit_test(every_kind_of_memory_carries_data),
	};

	return run_device_tests(argc, argv, tests);
}
