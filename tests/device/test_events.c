/* Events and the destruction of the objects they name. */
#include "traffic.h"

#include "support/prng.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static void provoke_access_error(struct node *requester)
{
	requester->remote.rkey = ~requester->remote.rkey;
	post(requester, IBV_WR_RDMA_WRITE, 1, 0, 8);
}

TEST(no_event_follows_a_destroyed_qp)
{
	struct prng prng = prng_seeded();
	struct node a, b;

	pair_open_apart(&a, &b, KIB);
	for (int round = 0; round < 100; round++) {
		nodes_connect(&a, &b, connection_defaults());
		provoke_access_error(&a);
		if (round == 0)
			assert_true(becomes_readable(b.context->async_fd, TEST_PATIENCE));
		else
			pause_for((int64_t)prng_below(&prng, 100 * MICROSECOND));
		node_replace_cq(&b, 1);
		expect_no_async_event(&b);
		node_replace_cq(&a, 1);
	}
	pair_close(&a, &b);
}

TEST(no_event_follows_a_destroyed_cq)
{
	struct node a, b;
	struct ibv_cq *cq;
	void *cq_context;

	pair_open(&a, &b, KIB);
	assert_ok(ibv_req_notify_cq(a.cq, 0));
	transfer(&a, IBV_WR_RDMA_WRITE, 8);
	assert_true(becomes_readable(a.channel->fd, TEST_PATIENCE));
	node_replace_cq(&a, 1);
	set_nonblocking(a.channel->fd);
	assert_int_equal(verbs->get_cq_event(a.channel, &cq, &cq_context), -1);
	assert_int_equal(errno, EAGAIN);
	assert_false(becomes_readable(a.channel->fd, 0));
	pair_close(&a, &b);
}

/* Replaces a node's QP and CQ in the background. */
struct destroyer {
	pthread_t thread;
	struct node *node;
	atomic_bool done;
};

static void *destroy_objects(void *argument)
{
	struct destroyer *destroyer = argument;

	node_replace_cq(destroyer->node, 1);
	destroyer->done = true;
	return NULL;
}

static void start_and_see_it_wait(struct destroyer *destroyer)
{
	assert_ok(pthread_create(&destroyer->thread, NULL, destroy_objects, destroyer));
	pause_for(QUIET_SPELL);
	assert_false(destroyer->done);
}

TEST(destroying_a_qp_waits_for_the_acknowledgement)
{
	struct ibv_async_event event;
	struct node a, b;
	struct destroyer destroyer = { .node = &b };

	pair_open(&a, &b, KIB);
	provoke_access_error(&a);
	assert_ok(verbs->get_async_event(b.context, &event));
	start_and_see_it_wait(&destroyer);
	verbs->ack_async_event(&event);
	assert_ok(pthread_join(destroyer.thread, NULL));
	pair_close(&a, &b);
}

TEST(destroying_a_cq_waits_for_the_acknowledgement)
{
	struct node a, b;
	struct destroyer destroyer = { .node = &a };
	struct ibv_cq *cq;
	void *cq_context;

	pair_open(&a, &b, KIB);
	assert_ok(ibv_req_notify_cq(a.cq, 0));
	post(&a, IBV_WR_RDMA_WRITE, 1, 0, 8);
	assert_ok(verbs->get_cq_event(a.channel, &cq, &cq_context));
	assert_ptr_equal(cq_context, &a);
	start_and_see_it_wait(&destroyer);
	verbs->ack_cq_events(cq, 1);
	assert_ok(pthread_join(destroyer.thread, NULL));
	pair_close(&a, &b);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_event_follows_a_destroyed_qp),
		cmocka_unit_test(no_event_follows_a_destroyed_cq),
		cmocka_unit_test(destroying_a_qp_waits_for_the_acknowledgement),
		cmocka_unit_test(destroying_a_cq_waits_for_the_acknowledgement),
	};

	return run_device_tests(argc, argv, tests);
}
