/* Threads in one context, on QPs and CQs that are in different shards or span them. */
#include "flood.h"

#include "link/interface/rights.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { WORKERS = 3, ROUNDS = 2000, SIZE = 64 * KIB };

/* A QP number leads to its shard's block. */
static uint32_t block_of(const struct ibv_qp *qp)
{
	const bool is_small = qp->qp_num >> QPN_SLOT_SHIFT >= FIRST_SHARED_SLOT;

	return qp->qp_num - qp->qp_num % (is_small ? QPN_BLOCK_MIN : QPN_BLOCK_MAX);
}

static bool share_a_shard(const struct ibv_qp *one, const struct ibv_qp *other)
{
	return block_of(one) == block_of(other);
}

/* A further node of the context and PD, with a CQ of its own. */
static void node_open_apart(struct node *node, const struct node *first, enum ibv_qp_type type)
{
	*node = (struct node){ first->context, first->pd, .type = type };
	node->channel = made(verbs->create_comp_channel(node->context));
	node_replace_cq(node, CQ_DEPTH);
	node->mr = region_create(node->pd, SIZE, FULL_ACCESS);
	node->bytes = node->mr->addr;
}

static void node_close_apart(struct node *node)
{
	node_close_beside(node);
	assert_ok(verbs->destroy_cq(node->cq));
	assert_ok(verbs->destroy_comp_channel(node->channel));
}

struct worker {
	struct node node, peer;
	pthread_t thread;
	_Atomic unsigned rounds;
};

static struct worker workers[WORKERS];
static atomic_bool may_stop;

static void *exchange(void *argument)
{
	struct worker *worker = argument;

	for (; worker->rounds < ROUNDS || !may_stop; worker->rounds++) {
		post_receive(&worker->peer, 1, 0, 8);
		post(&worker->node, IBV_WR_SEND, 2, 0, 8);
		for (int i = 0; i < 2; i++)
			require(completion_await(worker->node.cq).status == IBV_WC_SUCCESS, "%s",
				"an exchange has failed");
	}
	return NULL;
}

static void workers_start(const struct node *first)
{
	may_stop = false;
	for (struct worker *worker = workers; worker < workers + WORKERS; worker++) {
		node_open_apart(&worker->node, first, IBV_QPT_RC);
		node_open_beside(&worker->peer, &worker->node, KIB);
		nodes_connect(&worker->node, &worker->peer, connection_defaults());
		worker->rounds = 0;
		assert_ok(pthread_create(&worker->thread, NULL, exchange, worker));
	}
}

static void await_a_round(const struct worker *worker)
{
	for (const unsigned rounds = worker->rounds; worker->rounds == rounds;)
		pause_for(100 * MICROSECOND);
}

static void workers_finish(void)
{
	may_stop = true;
	for (struct worker *worker = workers; worker < workers + WORKERS; worker++) {
		assert_ok(pthread_join(worker->thread, NULL));
		node_close_beside(&worker->peer);
		node_close_apart(&worker->node);
	}
}

TEST(qps_with_cqs_of_their_own_get_shards_of_their_own)
{
	struct node first;

	node_open(&first, KIB);
	workers_start(&first);
	for (size_t i = 0; i < WORKERS; i++) {
		assert_true(share_a_shard(workers[i].node.qp, workers[i].peer.qp));
		assert_false(share_a_shard(workers[i].node.qp, workers[(i + 1) % WORKERS].node.qp));
	}
	for (int i = 0; i < 200; i++) /* control calls take every lock */
		region_destroy(region_create(first.pd, KIB, FULL_ACCESS));
	workers_finish();
	assert_true(device_counter(first.context, on_udp() ? "bytes_udp" : "bytes_ring") >=
		    (uint64_t)8 * WORKERS * ROUNDS);
	node_close(&first);
}

TEST(shards_are_merged_under_the_threads_that_use_them)
{
	struct ibv_qp *bridges[WORKERS];
	struct node first;

	node_open(&first, KIB);
	workers_start(&first);
	for (size_t i = WORKERS; i-- > 0;) {
		struct ibv_qp_init_attr init = node_qp_defaults(&workers[i].node);

		init.send_cq = i > 0 ? workers[i - 1].node.cq : first.cq;
		await_a_round(&workers[i]);
		bridges[i] = made(verbs->create_qp(first.pd, &init));
	}
	for (size_t i = 0; i < WORKERS; i++)
		assert_ok(verbs->destroy_qp(bridges[i]));
	workers_finish();
	node_close(&first);
}

/* It sleeps for each completion, so the engines of both shards must deliver. */
static void *receive_all(void *node)
{
	for (uint64_t id = 0; id < ROUNDS / 4; id++) {
		post_receive(node, id, 0, 8);
		require(sleep_until_success(node).wr_id == id, "receive %d is out of turn",
			(int)id);
	}
	return NULL;
}

TEST(one_thread_sends_and_another_receives_on_a_qp_whose_cqs_span_shards)
{
	struct node first, second, bridge, far;
	pthread_t receiver;

	node_open(&first, KIB);
	node_open(&far, KIB);
	node_open_apart(&second, &first, IBV_QPT_RC);
	assert_false(share_a_shard(first.qp, second.qp));
	node_open_beside(&bridge, &second, KIB);

	struct ibv_qp_init_attr init = node_qp_defaults(&bridge);

	init.send_cq = first.cq;
	node_replace_qp(&bridge, &init);
	nodes_connect(&bridge, &far, connection_defaults());
	assert_ok(pthread_create(&receiver, NULL, receive_all, &bridge));
	for (uint64_t id = 0; id < ROUNDS / 4; id++) {
		post_receive(&far, id, 0, 8);
		post(&bridge, IBV_WR_SEND, id, 64, 8);
		assert_int_equal(completion_await(first.cq).wr_id, id);
		expect_success(&far, id);
		transfer(&far, IBV_WR_SEND, 8);
	}
	assert_ok(pthread_join(receiver, NULL));
	node_close_beside(&bridge);
	node_close_apart(&second);
	pair_close(&first, &far);
}

TEST(a_shard_whose_block_is_full_takes_more_qps)
{
	static struct ibv_qp *qps[QPN_BLOCK_MIN];
	struct node first, second, last;

	node_open(&first, KIB);
	node_open_apart(&second, &first, IBV_QPT_RC);

	struct ibv_qp_init_attr init = node_qp_defaults(&second);

	for (size_t i = 0; i < QPN_BLOCK_MIN; i++)
		qps[i] = made(verbs->create_qp(second.pd, &init));
	node_open_beside(&last, &second, KIB);
	assert_false(share_a_shard(second.qp, last.qp));
	nodes_connect(&second, &last, connection_defaults());
	post_receive(&last, 1, 0, 8);
	post(&second, IBV_WR_SEND, 1, 0, 8);
	for (int i = 0; i < 2; i++)
		assert_int_equal(completion_await(second.cq).status, IBV_WC_SUCCESS);
	for (size_t i = 0; i < QPN_BLOCK_MIN; i++)
		assert_ok(verbs->destroy_qp(qps[i]));
	node_close_beside(&last);
	node_close_apart(&second);
	node_close(&first);
}

TEST(datagrams_pass_between_shards)
{
	struct node first, second;

	node_open_as(&first, IBV_QPT_UD, KIB);
	node_open_apart(&second, &first, IBV_QPT_UD);
	assert_false(share_a_shard(first.qp, second.qp));
	nodes_connect(&first, &second, connection_defaults());
	deliver(&second, &first, 1, 100);
	deliver(&first, &second, 2, 100);
	node_close_apart(&second);
	node_close(&first);
}

static void *flood_with_writes(void *node)
{
	flood_until_failure(&(struct flood){ node, .opcode = IBV_WR_RDMA_WRITE, .length = SIZE });
	return NULL;
}

static uint64_t bytes_sent_by(const struct node *node)
{
	uint64_t bytes = device_counter(node->context, "bytes_udp");

	for (enum path path = PATH_MAPPED; path <= PATH_RING; path++)
		bytes += device_counter(node->context, path_counter(path));
	return bytes;
}

static void bind_window(const struct node *node, struct ibv_mw *window, struct ibv_mr *mr,
			size_t length)
{
	struct ibv_mw_bind bind = { 1,
				    IBV_SEND_SIGNALED,
				    { mr, (uintptr_t)mr->addr, length, REMOTE_ACCESS } };

	assert_ok(ibv_bind_mw(node->qp, window, &bind));
	expect_success(node, 1);
}

/* The key is older than the second shard, and is withdrawn by work in the first. */
TEST(a_window_that_one_shard_unbinds_is_closed_in_another)
{
	struct node first, beside, second, far;
	pthread_t writer;

	pair_open(&first, &beside, KIB);

	struct ibv_mr *mr = region_create(first.pd, SIZE, FULL_ACCESS | IBV_ACCESS_MW_BIND);
	struct ibv_mw *window = made(ibv_alloc_mw(first.pd, IBV_MW_TYPE_1));

	bind_window(&first, window, mr, SIZE);
	node_open_apart(&second, &first, IBV_QPT_RC);
	node_open(&far, SIZE);
	nodes_connect(&second, &far, connection_defaults());
	far.remote.memory = (uintptr_t)mr->addr;
	far.remote.rkey = window->rkey;
	transfer(&far, IBV_WR_RDMA_WRITE, SIZE);
	assert_ok(pthread_create(&writer, NULL, flood_with_writes, &far));
	while (bytes_sent_by(&far) < (uint64_t)3 * SIZE)
		pause_for(100 * MICROSECOND);
	bind_window(&first, window, mr, 0);
	pattern_fill(mr->addr, SIZE, 1, 0);
	assert_ok(pthread_join(writer, NULL));
	assert_pattern(mr->addr, SIZE, 1, 0);
	assert_ok(ibv_dealloc_mw(window));
	region_destroy(mr);
	node_close(&far);
	node_close_apart(&second);
	pair_close(&first, &beside);
}

TEST(the_setting_limits_the_shards)
{
	struct node first, second;

	setenv("ADVERB_SHARDS", "0", 1);
	assert_refused(context_try_open(), EINVAL);
	setenv("ADVERB_SHARDS", "1", 1);
	node_open(&first, KIB);
	unsetenv("ADVERB_SHARDS");
	node_open_apart(&second, &first, IBV_QPT_RC);
	assert_true(share_a_shard(first.qp, second.qp));
	node_close_apart(&second);
	node_close(&first);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(qps_with_cqs_of_their_own_get_shards_of_their_own),
		cmocka_unit_test(shards_are_merged_under_the_threads_that_use_them),
		cmocka_unit_test(
			one_thread_sends_and_another_receives_on_a_qp_whose_cqs_span_shards),
		cmocka_unit_test(a_shard_whose_block_is_full_takes_more_qps),
		cmocka_unit_test(datagrams_pass_between_shards),
		cmocka_unit_test(a_window_that_one_shard_unbinds_is_closed_in_another),
		cmocka_unit_test(the_setting_limits_the_shards),
	};

	return run_device_tests(argc, argv, tests);
}
