/* How connections begin. */
#include "rig/rig.h"
#include "rig/tcp.h"

struct blob {
	char bytes[ADV_ADDR_MAX];
	size_t length;
};

static struct blob blob_of(struct node *node)
{
	struct blob blob;

	blob.length = (size_t)must(adv_address_blob(node->ep, blob.bytes, sizeof(blob.bytes)));
	return blob;
}

static adv_peer dial_blob(struct node *node, struct blob blob, const struct adv_peer_opts *opts)
{
	must(adv_connect_blob(node->ep, blob.bytes, blob.length, opts, &node->peer));
	return node->peer;
}

MSG_TEST(the_peer_is_known_once_it_is_up)
{
	struct node *server = node_open(NULL), *client = node_open(NO_THREAD);

	node_dial(client, node_address(server), NULL);

	struct adv_peer_info info = node_peer_info(client);

	assert_int_equal(info.state, 0);
	assert_int_equal(info.incarnation, 0);
	assert_true(info.small_max >= ADV_SMALL);
	assert_int_equal(expect_up(client).status, 0);
	server->peer = await_event(server, ADV_EV_PEER_UP).peer;
	info = node_peer_info(client);
	assert_int_equal(info.state, ADV_EV_PEER_UP);
	assert_int_not_equal(info.incarnation, 0);
	assert_string_equal(info.address, node_address(server));
	assert_int_not_equal(node_peer_info(server).incarnation, info.incarnation);
	assert_non_null(strstr(node_peer_info(server).address, "127.0.0.1:"));
	assert_int_equal(node_counter(server, "peers"), 1);
}

MSG_TEST(everything_may_be_posted_before_the_connection_is_up)
{
	struct node *server = node_open(NULL), *client = node_open(NULL);
	const struct region region = region_make(server, REGISTERED, SMALL, READ_WRITE);

	node_dial(client, node_address(server), NULL);
	assert_int_equal(send_with(client, 0, ADV_SMALL, NULL), 0);

	const struct receive reply = receive_message(client, 1, SMALL);
	adv_op ops[4];

	ops[0] = send_message(client, 1, LARGE);
	ops[1] = send_message(client, 2, 2 * (size_t)ADV_SMALL);
	ops[2] = put_bytes(client, &region.key, 0, buffer_patterned(SMALL, 1), SMALL);
	ops[3] = adv_flush(client->ep, client->peer, NULL, NULL);
	server->peer = await_event(server, ADV_EV_PEER_UP).peer;
	expect_done(server, send_message(server, 1, SMALL), 0);
	expect_message(receive_next(server, LARGE), 0, ADV_SMALL);
	expect_message(receive_next(server, LARGE), 1, LARGE);
	expect_message(receive_next(server, LARGE), 2, 2 * (size_t)ADV_SMALL);
	expect_message(reply, 1, SMALL);
	for_each(op, ops)
		expect_done(client, *op, 0);
	assert_pattern(region.bytes, SMALL, 1, 0);
}

MSG_TEST(up_comes_before_the_first_message_whoever_polls_first)
{
	for (int server_polls = 1; server_polls < 6; server_polls++) {
		struct node *server = node_open(NULL), *client = node_open(NULL);
		const struct receive first = receive_from(server, ADV_ANY_PEER, 1, SMALL, NULL);

		node_dial(client, node_address(server), NULL);
		assert_int_equal(send_with(client, 1, SMALL, NULL), 0);
		for (int round = 0; round < 10; round++) {
			for (int i = 0; i < 6; i++)
				node_poll(i < server_polls ? server : client);
		}
		assert_int_equal(await_event(server, 0).type, ADV_EV_PEER_UP);
		expect_message(first, 1, SMALL);
		nodes_close();
	}
}

PAIR_TEST(each_connect_makes_a_new_connection_to_one_incarnation)
{
	const adv_peer first_at_a = a->peer, first_at_b = b->peer;
	const uint64_t incarnation = node_peer_info(b).incarnation;
	const struct receive on_first = receive_next(a, SMALL);

	node_connect(b, a);
	assert_int_not_equal(ADV_PEER_INDEX(a->peer), ADV_PEER_INDEX(first_at_a));
	assert_int_not_equal(ADV_PEER_INDEX(b->peer), ADV_PEER_INDEX(first_at_b));
	assert_in_range(ADV_PEER_INDEX(a->peer), 0, 3);
	assert_int_equal(node_peer_info(b).incarnation, incarnation);
	expect_connected(a, b);
	expect_pending(a, on_first.op);
}

MSG_TEST(nobody_listening_is_reported_as_down_with_the_cause)
{
	const struct tcp_port port = tcp_reserve();
	struct node *node = node_open(NO_THREAD);

	node_dial(node, port.address, NULL);

	const adv_op send = send_message(node, 1, LARGE);

	assert_int_equal(expect_done(node, send, -ECONNRESET).flags, ADV_NO_EFFECT);

	const struct adv_event down = await_event(node, 0);

	assert_int_equal(down.type, ADV_EV_PEER_DOWN);
	assert_int_equal(down.status, -ECONNREFUSED);
	assert_non_null(strstr(adv_explain(node->ep, &down), port.address));
	assert_non_null(strcasestr(adv_explain(node->ep, &down), "refused"));
	close(port.fd);
}

MSG_TEST(a_persistent_peer_waits_for_its_server)
{
	const struct tcp_port port = tcp_reserve();
	struct node *client = node_listen(NULL, NULL);

	node_dial(client, port.address,
		  ADV_OPTS(peer, .flags = ADV_PEER_PERSIST, .timeout = ADV_FOREVER));
	assert_int_equal(send_with(client, 0, SMALL, NULL), 0);
	assert_false(nodes_wait(clock_after(30 * ADV_MS)));
	close(port.fd);

	struct node *server = node_listen(port.address, NULL);

	server->peer = await_event(server, ADV_EV_PEER_UP).peer;
	expect_sequence(server, 0, 1);
}

static void expect_down_after(struct node *node, int64_t start, int64_t span, int status)
{
	expect_down(node, status);
	assert_in_range(adv_now() - start, span, 10 * ADV_SEC);
}

MSG_TEST(a_persistent_peer_gives_up_at_its_timeout)
{
	const struct tcp_port port = tcp_reserve();
	struct node *node = node_open(NULL);
	const int64_t start = adv_now();

	node_dial(node, port.address,
		  ADV_OPTS(peer, .flags = ADV_PEER_PERSIST, .timeout = 50 * ADV_MS));
	expect_down_after(node, start, 50 * ADV_MS, -ETIMEDOUT);
	close(port.fd);
}

MSG_TEST(a_server_that_never_polls_times_out)
{
	struct node *server = node_open(NULL);
	struct node *client = node_open(ADV_OPTS(ep, .peer_timeout = 30 * ADV_MS));
	int64_t start = adv_now();

	node_pause(server);
	node_dial(client, node_address(server), NULL);
	expect_down_after(client, start, 30 * ADV_MS, -ETIMEDOUT);
	start = adv_now();
	node_dial(client, node_address(server), ADV_OPTS(peer, .timeout = 60 * ADV_MS));
	expect_down_after(client, start, 60 * ADV_MS, -ETIMEDOUT);
	node_resume(server);
	poll_until((settle(), node_counter(server, "peers") == 0));
}

MSG_TEST(a_connected_peer_is_never_declared_down_for_not_polling)
{
	struct node *server = node_open(NULL);
	struct node *client = node_open(ADV_OPTS(ep, .peer_timeout = 100 * ADV_MS));

	/* On a busy machine set-up itself may take longer than that. */
	do
		node_dial(client, node_address(server), NULL);
	while (await_event(client, 0).type != ADV_EV_PEER_UP);
	node_pause(server);

	const uint64_t count = send_until_refused(client, 0);
	const adv_op last = send_message(client, count, SMALL);

	for (const int64_t end = clock_after(250 * ADV_MS); nodes_wait(end);)
		assert_false(node_has(client, EVENT(.type = ADV_EV_PEER_DOWN)));
	node_resume(server);
	expect_done(client, last, 0);
	expect_sequence(server, 0, count + 1);
}

MSG_TEST(a_lazy_peer_dials_on_first_use)
{
	struct node *server = node_open(NULL), *client = node_open(NULL);
	const struct adv_peer_opts *lazy = ADV_OPTS(peer, .flags = ADV_PEER_LAZY);

	node_dial(client, node_address(server), lazy);
	expect_no_event(server, 0);
	must(adv_disconnect(client->ep, client->peer, ADV_FOREVER));
	expect_down(client, -ECONNABORTED);
	node_dial(client, node_address(server), lazy);
	expect_no_event(server, 0);
	assert_int_equal(node_peer_info(client).state, 0);
	assert_int_equal(send_with(client, 0, SMALL, NULL), 0);
	expect_up(client);
	expect_sequence(server, 0, 1);
}

MSG_TEST(callers_past_max_peers_are_refused_until_one_leaves)
{
	struct node *server = node_open(ADV_OPTS(ep, .max_peers = 2)), *late = node_open(NULL);
	struct node *first = node_join(server, NULL);
	const adv_peer to_first = server->peer;
	struct node *second = node_join(server, NULL);
	adv_peer peer;

	node_dial(late, node_address(server), NULL);
	expect_down(late, -ECONNREFUSED);
	assert_true(adv_connect(server->ep, node_address(late), NULL, &peer) < 0);
	assert_non_null(strstr(adv_last_error(), "peers"));
	expect_no_event(server, 0);
	expect_connected(server, second);
	node_close(first, 0);
	assert_int_equal(await_event(server, ADV_EV_PEER_DOWN).peer, to_first);
	node_poll(server); /* frees the index */
	node_connect(late, server);
	expect_connected(server, late);
}

MSG_TEST(an_endpoint_can_dial_its_own_address)
{
	struct node *node = node_open(NULL);

	node_dial(node, node_address(node), NULL);
	expect_up(node);

	const adv_peer accepted = await_event(node, ADV_EV_PEER_UP).peer;

	for_each(length, small_and_large) {
		const adv_op send = send_message(node, 1, *length);

		expect_message(receive_from(node, accepted, 1, *length, NULL), 1, *length);
		expect_done(node, send, 0);
	}
}

MSG_TEST(an_endpoint_can_dial_its_own_blob)
{
	struct node *node = node_open(NULL);
	const struct region region = region_make(node, REGISTERED, LARGE, READ_WRITE);
	const adv_peer self = dial_blob(node, blob_of(node), NULL);

	expect_up(node);

	const adv_peer accepted = await_event(node, ADV_EV_PEER_UP).peer;

	expect_done(node, send_message(node, 1, SMALL), 0);
	expect_message(receive_from(node, accepted, 1, SMALL, NULL), 1, SMALL);
	expect_done(node, put_bytes(node, &region.key, 0, buffer_patterned(LARGE, 1), LARGE), 0);
	assert_pattern(region.bytes, LARGE, 1, 0);
	assert_int_equal(dial_blob(node, blob_of(node), NULL), self);
	expect_no_event(node, ADV_EV_PEER_UP);
}

MSG_TEST(a_blob_gives_one_connection_whoever_dials_and_how_often)
{
	struct node *a = node_open(NULL), *b = node_open(NULL);
	const adv_peer to_b = dial_blob(a, blob_of(b), NULL);

	assert_int_equal(dial_blob(a, blob_of(b), NULL), to_b);
	expect_up(a);

	const adv_peer to_a = await_event(b, ADV_EV_PEER_UP).peer;

	assert_int_equal(dial_blob(a, blob_of(b), NULL), to_b);
	assert_int_equal(dial_blob(b, blob_of(a), NULL), to_a);
	expect_connected(a, b);
	expect_no_event(a, ADV_EV_PEER_UP);
	expect_no_event(b, ADV_EV_PEER_UP);
}

static void poll_at_random(struct prng *prng, struct node *const ends[2], uint64_t most)
{
	for (uint64_t polls = prng_below(prng, most); polls > 0; polls--)
		node_poll(ends[prng_below(prng, 2)]);
}

MSG_TEST(crossed_connects_leave_one_connection_and_lose_nothing)
{
	struct prng prng = prng_seeded();

	for (int race = 0; race < 60; race++) {
		struct node *const ends[] = { node_open(NULL), node_open(NULL) };
		adv_op sends[2];

		for (size_t i = 0; i < 2; i++) {
			dial_blob(ends[i], blob_of(ends[!i]),
				  ADV_OPTS(peer, .flags = race % 3 ? 0 : ADV_PEER_LAZY));
			poll_at_random(&prng, ends, 3);
		}
		for (size_t i = 0; i < 2; i++) {
			assert_int_equal(send_with(ends[i], 0, SMALL, NULL), 0);
			sends[i] = send_message(ends[i], 1, SMALL);
			poll_at_random(&prng, ends, 8);
		}
		for (size_t i = 0; i < 2; i++) {
			expect_up(ends[i]);
			expect_sequence(ends[i], 0, 2);
			expect_done(ends[i], sends[i], 0);
		}
		expect_connected(ends[0], ends[1]);
		for_each(end, ends) {
			assert_int_equal(node_counter(*end, "peers"), 1);
			assert_int_equal(node_counter(*end, "messages_received"), 4);
			assert_int_equal((*end)->event_count, 0);
		}
		nodes_close();
		buffers_free();
	}
}

MSG_TEST(a_blob_of_an_earlier_run_is_stale)
{
	struct node *old = node_open(NULL), *client = node_open(NO_THREAD);
	const struct blob stale = blob_of(old);
	const char *address = node_address(old);

	node_close(old, 0);

	struct node *restarted = node_listen(address, NULL);

	dial_blob(client, stale, NULL);
	assert_int_equal(send_with(client, 0, SMALL, NULL), 0);
	expect_down(client, -ESTALE);
	expect_no_event(restarted, 0);
	dial_blob(client, blob_of(restarted), NULL);
	expect_done(client, send_message(client, 1, SMALL), 0);
	expect_sequence(restarted, 1, 2);
}

MSG_TEST(a_blob_connects_again_after_a_disconnect)
{
	struct node *a = node_open(NULL), *b = node_open(NULL);

	for (int round = 0; round < 3; round++) {
		const adv_peer before = a->peer;

		assert_int_not_equal(dial_blob(a, blob_of(b), NULL), before);
		dial_blob(b, blob_of(a), NULL);
		expect_connected(a, b);
		must(adv_disconnect(a->ep, a->peer, ADV_FOREVER));
		expect_down(a, 0);
		expect_down(b, 0);
	}
}

MSG_TEST(a_short_or_foreign_blob_is_refused)
{
	struct node *node = node_open(NULL);
	struct blob blob = blob_of(node);
	adv_peer peer;

	for (size_t length = 0; length < blob.length; length++) {
		expect_refusal(adv_connect_blob(node->ep,
						memcpy(buffer_blank(length), blob.bytes, length),
						length, NULL, &peer),
			       -EINVAL, "blob");
	}
	blob.bytes[0] ^= 1;
	expect_refusal(adv_connect_blob(node->ep, blob.bytes, blob.length, NULL, &peer), -EINVAL,
		       "blob");
	expect_no_event(node, 0);
}
