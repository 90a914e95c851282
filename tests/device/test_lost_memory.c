/* Registered memory that is taken away afterwards, and memory that the kernel cannot pin. */
#include "traffic.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SIZE = 128 * KIB };
enum loss { UNMAPPED, PROTECTED, TRUNCATED, LOSSES };

static const size_t lengths[] = { 8, SIZE };

/* A region of the node's PD that has suffered the loss. */
static struct ibv_mr *region_lose(const struct node *node, enum loss loss)
{
	const int file = memfd_create("lost", MFD_CLOEXEC);
	uint8_t *bytes = pages_apart(SIZE);

	assert_ok(ftruncate(file, SIZE));
	assert_ptr_equal(mmap(bytes, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0),
			 bytes);

	struct ibv_mr *mr = region_register(node->pd, bytes, SIZE, FULL_ACCESS);

	if (loss == UNMAPPED)
		assert_ok(munmap(bytes, SIZE));
	else if (loss == PROTECTED)
		assert_ok(mprotect(bytes, SIZE, PROT_NONE));
	else
		assert_ok(ftruncate(file, 0));
	close(file);
	return mr;
}

static void region_release(struct ibv_mr *mr)
{
	munmap(mr->addr, mr->length);
	assert_ok(verbs->dereg_mr(mr));
}

static void meet_loss(enum ibv_wr_opcode opcode, bool is_local, enum loss loss, size_t length)
{
	struct node a, b;

	pair_open(&a, &b, SIZE);
	transfer(&a, IBV_WR_RDMA_READ, 8); /* from now on copies can be direct */

	struct ibv_mr *lost = region_lose(is_local ? &a : &b, loss);

	if (!is_local) {
		a.remote.memory = (uintptr_t)lost->addr;
		a.remote.rkey = lost->rkey;
	}

	struct work work = work_for(&a, opcode, 1, 0, length);

	if (is_local)
		work.piece = piece_of(lost, 0, length);
	assert_ok(try_receive(&b, 2, piece_of(is_local ? b.mr : lost, 0, length)));
	assert_ok(work_post(&a, work));
	if (is_local) {
		expect_status(&a, 1, IBV_WC_LOC_PROT_ERR);
	} else if (opcode == IBV_WR_SEND) {
		expect_status(&a, 1, IBV_WC_REM_OP_ERR);
		expect_status(&b, 2, IBV_WC_LOC_PROT_ERR);
	} else {
		expect_status(&a, 1, IBV_WC_REM_ACCESS_ERR);
		expect_async_event(&b, IBV_EVENT_QP_ACCESS_ERR, b.qp);
	}
	region_release(lost);
	pair_close(&a, &b);
}

static void meet_each_loss(bool is_local)
{
	for (enum loss loss = 0; loss < LOSSES; loss++) {
		for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
			meet_loss(IBV_WR_RDMA_WRITE, is_local, loss, lengths[i]);
			meet_loss(IBV_WR_RDMA_READ, is_local, loss, lengths[i]);
		}
		meet_loss(IBV_WR_SEND, is_local, loss, SIZE);
		if (!THREAD_SANITIZER) /* it would be left holding the lock that it takes for an
					  atomic */
			meet_loss(IBV_WR_ATOMIC_FETCH_AND_ADD, is_local, loss, 8);
	}
}

TEST(request_to_lost_memory_fails_and_kills_nobody)
{
	meet_each_loss(false);
	meet_loss(IBV_WR_SEND, false, UNMAPPED, 8);
}

TEST(request_from_lost_memory_fails)
{
	meet_each_loss(true);
}

TEST(pages_must_allow_the_access_that_is_registered)
{
	const size_t page = (size_t)getpagesize();
	struct node node;

	node_open(&node, KIB);
	for (size_t size = 3 * page; size < (size_t)16 * MIB; size *= 64) {
		uint8_t *bytes = pages_apart(size);

		assert_ok(mprotect(bytes + page, page, PROT_READ));
		assert_refused(verbs->reg_mr_iova2(node.pd, bytes, size, 0, FULL_ACCESS), EFAULT);

		struct ibv_mr *mr = region_register(node.pd, bytes, size, IBV_ACCESS_REMOTE_READ);

		assert_int_not_equal(
			verbs->rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, FULL_ACCESS),
			0);
		assert_int_equal(errno, EFAULT);
		assert_ok(mprotect(bytes + page, page, PROT_NONE));
		assert_refused(verbs->reg_mr_iova2(node.pd, bytes, size, 0, 0), EFAULT);
		region_release(mr);
	}
	node_close(&node);
}

/* Returns NULL if this kernel has no secret memory. A device's mappings are like it. */
static uint8_t *map_unpinnable(void)
{
	const int file = (int)syscall(SYS_memfd_secret, 0);
	void *bytes = MAP_FAILED;

	if (file < 0)
		return NULL;
	if (ftruncate(file, SIZE) == 0)
		bytes = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	close(file);
	return bytes == MAP_FAILED ? NULL : bytes;
}

TEST(memory_that_the_kernel_cannot_pin_takes_the_ring)
{
	uint8_t *bytes = map_unpinnable();
	struct node a, b;

	if (!bytes)
		skip();
	pair_open(&a, &b, SIZE);
	transfer(&a, IBV_WR_RDMA_READ, 8);

	struct ibv_mr *mr = region_register(b.pd, bytes, SIZE, FULL_ACCESS);

	a.remote.memory = (uintptr_t)bytes;
	a.remote.rkey = mr->rkey;
	pattern_fill(a.bytes, SIZE, 1, 0);
	transfer(&a, IBV_WR_RDMA_WRITE, SIZE);
	pattern_fill(a.bytes, SIZE, 2, 0);
	transfer(&a, IBV_WR_RDMA_READ, SIZE);
	assert_pattern(a.bytes, SIZE, 1, 0);
	region_release(mr);
	pair_close(&a, &b);
}

static uint8_t *volatile own_page;
static volatile sig_atomic_t own_faults;

static void mend_own_page(int number)
{
	(void)number;
	own_faults++;
	mprotect(own_page, 1, PROT_READ | PROT_WRITE);
}

/* The engine puts the trap back in front of a handler that comes after the last registration. */
static void await_trap(const struct node *a)
{
	const int64_t deadline = clock_after(TEST_PATIENCE);
	struct sigaction action;

	do {
		require(clock_now() < deadline, "the program's handler stays in front");
		transfer(a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
		sigaction(SIGSEGV, NULL, &action);
	} while (action.sa_handler == mend_own_page);
}

TEST(program_keeps_its_own_handler_and_gets_only_its_own_faults)
{
	const struct sigaction own = { .sa_handler = mend_own_page };
	struct sigaction earlier;
	struct node a, b;

	pair_open(&a, &b, KIB);

	struct ibv_mr *lost = region_lose(&b, UNMAPPED);

	own_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	sigaction(SIGSEGV, &own, &earlier);
	await_trap(&a);
	a.remote.memory = (uintptr_t)lost->addr;
	a.remote.rkey = lost->rkey;
	post(&a, IBV_WR_RDMA_WRITE, 1, 0, 8);
	expect_status(&a, 1, IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(own_faults, 0);
	*(volatile uint8_t *)own_page = 1;
	assert_int_equal(own_faults, 1);
	sigaction(SIGSEGV, &earlier, NULL);
	munmap(own_page, 1);
	region_release(lost);
	pair_close(&a, &b);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(request_to_lost_memory_fails_and_kills_nobody),
		cmocka_unit_test(request_from_lost_memory_fails),
		cmocka_unit_test(pages_must_allow_the_access_that_is_registered),
		cmocka_unit_test(memory_that_the_kernel_cannot_pin_takes_the_ring),
		cmocka_unit_test(program_keeps_its_own_handler_and_gets_only_its_own_faults),
	};

	return run_device_tests(argc, argv, tests);
}
