/*
 * Taking memory back from a peer in the middle of a transfer. The call returns even though the
 * peer is stopped, and whatever the peer does afterwards, the memory is ours.
 */
#include "flood.h"

#include "support/prng.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { SIZE = 2 * MIB, ROUNDS = 24, MARK = 8, MARK_SPACING = 4 * KIB, SHARED = 1, PRIVATE = 2 };

enum revocation { DEREGISTER, QP_TO_ERROR, QP_TO_RESET, DESTROY_QP, REVOCATIONS };

struct trial {
	enum ibv_wr_opcode opcode;
	enum revocation revocation;
	size_t length;
	bool at_the_brink;
};

/*
 * The worst moment to stop is after the last check and before the kernel copies, and no signal
 * hits it by chance. So these stand in for libc's calls, and can wait there for the parent.
 */
static struct peer *_Atomic waiting_at_the_brink;

static void wait_at_the_brink(void)
{
	struct peer *parent = atomic_exchange(&waiting_at_the_brink, NULL);

	if (parent)
		peer_meet(parent);
}

#define STAND_IN_FOR(call) \
	EXPORT ssize_t call(pid_t pid, const struct iovec *lvec, unsigned long liovcnt, \
			    const struct iovec *rvec, unsigned long riovcnt, unsigned long flags) \
	{ \
		wait_at_the_brink(); \
		return syscall(SYS_##call, pid, lvec, liovcnt, rvec, riovcnt, flags); \
	}

STAND_IN_FOR(process_vm_readv)
STAND_IN_FOR(process_vm_writev)

static void assert_no_marks(const uint8_t *bytes)
{
	uint8_t mark[MARK];

	for (size_t end = SIZE; end > 0; end -= MARK_SPACING) {
		pattern_fill(mark, MARK, PRIVATE, end);
		assert_memory_not_equal(bytes + end - MARK, mark, MARK);
	}
}

/* Whatever a read has brought must date from before the revocation, even if the read fails. */
static void read_until_failure(const struct node *node, const struct trial *trial)
{
	for (;;) {
		post(node, IBV_WR_RDMA_READ, 0, 0, trial->length);
		if (completion_await(node->cq).status != IBV_WC_SUCCESS)
			break;
		assert_pattern(node->bytes, trial->length, SHARED, 0);
	}
	/* Nothing short of freeing it stops a peer's loads from memory that it has mapped. */
	if (expected_path != PATH_MAPPED || trial->revocation == DEREGISTER)
		assert_no_marks(node->bytes);
}

static void access_until_failure(struct peer *parent, void *argument)
{
	const struct trial *trial = argument;
	struct ibv_qp_attr attr = connection_defaults();
	struct address mine, theirs;
	struct node node;
	struct flood flood = { &node, .opcode = trial->opcode, .length = trial->length };

	node_open(&node, SIZE);
	mine = node_address(&node);
	peer_exchange(parent, &mine, &theirs, sizeof(mine));
	attr.timeout = 8;
	attr.retry_cnt = 1;
	attr.rnr_retry = 1; /* a fast sender can use up every receive before the revocation */
	node_connect(&node, theirs, attr);
	peer_await(parent);
	warm_up(&node, IBV_WR_RDMA_READ, SIZE);
	pattern_fill(node.bytes, SIZE, SHARED, 0);
	if (trial->at_the_brink)
		waiting_at_the_brink = parent;
	else
		peer_signal(parent);
	if (trial->opcode == IBV_WR_RDMA_READ)
		read_until_failure(&node, trial);
	else
		flood_until_failure(&flood);
	/* The failure may have come early, and the parent still needs a process to stop. */
	peer_await(parent);
	node_close(&node);
}

static void revoke_access(struct node *node, enum revocation revocation)
{
	switch (revocation) {
	case DEREGISTER:
		assert_ok(verbs->dereg_mr(node->mr));
		node->mr = NULL;
		break;
	case QP_TO_ERROR:
		qp_move(node->qp, IBV_QPS_ERR);
		break;
	case QP_TO_RESET:
		qp_move(node->qp, IBV_QPS_RESET);
		break;
	default:
		assert_ok(verbs->destroy_qp(node->qp));
		node->qp = NULL;
	}
}

/* Sparse and from the end, to get ahead of a copy that is still running. */
static void set_marks(uint8_t *bytes)
{
	for (size_t end = SIZE; end > 0; end -= MARK_SPACING)
		pattern_fill(bytes + end - MARK, MARK, PRIVATE, end);
}

static void assert_marks(const uint8_t *bytes)
{
	for (size_t end = SIZE; end > 0; end -= MARK_SPACING)
		assert_pattern(bytes + end - MARK, MARK, PRIVATE, end);
}

static void run_trial(struct trial trial, struct prng *prng)
{
	struct peer peer = peer_start(access_until_failure, &trial);
	const bool stop = prng_one_in(prng, 2);
	struct address mine, theirs;
	struct node node;

	node_open(&node, SIZE);
	pattern_fill(node.bytes, SIZE, SHARED, 0);
	mine = node_address(&node);
	peer_exchange(&peer, &mine, &theirs, sizeof(mine));
	node_connect(&node, theirs, connection_defaults());
	for (int i = 0; i < QUEUE_DEPTH; i++)
		post_receive(&node, 0, 0, SIZE);
	peer_meet(&peer);
	pause_for((int64_t)prng_below(prng, 2 * MILLISECOND));
	if (stop)
		peer_stop(&peer);
	revoke_access(&node, trial.revocation);

	/* The device's own memory is gone with its region; the test takes its place if it can. */
	if (expected_path == PATH_MAPPED && !node.mr)
		node.bytes = mmap(node.bytes, SIZE, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	set_marks(node.bytes);
	if (stop)
		peer_continue(&peer);
	if (trial.at_the_brink)
		peer_signal(&peer);
	peer_signal(&peer);
	peer_join(&peer);
	assert_marks(node.bytes);
	if (!node.mr)
		munmap(node.bytes, SIZE);
	node_close(&node);
}

static void run_trials(enum ibv_wr_opcode opcode)
{
	const bool by_kernel = expected_path == PATH_PROCESS_VM && opcode != IBV_WR_SEND;
	struct prng prng = prng_seeded();

	for (unsigned round = 0; round < ROUNDS; round++) {
		struct trial trial = { opcode, round % REVOCATIONS, SIZE >> prng_below(&prng, 3),
				       .at_the_brink = by_kernel && round < ROUNDS / 2 };

		/* Nothing short of freeing it stops a peer's stores to memory it has mapped. */
		if (expected_path == PATH_MAPPED && opcode == IBV_WR_RDMA_WRITE)
			trial.revocation = DEREGISTER;
		run_trial(trial, &prng);
	}
}

TEST(writer_is_shut_out)
{
	run_trials(IBV_WR_RDMA_WRITE);
}

TEST(reader_sees_nothing_newer)
{
	run_trials(IBV_WR_RDMA_READ);
}

TEST(sender_is_shut_out)
{
	run_trials(IBV_WR_SEND);
}

static void check_what_arrives(struct peer *parent, void *unused)
{
	struct ibv_wc wc;
	struct node node;

	(void)unused;
	node_open(&node, SIZE);
	node_connect_to_peer(&node, parent);
	for (uint64_t id = 0; id < FLOOD_WINDOW; id++)
		post_receive(&node, id, 0, SIZE);
	peer_signal(parent);
	/* A message may come whole or not at all. */
	while (!peer_has_spoken(parent)) {
		if (completion_take(node.cq, &wc) && wc.status == IBV_WC_SUCCESS) {
			assert_pattern(node.bytes, SIZE, SHARED, 0);
			node_settle(&node);
			peer_signal(parent);
		}
	}
	node_close(&node);
}

TEST(flushed_send_buffer_is_ours_again)
{
	struct peer peer = peer_start(check_what_arrives, NULL);
	struct node node;

	node_open(&node, SIZE);
	pattern_fill(node.bytes, SIZE, SHARED, 0);
	node_connect_to_peer(&node, &peer);
	peer_await(&peer);
	transfer(&node, IBV_WR_SEND, SIZE);
	peer_await(&peer);
	peer_stop(&peer);
	post(&node, IBV_WR_SEND, 1, 0, SIZE);
	qp_move(node.qp, IBV_QPS_ERR);
	expect_status(&node, 1, IBV_WC_WR_FLUSH_ERR);
	pattern_fill(node.bytes, SIZE, PRIVATE, 0);
	peer_continue(&peer);
	pause_for(QUIET_SPELL);
	peer_signal(&peer);
	peer_join(&peer);
	node_close(&node);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(writer_is_shut_out),
		cmocka_unit_test(reader_sees_nothing_newer),
		cmocka_unit_test(sender_is_shut_out),
		cmocka_unit_test(flushed_send_buffer_is_ours_again),
	};

	return run_device_tests(argc, argv, tests);
}
