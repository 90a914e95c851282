/* What a reliable connection does when the other end is not ready, and how it fails. */
#include "traffic.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIZE = 512 * KIB };

static int64_t ack_timeout(uint8_t exponent)
{
	return INT64_C(4096) << exponent;
}

static struct ibv_qp_attr impatient(void)
{
	struct ibv_qp_attr attr = connection_defaults();

	attr.timeout = 10;
	attr.retry_cnt = 2;
	return attr;
}

TEST(missing_receive_is_retried_as_often_as_asked)
{
	static const uint8_t counts[] = { 0, 1, 6 };
	const int64_t rnr_delay = 1280 * MICROSECOND;

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		struct ibv_qp_attr attr = connection_defaults();
		struct node a, b;

		pair_open_apart(&a, &b, KIB);
		attr.rnr_retry = counts[i];
		node_connect(&a, node_address(&b), attr);
		attr.min_rnr_timer = 14; /* the responder's is the one that counts */
		node_connect(&b, node_address(&a), attr);

		const int64_t start = clock_now();

		post(&a, i % 2 ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_SEND, 1, 0, 8);
		expect_status(&a, 1, IBV_WC_RNR_RETRY_EXC_ERR);
		assert_true(clock_now() - start >= counts[i] * rnr_delay);
		assert_int_equal(device_counter(a.context, "rnr_retries"), counts[i]);
		assert_int_equal(qp_state(a.qp), IBV_QPS_ERR);
		assert_int_equal(qp_state(b.qp), IBV_QPS_RTS);
		pair_close(&a, &b);
	}
}

static void await_count(const struct node *node, const char *counter, uint64_t count)
{
	const int64_t deadline = clock_after(TEST_PATIENCE);

	while (device_counter(node->context, counter) < count) {
		require(clock_now() < deadline, "%s stays low", counter);
		pause_for(100 * MICROSECOND);
	}
}

TEST(late_receives_get_each_message_once_and_in_order)
{
	static const size_t lengths[] = { 8, SIZE / 2, 0, 5000, 48, SIZE / 4, 1 };
	struct node a, b;
	size_t offset = 0;

	pair_open(&a, &b, SIZE);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); offset += lengths[i++]) {
		pattern_fill(a.bytes + offset, lengths[i], i, 0);
		post(&a, IBV_WR_SEND, i, offset, lengths[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		await_count(&a, "rnr_retries", device_counter(a.context, "rnr_retries") + 10);
		post_receive(&b, i, 0, SIZE);
		assert_int_equal(expect_success(&b, i).byte_len, lengths[i]);
		assert_pattern(b.bytes, lengths[i], i, 0);
		expect_success(&a, i);
	}
	post_receive(&b, 0, 0, SIZE);
	assert_true(stays_empty(&b));
	pair_close(&a, &b);
}

TEST(silent_qp_is_retried_as_often_as_asked)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_READ };
	const struct ibv_qp_attr attr = impatient();

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		struct node a, b;

		pair_open_apart(&a, &b, SIZE);
		nodes_connect(&a, &b, attr);
		qp_move(b.qp, i % 2 ? IBV_QPS_ERR : IBV_QPS_RESET);
		pattern_fill(b.bytes, SIZE, 1, 0);

		const int64_t start = clock_now();

		post(&a, opcodes[i], 1, 0, SIZE);
		expect_status(&a, 1, IBV_WC_RETRY_EXC_ERR);
		assert_true(clock_now() - start >=
			    (attr.retry_cnt + 1) * ack_timeout(attr.timeout));
		assert_in_range(device_counter(a.context, "timeouts"), attr.retry_cnt,
				attr.retry_cnt + 1);
		assert_pattern(b.bytes, SIZE, 1, 0);
		pair_close(&a, &b);
	}
}

TEST(send_reaches_a_qp_that_is_ready_late)
{
	struct ibv_qp_attr attr = connection_defaults();
	struct node a, b;

	attr.timeout = 16; /* leaves two seconds */
	pair_open_apart(&a, &b, KIB);
	qp_advance(b.qp, attr, IBV_QPS_INIT);
	post_receive(&b, 1, 0, KIB);
	node_connect(&a, node_address(&b), attr);
	post(&a, IBV_WR_SEND, 2, 0, KIB);
	assert_true(stays_empty(&b));
	node_connect(&b, node_address(&a), attr);
	expect_success(&b, 1);
	expect_success(&a, 2);
	pair_close(&a, &b);
}

static void expect_unreachable(struct node *node, struct address remote, enum ibv_wr_opcode opcode,
			       struct ibv_qp_attr attr)
{
	qp_move(node->qp, IBV_QPS_RESET);
	node_connect(node, remote, attr);
	post(node, opcode, 1, 0, SIZE);
	expect_status(node, 1, IBV_WC_RETRY_EXC_ERR);
}

static void expect_untouchable(struct node *intruder, const struct node *target)
{
	const struct ibv_qp_attr attr = as_stranger(intruder, impatient());

	pattern_fill(target->bytes, SIZE, 1, 0);
	post_receive(target, 1, 0, SIZE);
	expect_unreachable(intruder, node_address(target), IBV_WR_SEND, attr);
	expect_unreachable(intruder, node_address(target), IBV_WR_RDMA_WRITE, attr);
	assert_true(stays_empty(target));
	assert_pattern(target->bytes, SIZE, 1, 0);
	node_settle(target);
}

TEST(qp_hears_only_its_own_peer)
{
	struct node a, b, stranger;

	pair_open(&a, &b, SIZE);
	node_open(&stranger, SIZE);
	expect_untouchable(&stranger, &b);
	transfer(&a, IBV_WR_SEND, 8);
	node_close(&stranger);
	pair_close(&a, &b);
}

TEST(wrong_first_psn_gets_no_answer)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_READ };
	struct ibv_qp_attr attr = connection_defaults();
	struct node a, b;

	pair_open(&a, &b, SIZE);
	transfer(&a, IBV_WR_RDMA_WRITE, SIZE); /* direct copies are possible from here on */
	qp_move(b.qp, IBV_QPS_RESET);
	attr.rq_psn -= 1000;
	node_connect(&b, node_address(&a), attr);
	post_receive(&b, 1, 0, SIZE);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++)
		expect_unreachable(&a, node_address(&b), opcodes[i], impatient());
	pair_close(&a, &b);
}

TEST(qp_that_is_gone_is_unreachable)
{
	struct node a, b;

	pair_open(&a, &b, SIZE);
	deliver(&a, &b, 1, 8);
	assert_ok(verbs->destroy_qp(b.qp));
	b.qp = NULL;
	expect_unreachable(&a, a.remote, IBV_WR_RDMA_WRITE, impatient());
	node_close(&b);
	expect_unreachable(&a, a.remote, IBV_WR_SEND, impatient());
	node_close(&a);
}

static void check_fabrics_in_memory(void)
{
	char own[64], other[sizeof(own) + 8];
	struct node a, neighbour, b;

	snprintf(own, sizeof(own), "%s", getenv("ADVERB_FABRIC"));
	snprintf(other, sizeof(other), "%s-other", own);
	pair_open_apart(&a, &neighbour, SIZE);
	setenv("ADVERB_FABRIC", other, 1);
	node_open(&b, SIZE);
	setenv("ADVERB_FABRIC", own, 1);
	assert_int_equal(adv_device_domain(a.context), adv_device_domain(neighbour.context));
	assert_int_not_equal(adv_device_domain(a.context), adv_device_domain(b.context));
	node_close(&neighbour);

	/* Fabrics number their QPs independently, and `a` must not end up talking to itself. */
	while (b.qp->qp_num == a.qp->qp_num)
		node_replace_cq(&b, CQ_DEPTH);
	node_connect(&b, node_address(&a), connection_defaults());
	expect_untouchable(&a, &b);
	pair_close(&a, &b);
}

/* A packet names no fabric, so each needs a port of its own. */
static void check_fabrics_on_udp(void)
{
	struct ibv_qp_attr attr = connection_defaults();
	struct node a, b, c, d;
	char other[64];

	snprintf(other, sizeof(other), "x%s", getenv("ADVERB_FABRIC"));
	pair_open(&a, &b, KIB);
	assert_int_not_equal(adv_device_domain(a.context), adv_device_domain(b.context));
	setenv("ADVERB_FABRIC", other, 1);
	node_open(&c, KIB);
	attr.dest_qp_num = c.qp->qp_num;
	qp_advance(c.qp, attr, IBV_QPS_INIT);
	attr.qp_state = IBV_QPS_RTR;
	assert_int_equal(verbs->modify_qp(c.qp, &attr, required_attributes(c.type, IBV_QPS_RTR)),
			 EADDRINUSE);
	assert_non_null(strstr(adv_device_last_error(), "--udp-port"));
	node_close(&c);

	setenv("ADVERB_UDP_PORT", "4792", 1);
	pair_open(&c, &d, KIB);
	unsetenv("ADVERB_UDP_PORT");
	setenv("ADVERB_FABRIC", other + 1, 1);
	deliver(&c, &d, 1, KIB);
	deliver(&a, &b, 2, KIB);
	pair_close(&a, &b);
	pair_close(&c, &d);
}

TEST(fabrics_do_not_reach_each_other)
{
	(on_udp() ? check_fabrics_on_udp : check_fabrics_in_memory)();
}

TEST(error_flushes_all_work_in_order)
{
	enum { EACH = 10, RECEIVES = 100 };
	uint64_t next_send = 2, next_receive = RECEIVES;
	struct node a, b;

	pair_open(&a, &b, KIB);
	for (uint64_t i = 0; i < EACH; i++)
		post_receive(&a, RECEIVES + i, 0, 8);
	for (uint64_t id = 0; id < EACH; id++) {
		struct work work = work_for(&a, IBV_WR_RDMA_WRITE, id, id, 1);

		a.bytes[id] = 1;
		work.wr.wr.rdma.rkey ^= id == 1 ? UINT32_MAX : 0;
		work.wr.send_flags =
			id % 2 ? 0 : IBV_SEND_SIGNALED; /* errors are always reported */
		assert_ok(work_post(&a, work));
		if (id == 0)
			expect_success(&a, 0);
	}
	expect_status(&a, 1, IBV_WC_REM_ACCESS_ERR);
	while (next_send < EACH || next_receive < RECEIVES + EACH) {
		struct ibv_wc wc = completion_await(a.cq);

		assert_int_equal(wc.status, IBV_WC_WR_FLUSH_ERR);
		assert_int_equal(wc.wr_id, wc.wr_id < RECEIVES ? next_send++ : next_receive++);
	}
	assert_true(stays_empty(&a));
	node_settle(&b);
	assert_memory_equal(b.bytes, (uint8_t[EACH]){ 1 }, EACH);
	pair_close(&a, &b);
}

TEST(work_that_has_finished_is_not_flushed)
{
	struct node a, b;

	pair_open(&a, &b, KIB);

	struct work unsignalled = work_for(&a, IBV_WR_SEND, 1, 0, 8);

	unsignalled.wr.send_flags = 0;
	post_receive(&b, 1, 0, 8);
	assert_ok(work_post(&a, unsignalled));
	expect_success(&b, 1);
	pause_for(QUIET_SPELL); /* for the acknowledgement, which no completion shows */
	qp_move(a.qp, IBV_QPS_ERR);
	assert_true(stays_empty(&a));
	pair_close(&a, &b);
}

TEST(local_error_waits_for_earlier_work)
{
	struct node a, b;

	pair_open(&a, &b, KIB);
	post(&a, IBV_WR_SEND, 1, 0, 8);
	post(&a, IBV_WR_SEND, 2, KIB, 8); /* outside the region */
	post(&a, IBV_WR_SEND, 3, 0, 8);
	post_receive(&b, 1, 0, 8);
	post_receive(&b, 2, 0, 8);
	expect_success(&a, 1);
	expect_status(&a, 2, IBV_WC_LOC_PROT_ERR);
	expect_status(&a, 3, IBV_WC_WR_FLUSH_ERR);
	expect_success(&b, 1);
	assert_true(stays_empty(&b));
	pair_close(&a, &b);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(missing_receive_is_retried_as_often_as_asked),
		cmocka_unit_test(late_receives_get_each_message_once_and_in_order),
		cmocka_unit_test(silent_qp_is_retried_as_often_as_asked),
		cmocka_unit_test(send_reaches_a_qp_that_is_ready_late),
		cmocka_unit_test(qp_hears_only_its_own_peer),
		cmocka_unit_test(wrong_first_psn_gets_no_answer),
		cmocka_unit_test(qp_that_is_gone_is_unreachable),
		cmocka_unit_test(fabrics_do_not_reach_each_other),
		cmocka_unit_test(error_flushes_all_work_in_order),
		cmocka_unit_test(work_that_has_finished_is_not_flushed),
		cmocka_unit_test(local_error_waits_for_earlier_work),
	};

	return run_device_tests(argc, argv, tests);
}
