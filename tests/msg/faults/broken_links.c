/* Queue pairs forced to error: the connection outlives them, and loses and repeats nothing. */
#include "faults/spy.h"
#include "rig/rig.h"
#include "rig/tcp.h"
#include "rig/traffic.h"

struct ends {
	struct node *nodes[2];
	struct ibv_context *contexts[2];
};

static struct ends connect_ends(const char *tune)
{
	struct ends ends;

	spy_start_on_verbs();
	for (size_t i = 0; i < 2; i++) {
		ends.nodes[i] = node_open(TUNE(tune));
		ends.contexts[i] = spy.latest_context;
	}
	node_connect(ends.nodes[1], ends.nodes[0]);
	return ends;
}

static struct ends connect_plain_ends(void)
{
	struct node *server = node_open(NULL);

	return (struct ends){ .nodes = { server, node_join(server, NULL) } };
}

enum role { CONTROL, BULK };

static bool break_qp(const struct ends *ends, size_t end, enum role role)
{
	for (size_t i = 0; i < spy.qp_count; i++) {
		const bool takes_rdma = spy_query(spy.qps[i]).qp_access_flags != 0;

		if (spy.qps[i]->context == ends->contexts[end] && takes_rdma == (role == BULK)) {
			spy_break(spy.qps[i]);
			return true;
		}
	}
	return false;
}

static void expect_stalled_then_up(struct node *node)
{
	const struct event_filter of_peer = { .peer = node->peer };

	assert_int_equal(await_event_at(HERE, node, of_peer).type, ADV_EV_PEER_STALLED);
	assert_int_equal(await_event_at(HERE, node, of_peer).type, ADV_EV_PEER_UP);
}

MSG_TEST(a_broken_link_is_stalled_then_up_on_the_same_handle)
{
	const struct ends ends = connect_ends(NULL);

	for (size_t end = 0; end < 2; end++) {
		struct node *broken = ends.nodes[end], *other = ends.nodes[!end];

		assert_true(break_qp(&ends, end, CONTROL));
		other->paused = true;
		assert_int_equal(send_with(broken, 0, SMALL, NULL), 0);
		assert_int_equal(await_event(broken, 0).type, ADV_EV_PEER_STALLED);
		assert_int_equal(node_peer_info(broken).state, ADV_EV_PEER_STALLED);
		assert_int_equal(send_with(broken, 1, SMALL, NULL), 0);

		const adv_op large = send_message(broken, 2, LARGE);

		other->paused = false;
		expect_up(broken);
		expect_stalled_then_up(other);
		expect_sequence(other, 0, 2);
		expect_message(receive_next(other, LARGE), 2, LARGE);
		expect_done(broken, large, 0);
		assert_int_equal(node_counter(broken, "links_replaced"), end + 1);
		assert_true(node_counter(broken, "packets_replayed") > 0);
	}
}

MSG_TEST(messages_that_arrived_unacknowledged_are_not_repeated)
{
	const struct ends ends = connect_ends(NULL);
	struct node *a = ends.nodes[0], *b = ends.nodes[1];

	for (uint64_t tag = 0; tag < 3; tag++)
		expect_done(a, send_message(a, tag, SMALL), 0);
	expect_sequence(b, 0, 3);
	assert_true(break_qp(&ends, 0, CONTROL));
	expect_done(a, send_message(a, 3, SMALL), 0);
	expect_sequence(b, 3, 4);
	expect_pending(b, receive_next(b, SMALL).op);
}

MSG_TEST(a_link_that_does_not_come_back_in_time_ends_the_connection)
{
	spy_start_on_verbs();

	struct node *server = node_open(NULL), *client = node_open(NULL);
	const struct ends ends = { { client }, { spy.latest_context } };

	/* On a busy machine set-up itself may take longer than that. */
	do
		node_dial(client, node_address(server), ADV_OPTS(peer, .timeout = 100 * ADV_MS));
	while (await_event(client, 0).type != ADV_EV_PEER_UP);
	node_pause(server);
	assert_true(break_qp(&ends, 0, CONTROL));
	expect_done(client, send_message(client, 1, LARGE), -ECONNRESET);
	await_event(client, ADV_EV_PEER_STALLED);
	expect_down(client, -ETIMEDOUT);
}

MSG_TEST(a_lingering_disconnect_outlasts_a_broken_link)
{
	const struct ends ends = connect_ends(NULL);
	struct node *a = ends.nodes[0], *b = ends.nodes[1];

	assert_true(break_qp(&ends, 1, CONTROL));
	assert_int_equal(send_with(a, 0, SMALL, NULL), 0);
	must(adv_disconnect(a->ep, a->peer, ADV_FOREVER));
	expect_down(a, 0);
	assert_int_equal(expect_down(b, 0).len, 1);
	expect_sequence(b, 0, 1);
}

static void flood_while_breaking(const char *tune, enum role role, uint64_t most_steps)
{
	const struct traffic_plan plan = { .messages = 200, .largest = LARGE };
	const struct ends ends = connect_ends(tune);
	struct traffic *first = traffic_start(ends.nodes[0], plan);
	struct traffic *second = traffic_start(ends.nodes[1], plan);
	struct prng prng = prng_seeded();
	unsigned breaks = 0;

	while (breaks < 25 && !traffic_finished(first) && !traffic_finished(second)) {
		const uint64_t victims = prng_between(&prng, 1, 3);

		traffic_advance(first, second);
		if (!prng_one_in(&prng, most_steps))
			continue;
		for (size_t end = 0; end < 2; end++)
			breaks += victims >> end & 1 && break_qp(&ends, end, role);
	}
	traffic_run(first, second);
	assert_true(breaks > 0);
	for_each(node, ends.nodes)
		assert_int_equal(node_counter(*node, "messages_received"), plan.messages + 1);
	nodes_close();
	assert_int_equal(spy.live_objects, 0);
}

MSG_TEST(a_flood_survives_its_control_qps_breaking)
{
	flood_while_breaking(NULL, CONTROL, 4);
	flood_while_breaking("depth=1,slots=4", CONTROL, 20);
}

MSG_TEST(a_flood_survives_its_bulk_qps_breaking)
{
	flood_while_breaking(NULL, BULK, 4);
	flood_while_breaking("depth=1,slots=4,split=4k,eager=1k", BULK, 20);
}

MSG_TEST(a_flood_survives_links_breaking_while_they_are_replaced)
{
	flood_while_breaking(NULL, CONTROL, 1);
	flood_while_breaking(NULL, BULK, 1);
}

MSG_TEST(an_atomic_runs_exactly_once_however_its_link_breaks)
{
	enum { ROUNDS = 20, BURST = 20 };
	const struct ends ends = on_verbs() ? connect_ends(NULL) : connect_plain_ends();
	struct node *user = ends.nodes[1];
	const struct region region =
		region_make(ends.nodes[0], REGISTERED, sizeof(uint64_t), ADV_REMOTE_ATOMIC);
	struct prng prng = prng_seeded();
	uint64_t expected = 0;

	memset(region.bytes, 0, sizeof(uint64_t));
	for (int round = 0; round < ROUNDS; round++) {
		const uint64_t breaks_at = prng_below(&prng, BURST);
		adv_op ops[BURST];

		for (size_t i = 0; i < BURST; i++) {
			if (i == breaks_at && on_verbs())
				break_qp(&ends, prng_below(&prng, 2), CONTROL);
			else if (i == breaks_at)
				tcp_cut(ends.nodes[0], (enum cut_end)prng_below(&prng, 2),
					CUT_BY_RESET);
			ops[i] = adv_fetch_add(user->ep, user->peer, &region.key, 0, 1, NULL, NULL);
			node_poll(ends.nodes[prng_below(&prng, 2)]);
		}
		for_each(op, ops)
			assert_int_equal(expect_done(user, *op, 0).old, expected++);
	}
	assert_int_equal(__atomic_load_n((uint64_t *)region.bytes, __ATOMIC_SEQ_CST), expected);
	/* Shared memory goes on without its socket, so only the redial shows there. */
	poll_until(node_counter(user, on_verbs() ? "stalls" : "redials") > 0);
}

MSG_TEST(transfers_go_as_pieces_when_bulk_qps_keep_failing)
{
	const struct ends ends = connect_ends(NULL);

	spy.faults.longest_rdma = 1;
	traffic_flood(ends.nodes[0], ends.nodes[1], (struct traffic_plan){ 30, .largest = LARGE });
	assert_true(node_counter(ends.nodes[0], "links_replaced") > 0);
}

/* As behind a tunnel that drops long packets and says nothing. */
MSG_TEST(a_path_that_carries_only_short_packets_ends_the_connection)
{
	const struct ends ends = connect_ends(NULL);
	struct node *sender = ends.nodes[1];
	const struct receive receive = receive_next(ends.nodes[0], LARGE);

	spy.faults.longest_work = 900;
	must(adv_tune(sender->ep, "peer_timeout=50ms"));
	expect_done(sender, send_message(sender, 1, LARGE), -ECONNRESET);
	await_event(sender, ADV_EV_PEER_STALLED);
	expect_down(sender, -ETIMEDOUT);
	expect_done(ends.nodes[0], receive.op, -ECONNRESET);
}

MSG_TEST(a_transfer_goes_on_from_where_it_was_when_others_are_cancelled)
{
	enum { HUGE = 24 * MIB };
	const struct ends ends = connect_ends("split=1G");
	struct node *receiver = ends.nodes[0], *sender = ends.nodes[1];
	const struct receive huge = receive_message(receiver, 1, HUGE);
	const adv_op send = send_message(sender, 1, HUGE);
	const struct pieces pieces = pieces_even(LARGE, 2); /* so the receiver grants a write */
	void *room = buffer_blank(LARGE);
	const int64_t give_up = clock_after(TEST_PATIENCE);

	for (uint64_t tag = 2; !node_has(sender, EVENT(.op = send)); tag++) {
		const adv_op receive =
			must(adv_recv(receiver->ep, receiver->peer, tag, room, LARGE, NULL, NULL));
		const adv_op other = must(adv_sendv(sender->ep, sender->peer, tag, pieces.iov,
						    pieces.count, NULL, NULL));

		poll_by_turns(receiver, sender, 3);
		adv_cancel(receiver->ep, receive);
		adv_cancel(sender->ep, other);
		await_done(receiver, receive);
		await_done(sender, other);
		require(clock_now() < give_up, "the transfer starves");
	}
	expect_done(sender, send, 0);
	expect_message(huge, 1, HUGE);
	assert_true(node_counter(receiver, "failed_cancelled") > 0);
}
