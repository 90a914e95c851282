/* Faults that a test injects into itself have the consequences that they have on hardware. */
#include "device/traffic.h"
#include "diagnose/terms.h"

#include <stdio.h>
#include <string.h>

enum { SIZE = 64 * 1024 };

static struct node a, b;

#define inject(spec) require(adv_device_fault(spec) == 0, "%s", adv_device_last_error())

static int open_pair(void **state)
{
	(void)state;
	pair_open(&a, &b, SIZE);
	return 0;
}

static int close_pair(void **state)
{
	(void)state;
	inject("clear");
	pair_close(&a, &b);
	return 0;
}

static void reconnect(void)
{
	qp_move(a.qp, IBV_QPS_RESET);
	qp_move(b.qp, IBV_QPS_RESET);
	nodes_connect(&a, &b, connection_defaults());
}

static bool can_allocate(void)
{
	struct ibv_pd *pd = verbs->alloc_pd(a.context);

	if (pd)
		assert_ok(verbs->dealloc_pd(pd));
	return pd != NULL;
}

/* A bit for each of 64 calls that fails. */
static uint64_t failures(void)
{
	uint64_t bits = 0;

	for (unsigned i = 0; i < 64; i++)
		bits |= (uint64_t)!can_allocate() << i;
	return bits;
}

TEST(the_chosen_calls_fail)
{
	inject(" Call = IBV_alloc_pd , NTH=3, errno=eperm ");
	assert_true(can_allocate() && can_allocate());
	assert_refused(verbs->alloc_pd(a.context), EPERM);
	assert_non_null(strstr(adv_device_last_error(), "an injected fault"));
	assert_int_equal(failures(), 0);
	inject("call=ibv_alloc_pd,nth=2,count=3");
	assert_int_equal(failures(), 0xe);
	inject("call=ibv_alloc_pd,after=1000s");
	assert_int_equal(failures(), 0);
	inject("call=ibv_alloc_pd");
	assert_int_equal(failures(), UINT64_MAX);
}

TEST(a_refused_post_names_its_request_and_changes_nothing)
{
	inject("call=ibv_post_send,nth=1; call=ibv_post_recv,nth=1,errno=EIO");
	assert_int_equal(work_post(&a, work_for(&a, IBV_WR_SEND, 9, 0, 8)), ENOMEM);
	assert_int_equal(try_receive(&b, 9, piece_of(b.mr, 0, 8)), EIO);
	deliver(&a, &b, 1, 8);
}

static uint64_t failures_by_seed(uint64_t seed)
{
	inject("clear");
	adv_device_seed(seed);
	inject("call=ibv_alloc_pd,rate=50%");
	return failures();
}

TEST(a_seed_gives_the_same_faults_twice)
{
	const uint64_t first = failures_by_seed(7);

	assert_in_range(__builtin_popcountll(first), 16, 48);
	assert_int_equal(failures_by_seed(7), first);
	assert_int_not_equal(failures_by_seed(8), first);
}

TEST(a_wrong_spec_injects_nothing)
{
	assert_int_equal(adv_device_fault("call=ibv_alloc_pd; lose=1%"), EINVAL);
	assert_non_null(strstr(adv_device_last_error(), "'lose'"));
	assert_int_equal(adv_device_fault(NULL), EINVAL);
	assert_true(can_allocate());
}

TEST(a_send_can_end_with_any_status_and_flushes_the_rest)
{
	for (enum ibv_wc_status status = 1; status <= IBV_WC_GENERAL_ERR; status++) {
		char spec[64];

		snprintf(spec, sizeof(spec), "completion=%s,nth=2", status_words[status]);
		inject(spec);
		for (uint64_t id = 1; id <= 3; id++)
			post(&a, IBV_WR_RDMA_WRITE, id, 0, 8);
		expect_success(&a, 1);
		expect_status(&a, 2, status);
		expect_status(&a, 3, IBV_WC_WR_FLUSH_ERR);
		assert_int_equal(qp_state(a.qp), IBV_QPS_ERR);
		reconnect();
	}
	deliver(&a, &b, 5, SIZE);
}

TEST(a_failed_receive_fails_its_sender_too)
{
	inject("completion=LOC_LEN_ERR,queue=receive,nth=2");
	deliver(&a, &b, 1, 8);
	post_receive(&b, 2, 0, 8);
	post_receive(&b, 3, 0, 8);
	post(&a, IBV_WR_SEND, 2, 0, 8);
	expect_status(&b, 2, IBV_WC_LOC_LEN_ERR);
	expect_status(&b, 3, IBV_WC_WR_FLUSH_ERR);
	expect_status(&a, 2, IBV_WC_REM_INV_REQ_ERR);
}

TEST(rc_hides_what_happens_to_packets)
{
	static const char *const specs[] = { "loss=5%", "duplicate=20%", "reorder=10%",
					     "corrupt=5%", "delay=200us" };

	for (size_t i = 0; i < ARRAY_SIZE(specs); i++) {
		adv_device_seed(i);
		inject(specs[i]);
		for (uint64_t id = 0; id < 10; id++)
			deliver(&a, &b, id, SIZE);
		inject("clear");
	}
	assert_true(stays_empty(&b));
	assert_true(device_counter(a.context, "dropped_by_fault") > 0);
}

TEST(a_delay_holds_a_message_back)
{
	const int64_t start = clock_now();

	inject("delay=30ms");
	deliver(&a, &b, 1, 8);
	assert_true(clock_now() - start >= 30 * MILLISECOND);
}

TEST(a_delay_that_ends_while_it_is_looked_at_stalls_nothing)
{
	for (int delay = 200; delay <= 2000; delay += 100) {
		char spec[32];

		snprintf(spec, sizeof(spec), "clear;delay=%dns", delay);
		inject(spec);
		for (uint64_t id = 0; id < 100; id++)
			deliver(&a, &b, id, 8);
	}
}

TEST(total_loss_uses_up_the_retries)
{
	qp_set_timeout(a.qp, 10, 2);
	inject("loss=100%");
	post(&a, IBV_WR_RDMA_WRITE, 1, 0, 8);
	expect_status(&a, 1, IBV_WC_RETRY_EXC_ERR);
}

TEST(datagrams_are_lost_and_repeated)
{
	struct node from, to;

	pair_open_as(&from, &to, IBV_QPT_UD, SIZE);
	for (uint64_t id = 0; id < 3; id++)
		post_receive(&to, id, id * 100, 100);
	inject("loss=100%");
	transfer(&from, IBV_WR_SEND, 1);
	inject("clear; duplicate=100%");
	transfer(&from, IBV_WR_SEND, 2);
	assert_int_equal(expect_success(&to, 0).byte_len, GRH_SIZE + 2);
	assert_int_equal(expect_success(&to, 1).byte_len, GRH_SIZE + 2);
	assert_true(stays_empty(&to));
	pair_close(&from, &to);
}

static void expect_port(enum ibv_event_type type, enum ibv_port_state state)
{
	struct ibv_async_event event;
	struct ibv_port_attr port;

	assert_true(becomes_readable(a.context->async_fd, TEST_PATIENCE));
	assert_ok(verbs->get_async_event(a.context, &event));
	verbs->ack_async_event(&event);
	assert_int_equal(event.event_type, type);
	assert_int_equal(event.element.port_num, PORT);
	assert_ok(verbs->query_port(a.context, PORT, &port));
	assert_int_equal(port.state, state);
}

TEST(rc_outlasts_a_short_port_outage)
{
	inject("event=port-down");
	expect_port(IBV_EVENT_PORT_ERR, IBV_PORT_DOWN);
	post_receive(&b, 1, 0, 8);
	post(&a, IBV_WR_SEND, 1, 0, 8);
	assert_true(stays_empty(&b));
	inject("event=port-up");
	expect_port(IBV_EVENT_PORT_ACTIVE, IBV_PORT_ACTIVE);
	expect_success(&b, 1);
	expect_success(&a, 1);
}

TEST(a_long_port_outage_uses_up_the_retries)
{
	qp_set_timeout(a.qp, 10, 2);
	inject("event=port-down");
	post(&a, IBV_WR_RDMA_WRITE, 1, 0, 8);
	expect_status(&a, 1, IBV_WC_RETRY_EXC_ERR);
}

TEST(a_fatal_qp_flushes_and_spares_the_others)
{
	char spec[64];

	post_receive(&a, 1, 0, 8);
	snprintf(spec, sizeof(spec), "event=qp-fatal,qp=%#x,after=1ms", a.qp->qp_num);
	inject(spec);
	expect_async_event(&a, IBV_EVENT_QP_FATAL, a.qp);
	expect_status(&a, 1, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(qp_state(b.qp), IBV_QPS_RTS);
}

TEST(a_failed_cq_takes_its_qps_along)
{
	inject("event=cq-error");
	expect_async_event(&a, IBV_EVENT_CQ_ERR, a.cq);
	expect_async_event(&a, IBV_EVENT_QP_FATAL, a.qp);
}

static void expect_death(int error)
{
	struct ibv_async_event event;

	assert_ok(verbs->get_async_event(a.context, &event));
	verbs->ack_async_event(&event);
	assert_int_equal(event.event_type, IBV_EVENT_DEVICE_FATAL);
	expect_status(&a, 1, IBV_WC_WR_FLUSH_ERR);
	assert_refused(verbs->alloc_pd(a.context), error);
}

static void expect_fresh_start(void)
{
	pair_close(&a, &b);
	pair_open(&a, &b, SIZE);
	deliver(&a, &b, 2, SIZE);
}

TEST(a_failed_device_can_be_opened_anew)
{
	post_receive(&a, 1, 0, 8);
	inject("event=device-fatal");
	expect_death(EIO);
	expect_fresh_start();
}

TEST(an_unplugged_device_is_gone_until_it_returns)
{
	int count;

	post_receive(&a, 1, 0, 8);
	inject("event=unplug");
	expect_death(ENXIO);
	verbs->free_device_list(verbs->get_device_list(&count));
	assert_int_equal(count, 0);
	inject("event=replug");
	assert_refused(verbs->alloc_pd(a.context), ENXIO);
	expect_fresh_start();
}

#define ON_A_PAIR(name) cmocka_unit_test_setup_teardown(name, open_pair, close_pair)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		ON_A_PAIR(the_chosen_calls_fail),
		ON_A_PAIR(a_refused_post_names_its_request_and_changes_nothing),
		ON_A_PAIR(a_seed_gives_the_same_faults_twice),
		ON_A_PAIR(a_wrong_spec_injects_nothing),
		ON_A_PAIR(a_send_can_end_with_any_status_and_flushes_the_rest),
		ON_A_PAIR(a_failed_receive_fails_its_sender_too),
		ON_A_PAIR(rc_hides_what_happens_to_packets),
		ON_A_PAIR(a_delay_holds_a_message_back),
		ON_A_PAIR(a_delay_that_ends_while_it_is_looked_at_stalls_nothing),
		ON_A_PAIR(total_loss_uses_up_the_retries),
		ON_A_PAIR(datagrams_are_lost_and_repeated),
		ON_A_PAIR(rc_outlasts_a_short_port_outage),
		ON_A_PAIR(a_long_port_outage_uses_up_the_retries),
		ON_A_PAIR(a_fatal_qp_flushes_and_spares_the_others),
		ON_A_PAIR(a_failed_cq_takes_its_qps_along),
		ON_A_PAIR(a_failed_device_can_be_opened_anew),
		ON_A_PAIR(an_unplugged_device_is_gone_until_it_returns),
	};

	return run_device_tests(argc, argv, tests);
}
