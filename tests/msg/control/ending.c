/* How connections and endpoints end, and what survives. */
#include "rig/remote.h"
#include "rig/rig.h"
#include "rig/traffic.h"

static void disconnect(struct node *node, int64_t linger)
{
	must(adv_disconnect(node->ep, node->peer, linger));
}

PAIR_TEST(a_disconnect_is_orderly_at_both_ends_and_final)
{
	const struct region region = region_make(b, REGISTERED, SMALL, READ_WRITE);

	disconnect(a, ADV_FOREVER);
	assert_int_equal(send_with(a, 1, SMALL, NULL), -ENOTCONN);
	assert_int_equal(expect_down(a, 0).len, 0);
	assert_int_equal(expect_down(b, 0).len, 0);
	assert_int_equal(send_with(b, 1, SMALL, NULL), -ENOTCONN);
	assert_int_equal(send_with(b, 1, LARGE, NULL), -ENOTCONN);
	assert_int_equal(receive_message(b, 1, SMALL).op, -ENOTCONN);
	assert_int_equal(adv_serve(b->ep, b->peer, 1, NULL, NULL), -ENOTCONN);
	assert_int_equal(adv_flush(b->ep, b->peer, NULL, NULL), -ENOTCONN);
	assert_int_equal(put_bytes(a, &region.key, 0, "x", 1), -ENOTCONN);
	adv_disconnect(a->ep, a->peer, 0);
	expect_no_event(a, 0);
	assert_int_equal(node_counter(a, "peers") + node_counter(b, "peers"), 0);
}

static void expect_resets_then_down(struct node *node, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct adv_event event = await_event(node, 0);

		assert_int_equal(event.type, ADV_EV_DONE);
		assert_int_equal(event.status, -ECONNRESET);
		assert_int_equal(event.peer, node->peer);
		assert_true(strlen(adv_explain(node->ep, &event)) > 0);
	}
	assert_int_equal(await_event(node, 0).type, ADV_EV_PEER_DOWN);
	expect_no_event(node, 0);
}

PAIR_TEST(pending_operations_fail_before_down_and_those_for_anyone_stay)
{
	struct node *const ends[] = { a, b };
	const struct receive anyone = receive_from(a, ADV_ANY_PEER, 9, SMALL, NULL);

	for_each(end, ends) {
		must(receive_message(*end, 1, SMALL).op);
		must(adv_serve((*end)->ep, (*end)->peer, 1, NULL, NULL));
		must(send_message(*end, 2, LARGE));
		must(send_with(*end, 3, SMALL, FLAGS(ADV_SYNC)));
		must(adv_flush((*end)->ep, (*end)->peer, NULL, NULL));
	}
	settle();
	disconnect(a, ADV_FOREVER);
	for_each(end, ends)
		expect_resets_then_down(*end, 5);

	struct node *c = node_join(a, NULL);

	expect_done(c, send_message(c, 9, SMALL), 0);
	expect_message(anyone, 9, SMALL);
}

/* The receive takes the large send's place in the pool. A fault shows under AddressSanitizer. */
PAIR_TEST(a_receive_ends_early_without_touching_an_earlier_connection)
{
	for (int by_cancel = 0; by_cancel < 2; by_cancel++) {
		pass_message(a, b, LARGE);
		disconnect(a, ADV_FOREVER);
		expect_down(a, 0);
		expect_down(b, 0);
		node_connect(a, b);

		const adv_op receive =
			must(adv_recv(a->ep, a->peer, 1, buffer_blank(SMALL), SMALL, NULL, NULL));

		if (by_cancel) {
			assert_int_equal(expect_cancel(a, receive).flags, ADV_NO_EFFECT);
			continue;
		}
		disconnect(a, ADV_FOREVER);
		expect_resets_then_down(a, 1);
		expect_down(b, 0);
		node_connect(a, b);
	}
}

/* A peer that is stopped, and whose verbs device can take only one message meanwhile. */
static struct node *join_and_stop(struct node *server)
{
	struct node *node = node_join(server, TUNE("slots=1"));

	node_pause(node);
	return node;
}

static void skip_on_shm(void)
{
	skip_unless(!on_shm(), "a send has arrived as soon as it is in the ring");
}

MSG_TEST(a_lingering_disconnect_delivers_and_the_messages_outlive_down)
{
	struct node *a = node_open(NULL), *b = join_and_stop(a);

	const uint64_t count = send_until_refused(a, 0);

	disconnect(a, ADV_FOREVER);
	if (!on_shm())
		expect_no_event(a, ADV_EV_PEER_DOWN);
	node_resume(b);
	expect_down(a, 0);
	assert_int_equal(expect_down(b, 0).len, count);
	assert_int_equal(node_peer_info(b).state, ADV_EV_PEER_DOWN);
	assert_int_equal(receive_message(b, count, SMALL).op, -ENOTCONN);
	expect_sequence(b, 0, count - 2);
	expect_message(receive_from(b, ADV_ANY_PEER, count - 2, SMALL, NULL), count - 2, SMALL);
	must(adv_serve(b->ep, ADV_ANY_PEER, count - 1, NULL, NULL));

	const struct adv_event served = await_event(b, ADV_EV_MESSAGE);

	assert_int_equal(served.peer, b->peer);
	expect_message(receive_served(b, served.msg, SMALL), count - 1, SMALL);
	assert_int_equal(receive_next(b, SMALL).op, -ENOTCONN);
	assert_int_equal(node_counter(b, "held_bytes"), 0);
}

PAIR_TEST(a_disconnect_discards_the_peers_messages_even_after_down)
{
	expect_done(a, send_message(a, 1, SMALL), 0);
	pass_message(a, b, 0);
	disconnect(b, 0);
	assert_int_equal(await_event(b, ADV_EV_PEER_DOWN).len, 0);
	await_event(a, ADV_EV_PEER_DOWN);
	node_connect(a, b);
	expect_done(a, send_message(a, 1, SMALL), 0);
	disconnect(a, ADV_FOREVER);
	assert_int_equal(expect_down(b, 0).len, 1);
	disconnect(b, 0);
	assert_int_equal(node_counter(b, "held_bytes"), 0);
	expect_pending(b, receive_from(b, ADV_ANY_PEER, 1, SMALL, NULL).op);
	expect_no_event(b, ADV_EV_PEER_DOWN);
}

PAIR_TEST(served_messages_can_be_answered_after_down)
{
	must(adv_serve(b->ep, ADV_ANY_PEER, 1, NULL, NULL));
	expect_done(a, send_message(a, 1, SMALL), 0);
	must(send_message(a, 1, LARGE));

	const struct adv_event small = await_event(b, ADV_EV_MESSAGE);
	const struct adv_event large = await_event(b, ADV_EV_MESSAGE);

	node_close(a, 0);
	await_event(b, ADV_EV_PEER_DOWN);
	settle();
	assert_pattern(small.data, SMALL, message_key(1, SMALL), 0);
	expect_message(receive_served(b, small.msg, SMALL), 1, SMALL);

	const adv_op lost = receive_served(b, large.msg, LARGE).op;

	if (lost < 0)
		must(adv_msg_free(b->ep, large.msg));
	else
		expect_done(b, lost, -ECONNRESET);
}

MSG_TEST(a_disconnect_gives_up_on_a_silent_peer_after_its_linger)
{
	static const int64_t lingers[] = { 0, 30 * ADV_MS };

	skip_on_shm();
	for_each(linger, lingers) {
		struct node *a = node_open(NULL), *b = join_and_stop(a);
		const int64_t start = adv_now();

		const uint64_t count = send_until_refused(a, 0);

		disconnect(a, *linger);
		assert_true(await_event(a, ADV_EV_PEER_DOWN).status < 0);
		assert_true(adv_now() - start >= *linger);
		node_resume(b);

		const uint64_t arrived = await_event(b, ADV_EV_PEER_DOWN).len;

		assert_in_range(arrived, 0, count);
		expect_sequence(b, 0, arrived);
	}
}

PAIR_TEST(crossed_disconnects_are_both_orderly)
{
	assert_int_equal(send_with(a, 1, SMALL, NULL), 0);
	assert_int_equal(send_with(b, 1, SMALL, NULL), 0);
	disconnect(a, ADV_FOREVER);
	disconnect(b, ADV_FOREVER);
	expect_down(a, 0);
	expect_down(b, 0);
}

MSG_TEST(a_disconnect_in_mid_flood_ends_every_operation_once)
{
	const struct traffic_plan plan = { TRAFFIC_ENDLESS, LARGE, .may_end = true };
	struct node *a = node_open(NULL), *b = node_open(NULL);
	struct prng prng = prng_seeded();

	for (int round = 0; round < 12; round++) {
		node_connect(b, a);

		struct traffic *first = traffic_start(a, plan), *second = traffic_start(b, plan);

		for (uint64_t steps = prng_below(&prng, 40); steps > 0; steps--)
			traffic_advance(first, second);
		disconnect(a, round % 2 ? ADV_FOREVER : 0);
		if (round % 3 == 0)
			disconnect(b, round % 4 ? ADV_FOREVER : 0);
		traffic_run(first, second);
	}
}

/* Whatever was reported UP is then reported DOWN, and nothing of it remains. */
static void expect_peers_gone(struct node *node)
{
	struct adv_event up;

	poll_until((settle(), node_counter(node, "peers") == 0));
	while (node_claim(node, EVENT(.type = ADV_EV_PEER_UP), &up))
		assert_true(
			node_claim(node, EVENT(.type = ADV_EV_PEER_DOWN, .peer = up.peer), NULL));
}

MSG_TEST(a_client_may_leave_at_every_step_of_set_up)
{
	struct node *server = node_open(NULL);

	for (int steps = 0; steps < 24; steps++) {
		struct node *client = node_open(NULL);

		node_dial(client, node_address(server), NULL);

		const adv_op receive = receive_message(client, 1, SMALL).op;

		poll_by_turns(client, server, steps / 2);
		if (steps % 2) {
			disconnect(client, 0);
			expect_done(client, receive, -ECONNRESET);
			await_event(client, ADV_EV_PEER_DOWN);
		}
		node_close(client, 0);
		expect_peers_gone(server);
	}
	expect_connected(server, node_join(server, NULL));
}

MSG_TEST(a_server_may_close_at_every_step_of_set_up)
{
	struct node *client = node_open(NULL);

	for (int steps = 0; steps < 12; steps++) {
		struct node *server = node_open(NULL);

		node_dial(client, node_address(server), NULL);
		poll_by_turns(client, server, steps);
		assert_int_equal(node_close(server, 0), 0);

		const int status = await_event(client, ADV_EV_PEER_DOWN).status;

		if (node_claim(client, EVENT(.type = ADV_EV_PEER_UP), NULL))
			assert_true(status == 0 || status == -ECONNRESET);
		else
			assert_true(status == -ECONNABORTED || status == -ECONNREFUSED);
	}
}

MSG_TEST(a_disconnect_during_set_up_still_delivers)
{
	struct node *server = node_open(NULL), *client = node_open(NULL);

	node_dial(client, node_address(server), NULL);
	assert_int_equal(send_with(client, 0, SMALL, NULL), 0);
	disconnect(client, ADV_FOREVER);
	expect_down(client, 0);
	expect_sequence(server, 0, 1);
}

PAIR_TEST(an_index_is_reused_but_not_at_once_and_never_the_handle)
{
	const adv_peer old = b->peer;
	struct adv_event down;

	disconnect(b, 0);
	assert_int_equal(adv_poll(b->ep, &down, 1, TEST_PATIENCE), 1);
	assert_int_equal(down.type, ADV_EV_PEER_DOWN);
	node_dial(b, node_address(a), NULL);
	assert_int_not_equal(ADV_PEER_INDEX(b->peer), ADV_PEER_INDEX(old));
	expect_up(b);
	for (int round = 0; round < 10; round++) {
		disconnect(b, 0);
		await_event(b, ADV_EV_PEER_DOWN);
		node_dial(b, node_address(a), NULL);
		expect_up(b);
		assert_in_range(ADV_PEER_INDEX(b->peer), 0, 3);
		assert_int_equal(adv_send(b->ep, old, 1, NULL, 0, NULL, NULL), -ENOTCONN);
	}
}

PAIR_TEST(nothing_crosses_to_a_restarted_peer)
{
	const uint64_t old_run = node_peer_info(a).incarnation;
	const struct region old_region = region_make(b, REGISTERED, SMALL, READ_WRITE);
	const adv_peer old = a->peer;
	char address[ADV_ADDR_MAX];

	snprintf(address, sizeof(address), "%s", node_address(b));
	must(adv_tune(a->ep, "progress=off"));
	node_close(b, 0);
	assert_int_equal(send_with(a, 1, SMALL, NULL), 0);
	b = node_listen(address, NULL);
	node_connect(b, a);
	assert_int_not_equal(a->peer, old);
	assert_int_not_equal(node_peer_info(a).incarnation, old_run);
	assert_int_equal(put_bytes(a, &old_region.key, 0, "x", 1), -ESTALE);
	assert_int_equal(await_event(a, ADV_EV_PEER_DOWN).peer, old);
	expect_done(a, send_message(a, 2, SMALL), 0);
	expect_sequence(b, 2, 3);
}

PAIR_TEST(closing_frees_everything_that_is_pending)
{
	const struct region region = region_make(a, ALLOCATED, LARGE, READ_WRITE);
	const struct region registered = region_make(a, REGISTERED, LARGE, READ_WRITE);
	const adv_op large = send_message(b, 3, LARGE);

	must(adv_serve(a->ep, a->peer, 1, NULL, NULL));
	expect_done(b, send_message(b, 1, SMALL), 0);
	expect_done(b, send_message(b, 2, SMALL), 0);
	await_event(a, ADV_EV_MESSAGE);
	must(send_message(a, 4, LARGE));
	must(adv_recv(a->ep, a->peer, 5, region.bytes, LARGE, NULL,
		      ADV_OPTS(op, .mem = region.mem, .deadline = adv_now() + 100 * ADV_SEC)));
	pass_message(a, b, 0);
	expect_done(a, adv_recv(a->ep, a->peer, 6, NULL, 0, NULL, ADV_OPTS(op, .deadline = 1)),
		    -ETIMEDOUT);
	node_close(a, 0);

	const adv_op late = put_bytes(b, &registered.key, 0, "x", 1);

	assert_true(late < 0 || await_done(b, late).status < 0);
	expect_done(b, large, -ECONNRESET);
	assert_int_equal(await_event(b, ADV_EV_PEER_DOWN).len, 0);
	assert_true(buffer_is_blank(registered.bytes, LARGE));
}

PAIR_TEST(closing_with_nothing_unconfirmed_succeeds_without_the_peer)
{
	assert_int_equal(send_with(a, 0, SMALL, NULL), 0);
	expect_done(a, adv_flush(a->ep, a->peer, NULL, NULL), 0);
	assert_int_equal(node_close(a, ADV_FOREVER), 0);
	assert_int_equal(expect_down(b, 0).len, 1);
}

MSG_TEST(closing_reports_sends_that_may_be_lost)
{
	skip_on_shm();
	struct node *a = node_open(NULL), *b = join_and_stop(a);
	const int64_t start = adv_now();

	send_until_refused(a, 0);
	expect_refusal(node_close(a, 30 * ADV_MS), -ETIMEDOUT, "lost");
	assert_true(adv_now() - start >= 30 * ADV_MS);
	node_resume(b);
	expect_sequence(b, 0, await_event(b, ADV_EV_PEER_DOWN).len);
}

/* The sender leaves at once, at any point of the stream. */
MSG_TEST(down_has_status_0_only_if_the_whole_stream_came)
{
	struct node *receiver = node_open(TUNE("slots=4"));

	for (int steps = 0; steps < 12; steps++) {
		struct node *sender = node_join(receiver, NULL);

		node_pause(receiver);
		const uint64_t count = send_until_refused(sender, 0);
		poll_by_turns(sender, receiver, steps / 2);
		if (steps % 2)
			disconnect(sender, 0);
		node_close(sender, 0);
		node_resume(receiver);
		const struct adv_event down = await_event(receiver, ADV_EV_PEER_DOWN);
		assert_true(down.status < 0 || down.len == count);
		expect_sequence(receiver, 0, down.len);
	}
}

MSG_TEST(clients_that_have_gone_leave_room_though_their_messages_wait)
{
	enum { CLIENTS = 12 };
	struct node *server = node_open(ADV_OPTS(ep, .max_peers = 2));

	for (uint64_t tag = 0; tag < CLIENTS; tag++) {
		struct node *client = node_join(server, NULL);

		expect_done(client, send_message(client, tag, SMALL), 0);
		assert_int_equal(node_close(client, ADV_FOREVER), 0);
		assert_int_equal(expect_down(server, 0).len, 1);
	}
	for (uint64_t tag = 0; tag < CLIENTS; tag++)
		expect_message(receive_from(server, ADV_ANY_PEER, tag, SMALL, NULL), tag, SMALL);
}

MSG_TEST(closing_reports_a_loss_unless_down_has)
{
	for (int reported = 0; reported < 2; reported++) {
		struct node *a = node_open(NO_THREAD), *b = node_join(a, NULL);

		node_close(b, 0);
		assert_int_equal(send_with(a, 0, SMALL, NULL), 0);
		if (reported)
			await_event(a, ADV_EV_PEER_DOWN);
		assert_int_equal(node_close(a, ADV_FOREVER) == 0, reported);
	}
}

enum { PARTING_MESSAGES = 500 };

static void send_and_close(struct node *node, struct peer *parent, void *argument)
{
	(void)parent;
	(void)argument;
	for (uint64_t tag = 0; tag < PARTING_MESSAGES; tag++)
		expect_done(node, send_with(node, tag, SMALL, FLAGS(ADV_QUEUE | ADV_MORE)), 0);
	must(node_close(node, ADV_FOREVER));
}

MSG_TEST(a_lingering_close_delivers_every_completed_send)
{
	struct peer *child = remote_start(send_and_close, NULL);
	struct node *node = node_open(NULL);

	remote_accept(child, node);
	assert_int_equal(expect_down(node, 0).len, PARTING_MESSAGES);
	peer_join(child);
	expect_sequence(node, 0, PARTING_MESSAGES);
}

static void scribble_and_talk(struct peer *parent, void *inherited)
{
	nodes_disown();
	memset(inherited, 0, LARGE);
	if (!THREAD_SANITIZER) { /* it cannot start a thread in the child of a threaded process */
		struct node *server = node_open(NULL);

		expect_connected(server, node_join(server, NULL));
	}
	nodes_close();
	peer_signal(parent);
}

static void fork_and_go_on(struct node *a, struct node *b, enum memory_kind kind)
{
	const struct region region = region_make(a, kind, LARGE, READ_WRITE);
	const struct receive receive = receive_message(a, 1, LARGE);
	void *copy = buffer_blank(LARGE);

	pattern_fill(region.bytes, LARGE, 1, 0);
	expect_connected(a, b);

	struct peer child = peer_start(scribble_and_talk, region.bytes);

	remote_await(&child);
	peer_join(&child);
	expect_done(b, get_bytes(b, &region.key, 0, copy, LARGE), 0);
	assert_pattern(copy, LARGE, 1, 0);
	expect_done(b, send_message(b, 1, LARGE), 0);
	expect_message(receive, 1, LARGE);
	expect_no_event(a, 0);
}

PAIR_TEST(a_forked_child_has_its_own_memory_and_endpoints)
{
	for_each(kind, memory_kinds)
		fork_and_go_on(a, b, *kind);
}

static void linger_until_told(struct peer *parent, void *argument)
{
	(void)argument;
	peer_signal(parent);
	peer_await(parent);
}

PAIR_TEST(a_forked_child_keeps_neither_port_nor_connection_open)
{
	struct peer child = peer_start(linger_until_told, NULL);
	const char *address = node_address(a);

	peer_await(&child);
	node_close(a, 0);
	await_event(b, ADV_EV_PEER_DOWN);
	node_dial(b, address, NULL);
	expect_down(b, -ECONNREFUSED);
	peer_signal(&child);
	peer_join(&child);
}
