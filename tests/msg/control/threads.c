/* Endpoints shared between threads, handed over, and one to a thread. */
#include "rig/rig.h"
#include "rig/tcp.h"
#include "support/census.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 4, ROUNDS = 150 };

#define LOCKED ADV_OPTS(ep, .flags = ADV_EP_LOCKED)

struct worker {
	pthread_t thread;
	struct node *node;
	uint64_t lane; /* the tag that it and its partner use */
	bool leads;
};

static void start(struct worker *worker, void *(*body)(void *))
{
	assert_int_equal(pthread_create(&worker->thread, NULL, body, worker), 0);
}

static void join(struct worker *worker)
{
	const struct timespec limit = clock_timespec(clock_read(CLOCK_REALTIME) + TEST_PATIENCE);

	if (pthread_timedjoin_np(worker->thread, NULL, &limit) != 0) {
		fprintf(stderr, "a thread is stuck in the library\n");
		abort();
	}
}

static void *play_ping_pong(void *argument)
{
	const struct worker *worker = argument;
	struct adv_ep *ep = worker->node->ep;
	uint8_t *bytes = malloc(LARGE);

	for (uint64_t round = 0; round < ROUNDS; round++) {
		const size_t length = round % 5 ? SMALL : LARGE;
		const uint64_t key = worker->lane * ROUNDS + round;
		const bool sends = (round % 2 == 0) == worker->leads;

		if (sends)
			pattern_fill(bytes, length, key, 0);
		must(adv_wait(ep,
			      sends ? adv_send(ep, worker->node->peer, worker->lane, bytes, length,
					       NULL, FLAGS(ADV_QUEUE))
				    : adv_recv(ep, worker->node->peer, worker->lane, bytes, length,
					       NULL, NULL),
			      NULL));
		assert_pattern(bytes, length, key, 0);
	}
	free(bytes);
	return NULL;
}

static void play_all(struct worker *workers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		start(&workers[i], play_ping_pong);
	for (size_t i = 0; i < count; i++)
		join(&workers[i]);
}

MSG_TEST(threads_wait_for_their_own_operations_on_a_locked_endpoint)
{
	struct node *a = node_open(LOCKED), *b = node_join(a, LOCKED);
	struct worker workers[2 * THREADS];

	for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
		workers[i] =
			(struct worker){ .node = i % 2 ? a : b, .lane = i / 2, .leads = i % 2 };
	play_all(workers, ARRAY_SIZE(workers));
	assert_int_equal(node_counter(a, "messages_received"), THREADS * ROUNDS / 2);
}

PAIR_TEST(plain_endpoints_may_be_handed_from_thread_to_thread)
{
	for (int turn = 0; turn < 2; turn++) {
		struct worker workers[] = { { .node = a, .leads = true }, { .node = b } };

		play_all(workers, ARRAY_SIZE(workers));
		expect_connected(a, b);
	}
}

static atomic_uint events_taken;

static void *take_one_event(void *argument)
{
	const struct worker *worker = argument;
	struct adv_event event;

	require(adv_poll(worker->node->ep, &event, 1, ADV_FOREVER) == 1,
		"the poll came back empty");
	atomic_fetch_or(&events_taken, 1U << (uintptr_t)event.user);
	return NULL;
}

MSG_TEST(sleeping_threads_hold_no_lock_and_each_event_goes_to_one)
{
	struct node *node = node_open(LOCKED);
	struct worker workers[THREADS];

	events_taken = 0;
	for_each(worker, workers) {
		worker->node = node;
		start(worker, take_one_event);
	}
	census_await_blocked();
	for (uintptr_t i = 0; i < THREADS; i++) {
		const adv_op op =
			adv_recv(node->ep, ADV_ANY_PEER, 1, NULL, 0, pointer_from(i),
				 ADV_OPTS(op, .deadline = i % 2 ? adv_now() + ADV_MS : 0));

		if (i % 2 == 0)
			must(adv_cancel(node->ep, op));
	}
	for_each(worker, workers)
		join(worker);
	assert_int_equal(events_taken, (1U << THREADS) - 1);
}

static void *sleep_until_woken(void *argument)
{
	const struct worker *worker = argument;
	struct adv_event event;

	require(adv_poll(worker->node->ep, &event, 1, ADV_FOREVER) == 0, "the poll did not give 0");
	return NULL;
}

MSG_TEST(a_wake_from_another_thread_is_never_lost)
{
	struct worker worker = { .node = node_open(NULL) };

	for (int64_t delay = 0; delay < 100; delay++) {
		start(&worker, sleep_until_woken);
		pause_for(delay * 3 * MICROSECOND);
		adv_wake(worker.node->ep);
		join(&worker);
	}
}

MSG_TEST(each_wake_ends_the_sleep_of_one_thread)
{
	struct node *node = node_open(LOCKED);
	struct worker workers[THREADS];

	for (int64_t delay = 0; delay < 20; delay++) {
		for_each(worker, workers) {
			worker->node = node;
			start(worker, sleep_until_woken);
		}
		pause_for(delay * 50 * MICROSECOND);
		for_each(worker, workers)
			adv_wake(node->ep);
		for_each(worker, workers)
			join(worker);
	}
}

static atomic_bool must_stop;

static void *poll_until_stopped(void *argument)
{
	const struct worker *worker = argument;
	struct adv_event event;

	while (!must_stop)
		must(adv_poll(worker->node->ep, &event, 1, worker->leads ? 0 : ADV_FOREVER));
	return NULL;
}

MSG_TEST(a_wait_for_a_post_gets_its_result_though_another_thread_polls)
{
	struct node *a = node_open(LOCKED), *b = node_join(a, NULL);
	struct worker poller = { .node = a, .leads = true };
	struct adv_event event;
	uint8_t byte;

	must_stop = false;
	start(&poller, poll_until_stopped);
	for (uint64_t tag = 0; tag < 2000; tag++) {
		must(adv_wait(b->ep, adv_send(b->ep, b->peer, tag, "ab", 2, NULL, FLAGS(ADV_QUEUE)),
			      NULL));
		expect_refusal(adv_wait(a->ep, adv_recv(a->ep, a->peer, tag, &byte, 1, NULL, NULL),
					&event),
			       -EMSGSIZE, "2 bytes");
		assert_int_equal(event.tag, tag);
	}
	must_stop = true;
	join(&poller);
}

static void *sleep_through_a_long_wait(void *argument)
{
	const struct worker *worker = argument;

	adv_wait(worker->node->ep, (adv_op)worker->lane, NULL);
	return NULL;
}

MSG_TEST(a_thread_that_is_cancelled_in_a_poll_or_wait_leaves_the_endpoint_usable)
{
	skip_unless(!ANY_SANITIZER, "the sanitizers cannot unwind a sleep");
	struct node *a = node_open(LOCKED), *b = node_join(a, NULL);

	must_stop = false;
	for (int64_t delay = 0; delay < 20; delay++) {
		const struct receive receive = receive_message(a, 1, SMALL);
		struct worker worker = { .node = a, .lane = (uint64_t)receive.op };

		start(&worker, delay % 2 ? poll_until_stopped : sleep_through_a_long_wait);
		pause_for(delay * 20 * MICROSECOND);
		assert_int_equal(pthread_cancel(worker.thread), 0);
		join(&worker);
		expect_done(b, send_message(b, 1, SMALL), 0);
		expect_message(receive, 1, SMALL);
	}
}

static void *poll_twice(void *argument)
{
	const struct worker *worker = argument;
	struct adv_event event;

	for (int i = 0; i < 2; i++)
		must(adv_poll(worker->node->ep, &event, 1, 0));
	return NULL;
}

MSG_TEST(the_cause_of_a_down_outlasts_the_polls_of_other_threads)
{
	const struct tcp_port port = tcp_reserve();
	struct worker other = { .node = node_open(LOCKED) };
	struct adv_event down;

	node_dial(other.node, port.address, NULL);
	assert_int_equal(adv_poll(other.node->ep, &down, 1, TEST_PATIENCE), 1);
	start(&other, poll_twice);
	join(&other);
	assert_non_null(strstr(adv_explain(other.node->ep, &down), port.address));
	close(port.fd);
}

static void *fail_to_open(__attribute__((unused)) void *argument)
{
	struct adv_ep *ep;

	expect_refusal(adv_open(NULL, TUNE("other=1"), &ep), -EINVAL, "other");
	return NULL;
}

MSG_TEST(each_thread_has_its_own_last_error)
{
	struct worker worker;
	struct adv_ep *ep;

	assert_int_equal(adv_open(NULL, TUNE("mine=1"), &ep), -EINVAL);
	start(&worker, fail_to_open);
	join(&worker);
	assert_non_null(strstr(adv_last_error(), "mine"));
}
