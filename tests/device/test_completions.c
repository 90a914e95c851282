/* Completion queues: size, overrun, notification and moderation. */
#include "traffic.h"

#include "support/prng.h"

static bool event_pending(const struct node *node)
{
	return becomes_readable(node->channel->fd, QUIET_SPELL);
}

/* Leaves a receive completion in `to`'s CQ without polling it. */
static void arrive(const struct node *from, const struct node *to, uint64_t id, unsigned flags)
{
	struct work work = work_for(from, IBV_WR_SEND, id, 0, 8);

	work.wr.send_flags |= flags;
	post_receive(to, id, 0, 8);
	assert_ok(work_post(from, work));
	expect_success(from, id);
}

static void arrive_many(const struct node *from, const struct node *to, uint64_t first,
			uint64_t end)
{
	for (uint64_t id = first; id < end; id++)
		arrive(from, to, id, 0);
}

static void expect_many(const struct node *node, uint64_t first, uint64_t end)
{
	for (uint64_t id = first; id < end; id++)
		expect_success(node, id);
}

/* Returns the real size of b's CQ. */
static uint64_t open_with_small_cq(struct node *a, struct node *b)
{
	pair_open_apart(a, b, KIB);
	node_replace_cq(b, 5);
	nodes_connect(a, b, connection_defaults());
	assert_true(b->cq->cqe >= 5);
	return (uint64_t)b->cq->cqe;
}

TEST(cq_holds_its_reported_size)
{
	struct node a, b;
	const uint64_t size = open_with_small_cq(&a, &b);

	assert_ptr_equal(b.cq->cq_context, &b);
	assert_ptr_equal(b.cq->channel, b.channel);
	for (int lap = 0; lap < 3; lap++) {
		arrive_many(&a, &b, 0, size);
		expect_many(&b, 0, size);
	}
	assert_false(becomes_readable(b.context->async_fd, 0));
	pair_close(&a, &b);
}

TEST(poll_returns_no_more_than_asked)
{
	struct ibv_wc wc[4] = { [2].wr_id = 99 };
	struct node a, b;

	pair_open(&a, &b, KIB);
	arrive_many(&a, &b, 0, 3);
	assert_int_equal(ibv_poll_cq(b.cq, 0, wc), 0);
	assert_int_equal(ibv_poll_cq(b.cq, 2, wc), 2);
	assert_int_equal(wc[1].wr_id, 1);
	assert_int_equal(wc[2].wr_id, 99);
	assert_int_equal(ibv_poll_cq(b.cq, 4, wc), 1);
	assert_int_equal(wc[0].wr_id, 2);
	pair_close(&a, &b);
}

TEST(overrun_raises_an_event)
{
	struct node a, b;
	const uint64_t size = open_with_small_cq(&a, &b);

	arrive_many(&a, &b, 0, size);
	post_receive(&b, size, 0, 8);
	post(&a, IBV_WR_SEND, size, 0, 8);
	expect_async_event(&b, IBV_EVENT_CQ_ERR, b.cq);
	pair_close(&a, &b);
}

TEST(resizing_keeps_the_entries)
{
	struct node a, b;
	const uint64_t size = open_with_small_cq(&a, &b);

	/* So that the entries wrap around the end. */
	arrive_many(&a, &b, 0, 3);
	expect_many(&b, 0, 3);
	arrive_many(&a, &b, 0, size);
	assert_int_equal(verbs->resize_cq(b.cq, (int)size - 1), EINVAL);
	assert_int_equal(b.cq->cqe, size);
	assert_ok(verbs->resize_cq(b.cq, 4 * (int)size));
	assert_true(b.cq->cqe >= 4 * (int)size);
	arrive_many(&a, &b, size, 4 * size);
	expect_many(&b, 0, 4 * size - 2);
	assert_ok(verbs->resize_cq(b.cq, 2));
	expect_many(&b, 4 * size - 2, 4 * size);
	assert_true(stays_empty(&b));
	pair_close(&a, &b);
}

TEST(sends_and_receives_reach_their_own_cqs)
{
	struct node a, b;

	pair_open_apart(&a, &b, KIB);

	struct ibv_qp_init_attr init = node_qp_defaults(&a);

	init.recv_cq = verbs->create_cq(a.context, 1, NULL, NULL, 0);
	node_replace_qp(&a, &init);
	nodes_connect(&a, &b, connection_defaults());

	struct node receiving = a;

	receiving.cq = init.recv_cq;
	deliver(&b, &receiving, 1, 8);
	deliver(&a, &b, 2, 8);
	assert_true(stays_empty(&receiving));
	assert_int_equal(verbs->destroy_cq(init.recv_cq), EBUSY);
	node_replace_cq(&a, 1);
	assert_ok(verbs->destroy_cq(init.recv_cq));
	pair_close(&a, &b);
}

TEST(each_arming_gives_one_event)
{
	struct node a, b;

	pair_open(&a, &b, KIB);
	arrive(&a, &b, 0, IBV_SEND_SOLICITED);
	assert_false(event_pending(&b));
	expect_success(&b, 0);

	assert_ok(ibv_req_notify_cq(b.cq, 0));
	assert_ok(ibv_req_notify_cq(b.cq, 0));
	assert_false(event_pending(&b));
	arrive_many(&a, &b, 1, 4);
	expect_cq_event(&b);
	arrive(&a, &b, 4, 0);
	assert_false(event_pending(&b));
	expect_many(&b, 1, 5);
	pair_close(&a, &b);
}

TEST(solicited_arming_waits_for_the_flag_or_an_error)
{
	struct node a, b;

	pair_open(&a, &b, KIB);
	assert_ok(ibv_req_notify_cq(b.cq, 1));
	arrive(&a, &b, 0, 0);
	assert_false(event_pending(&b));
	arrive(&a, &b, 1, IBV_SEND_SOLICITED);
	expect_cq_event(&b);

	/* Asking for less afterwards does not take back a request for any completion. */
	assert_ok(ibv_req_notify_cq(b.cq, 0));
	assert_ok(ibv_req_notify_cq(b.cq, 1));
	arrive(&a, &b, 2, 0);
	expect_cq_event(&b);

	assert_ok(ibv_req_notify_cq(b.cq, 1));
	post_receive(&b, 3, 0, 8);
	qp_move(b.qp, IBV_QPS_ERR);
	expect_cq_event(&b);
	pair_close(&a, &b);
}

TEST(empty_channel_obeys_nonblocking)
{
	struct ibv_async_event event;
	struct ibv_cq *cq;
	struct node node;
	void *cq_context;

	node_open(&node, KIB);
	set_nonblocking(node.channel->fd);
	assert_int_equal(verbs->get_cq_event(node.channel, &cq, &cq_context), -1);
	assert_int_equal(errno, EAGAIN);
	set_nonblocking(node.context->async_fd);
	assert_int_equal(verbs->get_async_event(node.context, &event), -1);
	assert_int_equal(errno, EAGAIN);
	node_close(&node);
}

static void moderate(const struct node *node, uint16_t count, uint16_t microseconds)
{
	struct ibv_modify_cq_attr attr = { IBV_CQ_ATTR_MODERATE, { count, microseconds } };

	assert_ok(ibv_modify_cq(node->cq, &attr));
	assert_ok(ibv_req_notify_cq(node->cq, 0));
}

TEST(moderation_delays_a_lone_completion)
{
	enum { PERIOD = 30000 };
	struct node a, b;

	pair_open(&a, &b, KIB);
	moderate(&b, 4, PERIOD);

	const int64_t start = clock_now();

	arrive(&a, &b, 0, 0);
	expect_cq_event(&b);
	assert_true(clock_now() - start >= PERIOD * MICROSECOND);
	pair_close(&a, &b);
}

TEST(moderation_ends_at_the_count)
{
	const int64_t deadline = clock_after(TEST_PATIENCE);
	struct node a, b;
	int64_t took;

	pair_open(&a, &b, KIB);
	/* On a busy machine the period may run out first; one round within it is proof. */
	do {
		const int64_t start = clock_now();

		assert_true(start < deadline);
		moderate(&b, 4, UINT16_MAX);
		arrive_many(&a, &b, 0, 4);
		expect_cq_event(&b);
		took = clock_now() - start;
		expect_many(&b, 0, 4);
	} while (took >= UINT16_MAX * MICROSECOND);
	assert_false(becomes_readable(b.channel->fd, 2 * UINT16_MAX * MICROSECOND));
	pair_close(&a, &b);
}

static void trade_messages_asleep(struct peer *other, void *argument)
{
	struct prng prng = *(struct prng *)argument;
	struct node node;

	node_open(&node, KIB);
	node_connect_to_peer(&node, other);
	post_receive(&node, 0, 0, 8);
	for (int round = 0; round < 2000; round++) {
		const int64_t until = clock_after((int64_t)prng_below(&prng, 20 * MICROSECOND));

		/* Lets the message land before, during and after the other side's arming. */
		while (clock_now() < until)
			cpu_relax();
		post_receive(&node, 0, 0, 8);
		post(&node, IBV_WR_SEND, 1, 8, 8);
		sleep_until_success(&node);
		sleep_until_success(&node);
	}
	peer_meet(other);
	node_close(&node);
}

TEST(no_wake_up_is_lost)
{
	struct prng prng = prng_seeded();
	struct peer peer = peer_start(trade_messages_asleep, &prng);

	prng_next(&prng);
	trade_messages_asleep(&peer, &prng);
	peer_join(&peer);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cq_holds_its_reported_size),
		cmocka_unit_test(poll_returns_no_more_than_asked),
		cmocka_unit_test(overrun_raises_an_event),
		cmocka_unit_test(resizing_keeps_the_entries),
		cmocka_unit_test(sends_and_receives_reach_their_own_cqs),
		cmocka_unit_test(each_arming_gives_one_event),
		cmocka_unit_test(solicited_arming_waits_for_the_flag_or_an_error),
		cmocka_unit_test(empty_channel_obeys_nonblocking),
		cmocka_unit_test(moderation_delays_a_lone_completion),
		cmocka_unit_test(moderation_ends_at_the_count),
		cmocka_unit_test(no_wake_up_is_lost),
	};

	return run_device_tests(argc, argv, tests);
}
