/* Nothing is lost because a program, or one of its threads, looks late. */
#include "rig/rig.h"
#include "support/census.h"

#include <poll.h>
#include <pthread.h>
#include <sys/resource.h>

/* The server is paused, so each message stays in a slot. With none left, its device refuses. */
static void fill_slots(struct node *sender, uint64_t count)
{
	for (uint64_t tag = 0; tag < count; tag++)
		assert_int_equal(send_with(sender, tag, SMALL, NULL), 0);
	settle();
}

MSG_TEST(an_eviction_gives_back_its_receive_slots_however_late_the_next_poll)
{
	enum { SLOTS = 100, MOST = 80 };

	skip_unless(on_verbs(), "only verbs has receive slots");

	struct node *server = node_open(TUNE("slots=100"));
	struct node *evicted = node_join(server, TUNE("bundle=0"));

	node_pause(server);
	fill_slots(evicted, SLOTS - 4); /* the rest are for acknowledgements */
	node_close(evicted, 0);
	must(adv_disconnect(server->ep, server->peer, 0));
	pause_for(1100 * MILLISECOND); /* longer than a QP is given to drain */
	node_resume(server);
	await_event(server, ADV_EV_PEER_DOWN);

	struct node *next = node_join(server, TUNE("bundle=0"));

	node_pause(server);
	fill_slots(next, MOST);
	assert_int_equal(node_counter(next, "rnr_retries"), 0);
	node_resume(server);
	expect_sequence(server, 0, MOST);
}

MSG_TEST(a_flush_succeeds_if_the_peer_took_everything_and_closed)
{
	for (int posted_late = 0; posted_late < 2; posted_late++) {
		struct node *server = node_open(NULL), *client = node_join(server, NULL);

		node_pause(client);
		assert_int_equal(send_with(client, 1, SMALL, NULL), 0);

		adv_op flush = posted_late ? 0 : adv_flush(client->ep, client->peer, NULL, NULL);

		expect_message(receive_next(server, SMALL), 1, SMALL);
		/* It has only reports of credit on their way, and does not linger for those. */
		assert_int_equal(node_close(server, ADV_FOREVER), 0);
		if (posted_late)
			flush = adv_flush(client->ep, client->peer, NULL, NULL);
		node_resume(client);
		expect_done(client, flush, 0);
		nodes_close();
	}
}

MSG_TEST(closing_reports_a_send_whose_lazy_dial_could_not_start)
{
	struct node *server = node_open(NULL), *client = node_open(NULL);
	struct rlimit kept;

	node_dial(client, node_address(server), ADV_OPTS(peer, .flags = ADV_PEER_LAZY));
	getrlimit(RLIMIT_NOFILE, &kept);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, kept.rlim_max });

	const adv_op send = adv_send(client->ep, client->peer, 1, "x", 1, NULL, NULL);

	setrlimit(RLIMIT_NOFILE, &kept);
	assert_int_equal(send, 0);
	assert_int_equal(node_close(client, TEST_PATIENCE), -EMFILE);
}

MSG_TEST(a_caller_waits_while_its_server_is_out_of_descriptors)
{
	struct node *server = node_open(NULL), *client = node_open(NULL);
	struct rlimit kept;

	node_pause(server);
	node_dial(client, node_address(server), NULL);
	getrlimit(RLIMIT_NOFILE, &kept);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ STDERR_FILENO + 1, kept.rlim_max });
	node_resume(server);
	settle();
	setrlimit(RLIMIT_NOFILE, &kept);
	assert_int_equal(node_counter(server, "peers"), 0);
	expect_up(client);
	server->peer = await_event(server, ADV_EV_PEER_UP).peer;
	pass_message(client, server, SMALL);
}

MSG_TEST(withheld_credits_do_not_slow_the_rest_to_the_clock)
{
	enum { DEPTH = 128, WITHHELD = 124, MATCHED = 100 };
	struct node *server = node_open(ADV_OPTS(ep, .max_held = 1, .tune = "depth=128"));
	struct node *client = node_join(server, NULL);

	for (uint64_t i = 0; i < WITHHELD; i++)
		assert_int_equal(send_with(client, 7, SMALL, NULL), 0);
	pass_message(client, server, SMALL);

	const uint64_t acks = node_counter(server, "acks_sent");

	for (int i = 0; i < MATCHED; i++)
		pass_message(client, server, SMALL);
	assert_true(node_counter(server, "acks_sent") - acks >= MATCHED - (DEPTH - WITHHELD));
}

struct waiter {
	struct adv_ep *ep;
	adv_op op;
	int status;
};

static void *wait_in_thread(void *argument)
{
	struct waiter *waiter = argument;

	waiter->status = adv_wait(waiter->ep, waiter->op, NULL);
	return NULL;
}

MSG_TEST(a_thread_in_wait_does_not_take_the_event_loops_wake_up)
{
	struct node *server = node_open(ADV_OPTS(ep, .flags = ADV_EP_LOCKED));
	struct node *client = node_join(server, NULL);
	struct waiter waiter = { server->ep, receive_message(server, 9, SMALL).op, 0 };
	struct pollfd readable = { .fd = adv_fd(server->ep), .events = POLLIN };
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, wait_in_thread, &waiter), 0);
	for (uint64_t round = 0; round < 5; round++) {
		const struct receive receive = receive_message(server, 1, SMALL);

		do
			node_poll(server);
		while (adv_arm(server->ep) == -EAGAIN);
		assert_int_equal(send_with(client, 1, SMALL, NULL), 0);
		census_await_blocked(); /* the other thread has got there first */
		assert_int_equal(poll(&readable, 1, (int)(TEST_PATIENCE / MILLISECOND)), 1);
		expect_message(receive, 1, SMALL);
	}
	node_pause(server); /* the event must be the waiter's, even if it starts late */
	must(adv_cancel(server->ep, waiter.op));
	pthread_join(thread, NULL);
	assert_int_equal(waiter.status, -ECANCELED);
}
