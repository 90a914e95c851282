/* Many QPs, threads and peers on one context, busy and idle. */
#include "echo.h"

#include "support/census.h"
#include "support/prng.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

TEST(qp_without_receives_holds_up_no_other)
{
	struct node a, b, stuck_a, stuck_b;

	pair_open(&a, &b, MIB);
	node_open_beside(&stuck_a, &a, MIB);
	node_open_beside(&stuck_b, &b, MIB);
	nodes_connect(&stuck_a, &stuck_b, connection_defaults());
	pattern_fill(stuck_a.bytes, MIB, 1, 0);
	for (uint64_t id = 0; id < QUEUE_DEPTH; id++)
		post(&stuck_a, IBV_WR_SEND, id, 0, MIB);
	for (uint64_t id = 0; id < 100; id++)
		deliver(&a, &b, id, MIB >> id % 20);
	for (uint64_t id = 0; id < QUEUE_DEPTH; id++)
		post_receive(&stuck_b, id, 0, MIB);
	for (uint64_t id = 0; id < QUEUE_DEPTH; id++) {
		expect_success(&stuck_b, id);
		expect_success(&stuck_a, id);
	}
	assert_pattern(stuck_b.bytes, MIB, 1, 0);
	node_close_beside(&stuck_a);
	node_close_beside(&stuck_b);
	pair_close(&a, &b);
}

TEST(stopped_peer_is_waited_for_and_holds_up_no_other)
{
	struct peer stopped = peer_start(echo_serve, NULL), running = peer_start(echo_serve, NULL);
	struct node to_running, to_stopped;

	node_open(&to_running, ECHO_REGION);
	node_open_beside(&to_stopped, &to_running, ECHO_REGION);
	node_connect_to_peer(&to_running, &running);
	node_connect_to_peer(&to_stopped, &stopped);
	if (!on_udp()) /* where it is waited for only as long as the timeout says */
		qp_set_timeout(to_stopped.qp, 8, 0);

	peer_stop(&stopped);
	echo_begin(&to_stopped, 1, ECHO_MAX);
	assert_true(stays_empty(&to_stopped));
	for (uint64_t id = 0; id < 100; id++)
		echo(&to_running, id, ECHO_MAX);
	peer_continue(&stopped);
	expect_success(&to_stopped, 1);
	expect_success(&to_stopped, 1);
	echo_check(&to_stopped, 1, ECHO_MAX);

	echo_finish(&to_stopped, &stopped);
	echo_finish(&to_running, &running);
	node_close_beside(&to_stopped);
	node_close(&to_running);
}

enum { THREADS = 2, PER_THREAD = 20000, MESSAGES = THREADS * PER_THREAD };

struct team {
	const struct node *node;
	atomic_uint joined, completed;
	atomic_bool seen[MESSAGES];
};

static void reap(struct team *team)
{
	struct ibv_wc wc;

	if (!completion_take(team->node->cq, &wc))
		return;
	require(wc.status == IBV_WC_SUCCESS, "a send ended with status %u", wc.status);
	require(!atomic_exchange(&team->seen[wc.wr_id], true), "a send completed twice");
	team->completed++;
}

static void *send_and_reap(void *argument)
{
	const int64_t deadline = clock_after(2 * TEST_PATIENCE);
	struct team *team = argument;
	const uint32_t first = team->joined++ * PER_THREAD;

	for (uint32_t id = first; team->completed < MESSAGES; reap(team)) {
		struct work work = work_for(team->node, IBV_WR_SEND_WITH_IMM, id, 0, id % 200);

		require(clock_now() < deadline, "only %u sends completed", team->completed);
		if (id == first + PER_THREAD)
			continue;
		work.wr.imm_data = id;

		int ret = work_post(team->node, work);

		require(ret == 0 || ret == ENOMEM, "%s", adv_device_last_error());
		id += ret == 0;
	}
	return NULL;
}

static void receive_from_team(struct peer *parent, void *unused)
{
	uint32_t counts[THREADS] = { 0 };
	struct node node;

	(void)unused;
	node_open(&node, KIB);
	node_connect_to_peer(&node, parent);
	for (int i = 0; i < QUEUE_DEPTH; i++)
		post_receive(&node, 0, 0, KIB);
	for (int i = 0; i < MESSAGES; i++) {
		const struct ibv_wc wc = sleep_until_success(&node);

		assert_in_range(wc.imm_data, 0, MESSAGES - 1);
		assert_int_equal(wc.imm_data % PER_THREAD, counts[wc.imm_data / PER_THREAD]++);
		assert_int_equal(wc.byte_len, wc.imm_data % 200);
		post_receive(&node, 0, 0, KIB);
	}
	node_close(&node);
}

TEST(two_threads_share_a_qp_and_a_cq)
{
	struct peer peer = peer_start(receive_from_team, NULL);
	pthread_t threads[THREADS];
	struct node node;
	struct team team = { .node = &node };

	node_open(&node, KIB);
	node_connect_to_peer(&node, &peer);
	for (size_t i = 0; i < THREADS; i++)
		assert_ok(pthread_create(&threads[i], NULL, send_and_reap, &team));
	for (size_t i = 0; i < THREADS; i++)
		assert_ok(pthread_join(threads[i], NULL));
	assert_true(stays_empty(&node));
	peer_join(&peer);
	node_close(&node);
}

enum { CROWD = 24 };

/* A random few of the crowd have a round trip at once. */
static void echo_with_some(const struct node nodes[CROWD], struct prng *prng, uint64_t round)
{
	const uint64_t odds = prng_between(prng, 1, CROWD);
	size_t lengths[CROWD] = { 0 };
	unsigned due = 0;

	for (size_t i = 0; i < CROWD; i++) {
		if (!prng_one_in(prng, odds))
			continue;
		lengths[i] = prng_between(prng, 1, ECHO_MAX >> prng_below(prng, 12));
		echo_begin(&nodes[i], round * CROWD + i, lengths[i]);
		due += 2;
	}
	while (due-- > 0) {
		const struct ibv_wc wc =
			round % 2 ? sleep_until_success(nodes) : completion_await(nodes->cq);
		const size_t i = wc.wr_id % CROWD;

		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_int_equal(wc.wr_id / CROWD, round);
		assert_int_equal(wc.qp_num, nodes[i].qp->qp_num);
		if (wc.opcode == IBV_WC_RECV)
			echo_check(&nodes[i], wc.wr_id, lengths[i]);
	}
}

TEST(many_peers_on_one_cq_go_idle_and_come_back)
{
	struct prng prng = prng_seeded();
	struct peer peers[CROWD];
	struct node nodes[CROWD];

	for (size_t i = 0; i < CROWD; i++)
		peers[i] = peer_start(echo_serve, NULL);
	node_open(nodes, ECHO_REGION);
	for (size_t i = 0; i < CROWD; i++) {
		if (i > 0)
			node_open_beside(&nodes[i], nodes, ECHO_REGION);
		node_connect_to_peer(&nodes[i], &peers[i]);
	}
	for (uint64_t round = 0; round < 200; round++) {
		echo_with_some(nodes, &prng, round);
		/* Idle while polling, and idle outside the library. */
		if (prng_one_in(&prng, 20))
			assert_true(stays_empty(nodes));
		if (prng_one_in(&prng, 20))
			pause_for(QUIET_SPELL);
	}
	for (size_t i = CROWD; i-- > 0;) {
		echo_finish(&nodes[i], &peers[i]);
		(i > 0 ? node_close_beside : node_close)(&nodes[i]);
	}
}

TEST(idle_contexts_make_no_wake_ups)
{
	struct node a, b;

	if (THREAD_SANITIZER)
		skip(); /* its own thread wakes ten times a second */
	pair_open(&a, &b, MIB);
	deliver(&a, &b, 1, MIB);
	post_receive(&a, 2, 0, 8);
	assert_ok(ibv_req_notify_cq(a.cq, 0));

	const uint64_t switches = census_await_sleepers();

	pause_for(10 * QUIET_SPELL);
	assert_int_equal(census_context_switches(), switches);

	post(&b, IBV_WR_SEND, 3, 0, 8);
	expect_cq_event(&a);
	expect_success(&a, 2);
	pair_close(&a, &b);
}

static void stream_writes(const struct node *node, uint64_t seed)
{
	enum { LENGTH = 16 };

	node_settle(node);
	pattern_fill(node->bytes, (size_t)QUEUE_DEPTH * LENGTH, seed, 0);
	for (uint64_t id = 0; id < QUEUE_DEPTH; id++)
		post(node, IBV_WR_RDMA_WRITE, id, id * LENGTH, LENGTH);
	for (uint64_t id = 0; id < QUEUE_DEPTH; id++)
		expect_success(node, id);
	memset(node->bytes, 0, (size_t)QUEUE_DEPTH * LENGTH);
	transfer(node, IBV_WR_RDMA_READ, (size_t)QUEUE_DEPTH * LENGTH);
	assert_pattern(node->bytes, (size_t)QUEUE_DEPTH * LENGTH, seed, 0);
}

TEST(stream_of_small_writes_lands_even_if_the_peer_is_stopped)
{
	struct peer peer = peer_start(linger, &(enum ibv_qp_type){ IBV_QPT_RC });
	struct node node;

	node_open(&node, KIB);
	node_connect_to_peer(&node, &peer);
	for (uint64_t seed = 0; seed < 100; seed++)
		stream_writes(&node, seed);

	const bool is_direct = device_counter(node.context, "bytes_process_vm") > 0;

	peer_stop(&peer);
	pause_for(MILLISECOND); /* for so long, a peer that was seen running is taken to be */
	for (uint64_t seed = 0; is_direct && seed < 100; seed++)
		stream_writes(&node, seed);
	peer_kill(&peer);
	node_close(&node);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(qp_without_receives_holds_up_no_other),
		cmocka_unit_test(stopped_peer_is_waited_for_and_holds_up_no_other),
		cmocka_unit_test(two_threads_share_a_qp_and_a_cq),
		cmocka_unit_test(many_peers_on_one_cq_go_idle_and_come_back),
		cmocka_unit_test(idle_contexts_make_no_wake_ups),
		cmocka_unit_test(stream_of_small_writes_lands_even_if_the_peer_is_stopped),
	};

	return run_device_tests(argc, argv, tests);
}
