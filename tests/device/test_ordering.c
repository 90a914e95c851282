/* The order in which a QP's work takes effect, whichever way each piece of it travels. */
#include "traffic.h"

#include "support/prng.h"

#include <sched.h>
#include <string.h>

enum { SIZE = 512 * KIB, ROUNDS = 200 };

static size_t pick_length(struct prng *prng)
{
	return prng_between(prng, 1, SIZE >> prng_below(prng, 16));
}

static void post_unsignalled(const struct node *node, struct work work)
{
	work.wr.send_flags &= ~(unsigned)IBV_SEND_SIGNALED;
	assert_ok(work_post(node, work));
}

/* Runs `requester` here and `responder` in another process, each with the same numbers. */
struct scene {
	void (*requester)(const struct node *node, struct peer *other, struct prng *prng);
	void (*responder)(const struct node *node, struct peer *other, struct prng *prng);
	struct prng prng;
};

static void play_responder(struct peer *parent, void *argument)
{
	struct scene *scene = argument;
	struct node node;

	node_open(&node, 2 * SIZE);
	node_connect_to_peer(&node, parent);
	peer_await(parent);
	scene->responder(&node, parent, &scene->prng);
	peer_await(parent);
	node_close(&node);
}

static void play(struct scene scene)
{
	scene.prng = prng_seeded();

	struct peer peer = peer_start(play_responder, &scene);
	struct node node;

	node_open(&node, 2 * SIZE);
	node_connect_to_peer(&node, &peer);
	warm_up(&node, IBV_WR_RDMA_WRITE, SIZE);
	peer_signal(&peer);
	scene.requester(&node, &peer, &scene.prng);
	peer_signal(&peer);
	peer_join(&peer);
	node_close(&node);
}

static void write_then_send(const struct node *node, struct peer *other, struct prng *prng)
{
	for (uint64_t round = 1; round <= ROUNDS; round++) {
		const size_t length = pick_length(prng);

		pattern_fill(node->bytes, length, round, 0);
		peer_await(other);
		post_unsignalled(node, work_for(node, IBV_WR_RDMA_WRITE, 0, 0, length));
		transfer(node, round % 2 ? IBV_WR_SEND : IBV_WR_RDMA_WRITE_WITH_IMM, 0);
	}
}

static void check_on_receive(const struct node *node, struct peer *other, struct prng *prng)
{
	for (uint64_t round = 1; round <= ROUNDS; round++) {
		post_receive(node, round, 0, 0);
		peer_signal(other);
		expect_success(node, round);
		assert_pattern(node->bytes, pick_length(prng), round, 0);
	}
}

TEST(write_is_visible_when_a_later_send_arrives)
{
	play((struct scene){ write_then_send, .responder = check_on_receive });
}

static void write_when_asked(const struct node *node, struct peer *other, struct prng *prng)
{
	for (unsigned round = 1; round <= ROUNDS; round++) {
		const size_t length = pick_length(prng);

		memset(node->bytes, (int)round, length);
		peer_await(other);
		transfer(node, IBV_WR_RDMA_WRITE, length);
	}
}

/* Races with the device by design, as ib_write_lat does. */
__attribute__((no_sanitize("thread"))) static void watch(const volatile uint8_t *bytes,
							 size_t length, uint8_t value)
{
	const int64_t deadline = clock_after(TEST_PATIENCE);

	for (unsigned spins = 1; __atomic_load_n(&bytes[length - 1], __ATOMIC_ACQUIRE) != value;
	     spins++) {
		if (spins % 4096 == 0) {
			require(clock_now() < deadline, "write %u never came", value);
			sched_yield();
		}
	}
	/* The ends first: a copy may leave either for last, and would finish during a scan. */
	require(bytes[0] == value, "the last of %zu bytes came before the first", length);
	for (size_t i = length; i-- > 0;)
		require(bytes[i] == value, "the last of %zu bytes came before byte %zu", length, i);
}

static void watch_last_bytes(const struct node *node, struct peer *other, struct prng *prng)
{
	for (unsigned round = 1; round <= ROUNDS; round++) {
		peer_signal(other);
		watch(node->bytes, pick_length(prng), (uint8_t)round);
	}
}

TEST(last_byte_lands_last_at_a_target_that_never_calls_verbs)
{
	play((struct scene){ write_when_asked, .responder = watch_last_bytes });
}

static void stay_passive(const struct node *node, struct peer *other, struct prng *prng)
{
	(void)node;
	(void)other;
	(void)prng;
}

/* Overlapping writes, then a read of the result, all posted at once. */
static void overwrite_and_read(const struct node *node, struct peer *other, struct prng *prng)
{
	enum { STEP = SIZE / 4 };

	(void)other;
	for (uint64_t round = 1; round <= ROUNDS; round++) {
		const size_t lengths[] = { pick_length(prng) / 4, pick_length(prng) / 4 };
		const size_t longer = lengths[lengths[1] > lengths[0]];

		for (size_t i = 0; i < 2; i++) {
			struct work write = work_for(node, IBV_WR_RDMA_WRITE, 0, 0, 0);

			write.piece = piece_of(node->mr, (i + 1) * STEP, lengths[i]);
			pattern_fill(node->bytes + (i + 1) * STEP, lengths[i], 2 * round + i, 0);
			post_unsignalled(node, write);
		}
		transfer(node, IBV_WR_RDMA_READ, longer);
		assert_pattern(node->bytes, lengths[1], 2 * round + 1, 0);
		assert_pattern(node->bytes + lengths[1], longer - lengths[1], 2 * round,
			       lengths[1]);
	}
}

TEST(read_sees_earlier_writes_in_their_order)
{
	play((struct scene){ overwrite_and_read, .responder = stay_passive });
}

/* Copies within the target by way of this process: the write must wait for the read. */
static void read_and_write_fenced(const struct node *node, struct peer *other, struct prng *prng)
{
	(void)other;
	for (uint64_t round = 1; round <= ROUNDS; round++) {
		const size_t length = pick_length(prng);
		struct work fenced = work_for(node, IBV_WR_RDMA_WRITE, round, 0, length);

		pattern_fill(node->bytes, length, round, 0);
		transfer(node, IBV_WR_RDMA_WRITE, length);
		memset(node->bytes, 0, length);
		post_unsignalled(node, work_for(node, IBV_WR_RDMA_READ, 0, 0, length));
		fenced.wr.wr.rdma.remote_addr += SIZE;
		fenced.wr.send_flags |= IBV_SEND_FENCE;
		assert_ok(work_post(node, fenced));
		post(node, IBV_WR_RDMA_READ, 0, SIZE, length);
		expect_success(node, round);
		expect_success(node, 0);
		assert_pattern(node->bytes + SIZE, length, round, 0);
	}
}

TEST(fence_waits_for_earlier_reads)
{
	play((struct scene){ read_and_write_fenced, .responder = stay_passive });
}

TEST(reads_beyond_the_agreed_depth_wait_their_turn)
{
	enum { EACH = SIZE / QUEUE_DEPTH };
	struct ibv_qp_attr attr = connection_defaults();
	struct node a, b;

	attr.max_rd_atomic = attr.max_dest_rd_atomic = 1;
	pair_open_apart(&a, &b, SIZE);
	pattern_fill(b.bytes, SIZE, 1, 0);
	nodes_connect(&a, &b, attr);
	for (size_t i = 0; i < QUEUE_DEPTH; i++)
		post(&a, IBV_WR_RDMA_READ, i, i * EACH, EACH);
	for (size_t i = 0; i < QUEUE_DEPTH; i++) {
		expect_success(&a, i);
		assert_pattern(a.bytes + i * EACH, EACH, 1, i * EACH);
	}
	pair_close(&a, &b);
}

TEST(write_never_overtakes_a_waiting_send)
{
	struct node a, b;

	pair_open(&a, &b, SIZE);
	warm_up(&a, IBV_WR_RDMA_WRITE, SIZE);
	node_settle(&b);
	pattern_fill(a.bytes, SIZE, 1, 0);
	pattern_fill(b.bytes, SIZE, 2, 0);
	post(&a, IBV_WR_SEND, 1, 0, 0);
	post(&a, IBV_WR_RDMA_WRITE, 2, 0, SIZE);
	assert_true(stays_empty(&a));
	assert_pattern(b.bytes, SIZE, 2, 0);
	post_receive(&b, 1, 0, 0);
	expect_success(&a, 1);
	expect_success(&a, 2);
	node_settle(&b);
	assert_pattern(b.bytes, SIZE, 1, 0);
	pair_close(&a, &b);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(write_is_visible_when_a_later_send_arrives),
		cmocka_unit_test(last_byte_lands_last_at_a_target_that_never_calls_verbs),
		cmocka_unit_test(read_sees_earlier_writes_in_their_order),
		cmocka_unit_test(fence_waits_for_earlier_reads),
		cmocka_unit_test(reads_beyond_the_agreed_depth_wait_their_turn),
		cmocka_unit_test(write_never_overtakes_a_waiting_send),
	};

	return run_device_tests(argc, argv, tests);
}
