/* Shared receive queues. */
#include "traffic.h"

enum { LINKS = 3, DEPTH = 8, SLOT = MIB };

/* Three senders, each a context, and their QPs at one receiver, which share an SRQ and a CQ. */
struct star {
	struct node senders[LINKS], receivers[LINKS];
	struct ibv_srq *srq;
	uint32_t depth;
};

static void star_open(struct star *star)
{
	struct ibv_srq_init_attr srq_init = { star, { .max_wr = DEPTH, .max_sge = 1 } };
	struct node *hub = &star->receivers[0];

	node_open(hub, LINKS * SLOT);
	star->srq = verbs->create_srq(hub->pd, &srq_init);
	star->depth = srq_init.attr.max_wr;
	assert_non_null(star->srq);
	assert_ptr_equal(star->srq->srq_context, star);
	assert_true(star->depth >= DEPTH);
	for (size_t i = 0; i < LINKS; i++) {
		struct ibv_qp_init_attr init = node_qp_defaults(hub);

		init.srq = star->srq;
		init.cap.max_recv_wr = UINT32_MAX; /* ignored with an SRQ */
		if (i > 0)
			node_open_beside(&star->receivers[i], hub, SLOT);
		node_replace_qp(&star->receivers[i], &init);
		node_open(&star->senders[i], SLOT);
		nodes_connect(&star->senders[i], &star->receivers[i], connection_defaults());
	}
}

static void star_close(struct star *star)
{
	for (size_t i = 0; i < LINKS; i++) {
		assert_int_equal(verbs->destroy_srq(star->srq), EBUSY);
		node_close(&star->senders[i]);
		node_close_beside(&star->receivers[i]);
		star->receivers[i].qp = NULL;
		star->receivers[i].mr = NULL;
	}
	assert_ok(verbs->destroy_srq(star->srq));
	node_close(&star->receivers[0]);
}

static void consume(const struct star *star, size_t link, uint64_t id)
{
	transfer(&star->senders[link], IBV_WR_SEND, 8);
	expect_success(&star->receivers[link], id);
}

TEST(srq_feeds_its_qps_in_order)
{
	struct ibv_recv_wr own = { 0 }, *refused;
	struct star star;
	const struct node *hub = &star.receivers[0];

	star_open(&star);
	for (uint32_t id = 0; id < star.depth; id++)
		post_receive(hub, id, 0, 8);
	assert_int_equal(try_receive(hub, 0, piece_of(hub->mr, 0, 8)), ENOMEM);
	assert_int_equal(ibv_post_recv(hub->qp, &own, &refused), EINVAL);
	for (uint32_t id = 0; id < star.depth; id++)
		consume(&star, id % LINKS, id);

	post(&star.senders[1], IBV_WR_SEND, 1, 0, 8);
	assert_true(stays_empty(&star.senders[1]));
	post_receive(hub, 2, 0, 8);
	expect_success(&star.receivers[1], 2);
	expect_success(&star.senders[1], 1);
	star_close(&star);
}

TEST(long_messages_at_once_keep_their_own_receives)
{
	struct star star;
	const struct node *hub = &star.receivers[0];

	star_open(&star);
	for (uint64_t round = 0; round < 10; round++) {
		for (size_t i = 0; i < LINKS; i++) {
			post_receive(hub, i, i * SLOT, SLOT);
			pattern_fill(star.senders[i].bytes, SLOT, star.receivers[i].qp->qp_num,
				     round);
		}
		for (size_t i = 0; i < LINKS; i++)
			post(&star.senders[i], IBV_WR_SEND, round, 0, SLOT);
		for (size_t i = 0; i < LINKS; i++) {
			struct ibv_wc wc = completion_await(hub->cq);

			assert_int_equal(wc.status, IBV_WC_SUCCESS);
			assert_pattern(hub->bytes + wc.wr_id * SLOT, SLOT, wc.qp_num, round);
		}
		for (size_t i = 0; i < LINKS; i++)
			expect_success(&star.senders[i], round);
	}
	star_close(&star);
}

static uint32_t limit_of(struct ibv_srq *srq)
{
	struct ibv_srq_attr attr;

	assert_ok(verbs->query_srq(srq, &attr));
	return attr.srq_limit;
}

TEST(limit_raises_one_event)
{
	enum { POSTED = 5, LIMIT = 3 };
	struct star star;
	const struct node *hub = &star.receivers[0];

	star_open(&star);
	for (uint64_t id = 0; id < POSTED; id++)
		post_receive(hub, id, 0, 8);

	struct ibv_srq_attr attr = { .srq_limit = star.depth + 1 };

	assert_int_equal(verbs->modify_srq(star.srq, &attr, IBV_SRQ_LIMIT), EINVAL);
	attr.srq_limit = LIMIT;
	assert_ok(verbs->modify_srq(star.srq, &attr, IBV_SRQ_LIMIT));
	for (uint64_t id = 0; id < POSTED; id++) {
		const uint64_t left = POSTED - id - 1;

		consume(&star, 0, id);
		if (left == LIMIT - 1)
			expect_async_event(hub, IBV_EVENT_SRQ_LIMIT_REACHED, star.srq);
		assert_false(becomes_readable(hub->context->async_fd, 0));
		assert_int_equal(limit_of(star.srq), left < LIMIT ? 0 : LIMIT);
	}
	star_close(&star);
}

TEST(resizing_keeps_the_receives_and_their_order)
{
	enum { LEFT = 3 };
	struct star star;
	const struct node *hub = &star.receivers[0];
	uint64_t posted = 0, used = 0;

	star_open(&star);
	assert_true(device_limits(hub->context).device_cap_flags & IBV_DEVICE_SRQ_RESIZE);
	/* What is left lies across the end of the queue. */
	while (posted < star.depth + 1) {
		post_receive(hub, posted++, 0, 8);
		if (posted > LEFT)
			consume(&star, 0, used++);
	}
	for (uint32_t size = 4 * star.depth; size > LEFT; size /= 2) {
		struct ibv_srq_attr attr = { .max_wr = size };

		assert_ok(verbs->modify_srq(star.srq, &attr, IBV_SRQ_MAX_WR));
		assert_ok(verbs->query_srq(star.srq, &attr));
		assert_true(attr.max_wr >= size);
		while (posted - used < attr.max_wr)
			post_receive(hub, posted++, 0, 8);
		assert_int_equal(try_receive(hub, 0, piece_of(hub->mr, 0, 8)), ENOMEM);
		for (; posted - used > LEFT; used++)
			consume(&star, used % LINKS, used);
	}
	star_close(&star);
}

TEST(refused_resize_changes_nothing)
{
	struct star star;
	const struct node *hub = &star.receivers[0];

	star_open(&star);
	post_receive(hub, 0, 0, 8);
	post_receive(hub, 1, 0, 8);

	struct ibv_srq_attr bad[] = {
		{ .max_wr = 1, .srq_limit = 1 }, /* fewer than are posted */
		{ .max_wr = (uint32_t)device_limits(hub->context).max_srq_wr + 1, .srq_limit = 1 },
		{ .max_wr = 2 * star.depth, .srq_limit = UINT32_MAX },
	};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		struct ibv_srq_attr now;

		assert_int_equal(
			verbs->modify_srq(star.srq, &bad[i], IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT),
			EINVAL);
		assert_ok(verbs->query_srq(star.srq, &now));
		assert_int_equal(now.max_wr, star.depth);
		assert_int_equal(now.srq_limit, 0);
	}
	consume(&star, 0, 0);
	consume(&star, 1, 1);
	star_close(&star);
}

TEST(one_failed_qp_leaves_the_rest_working)
{
	struct star star;
	const struct node *hub = &star.receivers[0], *failing = &star.receivers[1];

	star_open(&star);
	for (uint64_t id = 0; id < 4; id++)
		post_receive(hub, id, 0, 8);
	post(&star.senders[1], IBV_WR_SEND, 1, 0, 9);
	expect_status(failing, 0, IBV_WC_LOC_LEN_ERR);
	expect_status(&star.senders[1], 1, IBV_WC_REM_INV_REQ_ERR);
	expect_async_event(hub, IBV_EVENT_QP_LAST_WQE_REACHED, failing->qp);
	consume(&star, 0, 1);
	consume(&star, 2, 2);

	qp_move(hub->qp, IBV_QPS_ERR);
	expect_async_event(hub, IBV_EVENT_QP_LAST_WQE_REACHED, hub->qp);
	consume(&star, 2, 3);
	star_close(&star);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(srq_feeds_its_qps_in_order),
		cmocka_unit_test(long_messages_at_once_keep_their_own_receives),
		cmocka_unit_test(limit_raises_one_event),
		cmocka_unit_test(resizing_keeps_the_receives_and_their_order),
		cmocka_unit_test(refused_resize_changes_nothing),
		cmocka_unit_test(one_failed_qp_leaves_the_rest_working),
	};

	return run_device_tests(argc, argv, tests);
}
