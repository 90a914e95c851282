/* A correct program, for valgrind: its memory starts unset, and is read once a peer has set it. */
#include "device/traffic.h"

#include <stdlib.h>
#include <valgrind/memcheck.h>

enum { PART = 64 * KIB, SMALL = 64, ROUNDS = 3 };
/* Parts of each node's memory. */
enum { NEVER_SET = 0, SOURCE = PART, WRITTEN = 2 * PART, RECEIVED = 3 * PART, SIZE = 4 * PART };

static void open_on_heap(struct node *node, struct peer *peer)
{
	node_open(node, SIZE);
	region_destroy(node->mr);
	node->bytes = made(malloc(SIZE));
	node->mr = region_register(node->pd, node->bytes, SIZE, FULL_ACCESS);
	pattern_fill(node->bytes + SOURCE, PART, 1, 0);
	node_connect_to_peer(node, peer);
}

static void close_on_heap(struct node *node)
{
	uint8_t *bytes = node->bytes;

	assert_ok(verbs->dereg_mr(node->mr));
	node->mr = NULL;
	node_close(node);
	free(bytes);
}

static void move(const struct node *node, enum ibv_wr_opcode opcode, size_t here, size_t there,
		 size_t length)
{
	struct work work = work_for(node, opcode, 1, here, length);

	work.wr.wr.rdma.remote_addr = node->remote.memory + there;
	if (length == SMALL)
		work.wr.send_flags |= IBV_SEND_INLINE;
	assert_ok(work_post(node, work));
	expect_success(node, 1);
}

static void forget(const struct node *node, size_t part)
{
	VALGRIND_MAKE_MEM_UNDEFINED(node->bytes + part, PART);
}

static void request(struct peer *target, void *unused)
{
	struct node node;

	(void)unused;
	open_on_heap(&node, target);
	for (int round = 0; round < ROUNDS; round++) {
		peer_await(target);
		forget(&node, NEVER_SET);
		move(&node, IBV_WR_RDMA_WRITE, NEVER_SET, WRITTEN, SMALL);
		move(&node, IBV_WR_RDMA_WRITE, NEVER_SET, WRITTEN, PART);
		forget(&node, RECEIVED);
		move(&node, IBV_WR_RDMA_READ, RECEIVED, SOURCE, PART);
		assert_pattern(node.bytes + RECEIVED, PART, 1, 0);
		move(&node, IBV_WR_RDMA_READ, RECEIVED, NEVER_SET, PART);
		move(&node, IBV_WR_RDMA_WRITE, SOURCE, WRITTEN, PART);
		move(&node, IBV_WR_SEND, SOURCE, 0, PART);
	}
	peer_meet(target);
	close_on_heap(&node);
}

TEST(bytes_from_a_peer_are_defined_and_unset_ones_may_leave)
{
	struct peer requester = peer_start(request, NULL);
	struct node node;
	uint8_t validity = 0;

	open_on_heap(&node, &requester);
	for (int round = 0; round < ROUNDS; round++) {
		forget(&node, NEVER_SET);
		forget(&node, WRITTEN);
		forget(&node, RECEIVED);
		post_receive(&node, 2, RECEIVED, PART);
		/* Valgrind can still find a read of what has not arrived. */
		assert_int_equal(VALGRIND_GET_VBITS(node.bytes + RECEIVED, &validity, 1), 1);
		assert_int_equal(validity, UINT8_MAX);
		peer_signal(&requester);
		sleep_until_success(&node);
		assert_pattern(node.bytes + WRITTEN, PART, 1, 0);
		assert_pattern(node.bytes + RECEIVED, PART, 1, 0);
	}
	peer_meet(&requester);
	close_on_heap(&node);
	peer_join(&requester);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bytes_from_a_peer_are_defined_and_unset_ones_may_leave),
	};

	return run_device_tests(argc, argv, tests);
}
