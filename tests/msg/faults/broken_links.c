/* Queue pairs forced to error: the connection outlives them, and loses and repeats nothing. */
#include "faults/spy.h"
#include "rig/rig.h"
#include "rig/traffic.h"

struct ends {
	struct node *nodes[2];
	struct ibv_context *contexts[2];
};

static struct ends connect_ends(const char *tune)
{
	struct ends ends;

	spy_start();
	for (size_t i = 0; i < 2; i++) {
		ends.nodes[i] = node_open(TUNE(tune));
		ends.contexts[i] = spy.latest_context;
	}
	node_connect(ends.nodes[1], ends.nodes[0]);
	return ends;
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
		node_pause(other);
		assert_int_equal(send_with(broken, 0, SMALL, NULL), 0);
		assert_int_equal(await_event(broken, 0).type, ADV_EV_PEER_STALLED);
		assert_int_equal(node_peer_info(broken).state, ADV_EV_PEER_STALLED);
		assert_int_equal(send_with(broken, 1, SMALL, NULL), 0);

		const adv_op large = send_message(broken, 2, LARGE);

		node_resume(other);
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
	const struct traffic_plan plan = { .messages = 500, .largest = LARGE };
	const struct ends ends = connect_ends(tune);
	struct traffic *first = traffic_start(ends.nodes[0], plan);
	struct traffic *second = traffic_start(ends.nodes[1], plan);
	struct prng prng = prng_seeded();
	unsigned breaks = 0;

	while (breaks < 40 && !traffic_finished(first) && !traffic_finished(second)) {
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

MSG_TEST(an_atomic_is_never_repeated_however_its_link_breaks)
{
	enum { ROUNDS = 30, BURST = 20 };
	const struct ends ends = connect_ends(NULL);
	struct node *user = ends.nodes[1];
	const struct region region =
		region_make(ends.nodes[0], REGISTERED, BURST * sizeof(uint64_t), ADV_REMOTE_ATOMIC);
	uint64_t *words = (uint64_t *)region.bytes;
	struct prng prng = prng_seeded();
	unsigned unknown = 0;

	for (int round = 0; round < ROUNDS; round++) {
		const uint64_t breaks_at = prng_below(&prng, BURST);
		adv_op ops[BURST];

		for (size_t i = 0; i < BURST; i++) {
			__atomic_store_n(&words[i], 0, __ATOMIC_SEQ_CST);
			if (i == breaks_at)
				break_qp(&ends, prng_below(&prng, 2), BULK);
			ops[i] = adv_fetch_add(user->ep, user->peer, &region.key, 8 * i, 1, NULL,
					       NULL);
		}
		for (size_t i = 0; i < BURST; i++) {
			const int status = await_done(user, ops[i]).status;

			assert_true(status == 0 || status == -ECOMM);
			assert_in_range(__atomic_load_n(&words[i], __ATOMIC_SEQ_CST), status == 0,
					1);
			unknown += status == -ECOMM;
		}
		/* It passes only on a new pair of QPs, so nothing of this round is still to land.
		 */
		while (await_done(user, adv_fetch_add(user->ep, user->peer, &region.key, 0, 0, NULL,
						      NULL))
			       .status)
			continue;
	}
	assert_true(unknown > 0);
}
