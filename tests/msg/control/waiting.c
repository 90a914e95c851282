/* adv_poll(), adv_wait(), the descriptor, wake-ups and signals. */
#include "rig/remote.h"
#include "rig/rig.h"
#include "support/census.h"

#include <poll.h>
#include <signal.h>
#include <sys/time.h>

static bool becomes_readable(struct node *node, int64_t patience)
{
	struct pollfd wait = { .fd = adv_fd(node->ep), .events = POLLIN };

	return poll(&wait, 1, (int)(patience / MILLISECOND)) == 1;
}

/* Leaves the node armed, not readable, and not polled. */
static void put_to_sleep(struct node *node)
{
	node_pause(node); /* first, since tuning wakes it */
	node->paused = false;
	poll_until((settle(), adv_arm(node->ep) == 0 && !becomes_readable(node, 0)));
	node->paused = true;
}

static void expect_woken(struct node *node)
{
	poll_until(becomes_readable(node, 0));
	node_resume(node);
}

PAIR_TEST(a_poll_returns_no_more_than_asked_and_keeps_the_rest)
{
	struct adv_event *events = buffer_blank(4 * sizeof(*events));
	adv_op ops[3];

	for_each(op, ops) {
		*op = receive_message(a, 1, 0).op;
		must(adv_cancel(a->ep, *op));
	}
	assert_int_equal(adv_arm(a->ep), -EAGAIN);
	assert_int_equal(adv_poll(a->ep, events, 2, 0), 2);
	assert_true(buffer_is_blank(events + 2, sizeof(*events)));
	assert_int_equal(adv_arm(a->ep), -EAGAIN);
	assert_int_equal(adv_poll(a->ep, events + 2, 2, ADV_FOREVER), 1);
	for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
		assert_int_equal(events[i].op, ops[i]);
	expect_refusal(adv_poll(b->ep, events, -1, 0), -EINVAL, "");
}

MSG_TEST(a_poll_lasts_until_its_timeout_or_a_deadline)
{
	struct node *node = node_open(NULL);
	const int64_t start = adv_now();
	struct adv_event event;

	assert_int_equal(adv_poll(node->ep, &event, 1, 0), 0);
	assert_int_equal(adv_poll(node->ep, &event, 1, 15 * ADV_MS + 500000), 0);
	assert_true(adv_now() - start >= 15 * ADV_MS + 500000);
	must(receive_from(node, ADV_ANY_PEER, 1, 0, ADV_OPTS(op, .deadline = adv_now() + ADV_MS))
		     .op);
	assert_int_equal(adv_poll(node->ep, &event, 1, INT64_MAX), 1);
	assert_int_equal(event.status, -ETIMEDOUT);
}

PAIR_TEST(a_wait_takes_one_event_and_leaves_the_others)
{
	const adv_op other = receive_message(a, 1, SMALL).op;
	const struct receive wanted = receive_message(a, 2, 1);
	struct adv_event event;

	assert_int_equal(send_with(b, 1, SMALL, NULL), 0);
	assert_int_equal(send_with(b, 2, SMALL, NULL), 0);
	node_pause(a);
	settle();
	expect_refusal(adv_wait(a->ep, wanted.op, &event), -EMSGSIZE, "100");
	assert_int_equal(event.op, wanted.op);
	assert_int_equal(event.full_len, SMALL);
	assert_non_null(strstr(adv_explain(a->ep, &event), "100"));
	assert_int_equal(adv_wait(a->ep, wanted.op, NULL), -ENOENT);
	node_resume(a);
	expect_done(a, other, 0);
	assert_int_equal(adv_wait(a->ep, other, NULL), -ENOENT);
}

PAIR_TEST(a_wait_can_wrap_any_post)
{
	assert_int_equal(adv_wait(a->ep, send_with(a, 1, SMALL, NULL), NULL), 0);
	expect_refusal(adv_wait(a->ep, send_with(a, 1, SMALL, FLAGS(1U << 20)), NULL), -EINVAL,
		       "flag");
	pass_message(a, b, 0);
	assert_int_equal(adv_wait(b->ep, receive_message(b, 1, SMALL).op, NULL), 0);
}

PAIR_TEST(traffic_credit_and_a_hang_up_make_the_descriptor_readable)
{
	const int fd = adv_fd(a->ep);

	put_to_sleep(a);
	expect_done(b, send_message(b, 0, SMALL), 0);
	expect_woken(a);
	expect_sequence(a, 0, 1);

	node_pause(b);
	send_until_refused(a, 0);
	put_to_sleep(a);
	node_resume(b);
	expect_woken(a);
	await_event(a, ADV_EV_READY);

	put_to_sleep(a);
	node_close(b, 0);
	expect_woken(a);
	await_event(a, ADV_EV_PEER_DOWN);

	put_to_sleep(a);
	node_dial(node_open(NULL), node_address(a), NULL);
	expect_woken(a);
	await_event(a, ADV_EV_PEER_UP);
	assert_int_equal(adv_fd(a->ep), fd);
}

static void expect_woken_for(struct node *node, adv_op op, int status)
{
	expect_woken(node);
	expect_done(node, op, status);
	put_to_sleep(node);
}

PAIR_TEST(the_result_of_a_call_after_arming_makes_the_descriptor_readable)
{
	const struct region region = region_make(b, REGISTERED, SMALL, READ_WRITE);
	const struct receive receive = receive_message(b, 2, LARGE);

	expect_done(b, send_message(b, 1, SMALL), 0);
	pass_message(b, a, 0);
	put_to_sleep(a);
	expect_woken_for(a, receive_message(a, 1, SMALL).op, 0);
	expect_woken_for(a, put_bytes(a, &region.key, 0, "x", 1), 0);
	expect_woken_for(a, send_message(a, 2, LARGE), 0);
	expect_message(receive, 2, LARGE);
	expect_woken_for(a, adv_flush(a->ep, a->peer, NULL, NULL), 0);
	expect_woken_for(
		a, receive_from(a, a->peer, 1, 0, ADV_OPTS(op, .deadline = adv_now() + ADV_MS)).op,
		-ETIMEDOUT);

	const adv_op cancelled = receive_message(a, 1, SMALL).op;

	must(adv_cancel(a->ep, cancelled));
	expect_woken_for(a, cancelled, -ECANCELED);
	must(adv_disconnect(a->ep, a->peer, 0));
	expect_woken(a);
	await_event(a, ADV_EV_PEER_DOWN);
}

/* The traffic itself no longer shows on the descriptor once the thread has taken it. */
PAIR_TEST(an_event_that_the_progress_thread_raises_makes_the_descriptor_readable)
{
	const struct receive receive = receive_message(a, 1, LARGE);

	poll_until((settle(), adv_arm(a->ep) == 0));
	node_compute(a);
	expect_done(b, send_message(b, 1, LARGE), 0);
	assert_true(becomes_readable(a, TEST_PATIENCE));
	node_resume(a);
	expect_message(receive, 1, LARGE);
}

PAIR_TEST(a_send_with_more_after_arming_is_not_stranded)
{
	const struct receive receive = receive_message(b, 1, SMALL);

	put_to_sleep(a);
	assert_int_equal(send_with(a, 1, SMALL, FLAGS(ADV_MORE)), 0);
	poll_until(becomes_readable(a, 0) || node_has(b, EVENT(.op = receive.op)));
	node_resume(a);
	expect_message(receive, 1, SMALL);
}

MSG_TEST(a_wake_ends_the_next_sleep_only)
{
	struct node *node = node_open(NULL);
	struct adv_event event;

	adv_wake(node->ep);
	adv_wake(node->ep);
	assert_int_equal(adv_poll(node->ep, &event, 1, ADV_FOREVER), 0);

	const int64_t start = adv_now();

	assert_int_equal(adv_poll(node->ep, &event, 1, 5 * ADV_MS), 0);
	assert_true(adv_now() - start >= 5 * ADV_MS);
	put_to_sleep(node);
	adv_wake(node->ep);
	expect_woken(node);
	put_to_sleep(node);
	adv_wake(node->ep);
	assert_true(adv_arm(node->ep) == -EAGAIN || becomes_readable(node, 0));
}

static struct adv_ep *_Atomic woken_by_alarm;

static void on_alarm(__attribute__((unused)) int signal_number)
{
	if (woken_by_alarm)
		adv_wake(woken_by_alarm);
}

static void stop_alarms(void)
{
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	signal(SIGALRM, SIG_IGN);
	woken_by_alarm = NULL;
}

static void start_alarms(void)
{
	const struct timeval period = { .tv_usec = 2000 };

	at_test_end(stop_alarms);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
}

MSG_TEST(a_signal_interrupts_a_poll_but_not_a_wait)
{
	struct node *node = node_open(NULL);
	struct adv_event event;

	start_alarms();
	assert_int_equal(adv_poll(node->ep, &event, 1, TEST_PATIENCE), -EINTR);
	woken_by_alarm = node->ep;

	const adv_op op = adv_recv(node->ep, ADV_ANY_PEER, 1, NULL, 0, NULL,
				   ADV_OPTS(op, .deadline = adv_now() + 20 * ADV_MS));

	assert_int_equal(adv_wait(node->ep, op, NULL), -ETIMEDOUT);
	stop_alarms();
}

enum { ROUND_TRIPS = 1000 };

/* Waits for a reply in one of three ways, after a delay that varies the race with its arrival. */
static void receive_asleep(struct node *node, struct prng *prng, uint64_t tag)
{
	const adv_op op = must(adv_recv(node->ep, node->peer, tag, NULL, 0, NULL, NULL));
	const int64_t until = clock_after((int64_t)prng_below(prng, 60 * MICROSECOND));
	struct adv_event event;

	while (clock_now() < until)
		cpu_relax();
	if (tag % 3 == 0) {
		must(adv_wait(node->ep, op, NULL));
	} else if (tag % 3 == 1) {
		assert_int_equal(adv_poll(node->ep, &event, 1, TEST_PATIENCE), 1);
		assert_int_equal(event.op, op);
	} else {
		while (adv_poll(node->ep, &event, 1, 0) == 0)
			assert_true(adv_arm(node->ep) < 0 || becomes_readable(node, TEST_PATIENCE));
		assert_int_equal(event.op, op);
	}
}

static void answer_asleep(struct node *node, struct peer *parent, void *prng)
{
	for (uint64_t tag = 0; tag < ROUND_TRIPS; tag++) {
		receive_asleep(node, prng, tag);
		must(adv_wait(node->ep, send_message(node, tag, 0), NULL));
	}
	remote_await(parent);
}

MSG_TEST(no_wake_up_is_lost_between_two_processes)
{
	struct prng prng = prng_seeded();
	struct peer *child = remote_start(answer_asleep, &prng);
	struct node *node = node_open(NULL);

	remote_dial(child, node);
	prng_next(&prng);
	for (uint64_t tag = 0; tag < ROUND_TRIPS; tag++) {
		must(adv_wait(node->ep, send_message(node, tag, 0), NULL));
		receive_asleep(node, &prng, tag);
	}
	peer_signal(child);
	peer_join(child);
}

/* The poll itself stirs the device's thread a few times. */
static bool sleeps_undisturbed(struct node *node)
{
	const uint64_t switches = census_context_switches();
	const int64_t used = clock_read(CLOCK_PROCESS_CPUTIME_ID);
	struct adv_event event;

	assert_int_equal(adv_poll(node->ep, &event, 1, 100 * ADV_MS), 0);
	return clock_read(CLOCK_PROCESS_CPUTIME_ID) - used < 5 * ADV_MS &&
	       (THREAD_SANITIZER || census_context_switches() - switches <= 8);
}

PAIR_TEST(an_idle_connection_comes_to_rest)
{
	expect_connected(a, b);
	poll_until(sleeps_undisturbed(a));
	poll_until((put_to_sleep(a), !becomes_readable(a, 50 * ADV_MS)));
}
