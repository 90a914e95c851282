/* Sockets cut under a connection, and peers that die and come back. */
#include "rig/remote.h"
#include "rig/rig.h"
#include "rig/tcp.h"
#include "rig/traffic.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

static void expect_stalled_then_up(struct node *node)
{
	const struct event_filter of_peer = { .peer = node->peer };

	assert_int_equal(await_event_at(HERE, node, of_peer).type, ADV_EV_PEER_STALLED);
	assert_int_equal(await_event_at(HERE, node, of_peer).type, ADV_EV_PEER_UP);
}

PAIR_TEST(a_cut_socket_is_redialled_and_the_handle_lives_on)
{
	for (unsigned round = 0; round < 4; round++) {
		assert_int_equal(tcp_cut(a, round % 2, round / 2), 1);
		expect_stalled_then_up(a);
		expect_stalled_then_up(b);
		expect_connected(a, b);
		assert_int_equal(node_counter(a, "redials"), round + 1);
		assert_int_equal(node_counter(a, "queue_pairs"), on_verbs() ? 2 : 0);
	}
}

MSG_TEST(a_flood_survives_its_socket_being_cut_at_any_moment)
{
	static const uint64_t paces[] = { 2, 30 };
	const struct traffic_plan plan = { .messages = 300, .largest = LARGE };
	struct prng prng = prng_seeded();

	for_each(pace, paces) {
		struct node *server = node_open(NULL), *client = node_join(server, NULL);
		struct traffic *first = traffic_start(server, plan),
			       *second = traffic_start(client, plan);

		for (unsigned cuts = 0;
		     cuts < 25 && !traffic_finished(first) && !traffic_finished(second);) {
			if (cuts == 0 || prng_one_in(&prng, *pace))
				cuts += tcp_cut(server, (enum cut_end)prng_below(&prng, 2),
						(enum cut)prng_below(&prng, 2));
			traffic_advance(first, second);
		}
		traffic_run(first, second);
		assert_int_equal(node_counter(server, "messages_received"), plan.messages + 1);
		assert_int_equal(node_counter(client, "messages_received"), plan.messages + 1);
		nodes_close();
	}
}

PAIR_TEST(a_lingering_disconnect_outlasts_a_cut_socket)
{
	node_pause(b);
	tcp_cut(a, CUT_AT_CLIENT, CUT_BY_RESET);
	await_event(a, ADV_EV_PEER_STALLED);
	assert_int_equal(send_with(a, 0, SMALL, NULL), 0);
	must(adv_disconnect(a->ep, a->peer, ADV_FOREVER));
	node_resume(b);
	expect_down(a, 0);
	/* A message in a ring has arrived, so `a` leaves at once, with no socket for a goodbye. */
	assert_int_equal(expect_down(b, on_shm() ? -ECONNRESET : 0).len, 1);
	expect_sequence(b, 0, 1);
}

PAIR_TEST(a_dialler_that_comes_back_too_late_is_told_so)
{
	char dump[1024];

	node_pause(b);
	tcp_cut(a, CUT_AT_SERVER, CUT_BY_RESET);
	await_event(a, ADV_EV_PEER_STALLED);
	assert_int_equal(send_with(a, 0, SMALL, NULL), 0);

	const int length = (int)must(adv_peer_dump(a->ep, a->peer, dump, sizeof(dump)));

	assert_int_equal(length, strlen(dump));
	assert_non_null(strstr(dump, "stalled, no socket"));
	require(on_shm() ||
			strstr(dump, on_tcp() ? "1 packets wait" : "1 unacknowledged, 1 unposted"),
		"%s", dump);
	assert_int_equal(adv_peer_dump(a->ep, a->peer, dump, 5), length);
	assert_string_equal(dump, "peer");

	must(adv_tune(a->ep, "peer_timeout=10ms"));
	expect_down(a, -ETIMEDOUT);
	must(adv_tune(a->ep, "peer_timeout=30s"));
	node_resume(b);

	const struct adv_event down = await_event(b, ADV_EV_PEER_DOWN);

	assert_int_equal(down.status, -ECONNRESET);
	assert_non_null(strstr(adv_explain(b->ep, &down), "while the link was broken"));
}

static void send_two_and_sleep(struct node *node, struct peer *parent, void *argument)
{
	(void)argument;
	expect_done(node, send_message(node, 0, SMALL), 0);
	expect_done(node, send_message(node, 1, SMALL), 0);
	expect_done(node, adv_flush(node->ep, node->peer, NULL, NULL), 0);
	peer_signal(parent);
	peer_await(parent);
}

/* Returns the address of the server, which has sent two messages and been killed. */
static const char *outlive_a_server(struct node **client, uint32_t flags)
{
	static char address[ADV_ADDR_MAX];
	struct peer *child = remote_start(send_two_and_sleep, NULL);

	*client = node_open(NO_THREAD);
	memset(address, 0, sizeof(address));
	peer_exchange(child, address, address, sizeof(address));
	node_dial(*client, address, ADV_OPTS(peer, .flags = flags));
	expect_up(*client);
	remote_await(child);
	peer_kill(child);
	return address;
}

MSG_TEST(a_new_run_at_the_address_is_reported_and_gets_nothing_of_the_old)
{
	for (uint32_t flags = 0; flags <= ADV_PEER_PERSIST; flags += ADV_PEER_PERSIST) {
		struct node *client;
		const char *address = outlive_a_server(&client, flags);
		const uint64_t incarnation = node_peer_info(client).incarnation;
		const adv_peer old = client->peer;
		const adv_op pending = send_message(client, 7, LARGE);

		if (flags) /* it waits, however often it is refused */
			expect_pending(client, pending);

		struct node *server = node_listen(address, NULL);
		const struct adv_event restarted = await_event(client, ADV_EV_PEER_RESTARTED);

		expect_done(client, pending, -ECONNRESET);
		assert_int_equal(restarted.peer, old);
		assert_int_equal(restarted.status, -ESTALE);
		assert_int_equal(restarted.len, 2);
		assert_int_not_equal(restarted.next, old);
		assert_int_equal(ADV_PEER_INDEX(restarted.next), ADV_PEER_INDEX(old));
		assert_int_equal(send_with(client, 0, SMALL, NULL), -ENOTCONN);
		expect_sequence(client, 0, 1);
		must(adv_disconnect(client->ep, old, 0));
		client->peer = restarted.next;
		expect_up(client);
		server->peer = await_event(server, ADV_EV_PEER_UP).peer;
		assert_int_not_equal(node_peer_info(client).incarnation, incarnation);
		assert_int_equal(node_counter(server, "messages_received"), 0);
		expect_connected(server, client);
		assert_false(node_has(client, EVENT(.type = ADV_EV_PEER_DOWN)));
		nodes_close();
	}
}

MSG_TEST(a_persistent_peer_whose_server_stays_dead_gives_up_at_its_timeout)
{
	struct node *client;

	outlive_a_server(&client, ADV_PEER_PERSIST);
	must(adv_tune(client->ep, "peer_timeout=30ms"));
	await_event(client, ADV_EV_PEER_STALLED);
	assert_int_equal(expect_down(client, -ETIMEDOUT).len, 2);
}

MSG_TEST(a_persistent_dialler_backs_off)
{
	const struct tcp_port port = tcp_listen();
	struct node *client = node_open(TUNE("backoff=16ms"));
	int64_t pause = 0, hung_up = 0;

	node_dial(client, port.address, ADV_OPTS(peer, .flags = ADV_PEER_PERSIST));
	for (int attempt = 0; attempt < 8; attempt++) {
		const int fd = tcp_accept(port);

		assert_true(adv_now() - hung_up >= pause);
		pause = attempt == 0 ? 0 : min_i64(ADV_MS << (attempt - 1), 16 * ADV_MS);
		hung_up = adv_now();
		close(fd);
	}
	close(port.fd);
}

static unsigned sockets_probed_after(int seconds)
{
	unsigned count = 0;

	for (int fd = 0; fd < 200; fd++) {
		int on = 0, idle = 0;

		getsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, &(socklen_t){ sizeof(on) });
		getsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle, &(socklen_t){ sizeof(idle) });
		count += on && idle == seconds;
	}
	return count;
}

PAIR_TEST(settings_change_on_a_running_endpoint_all_or_none)
{
	assert_int_equal(sockets_probed_after(10), 2);
	expect_refusal(adv_tune(a->ep, "keepalive=3s,depth=4"), -EINVAL, "depth");
	assert_int_equal(sockets_probed_after(10), 2);
	must(adv_tune(a->ep, "keepalive=3s, checksum=on"));
	assert_int_equal(sockets_probed_after(3), 1);
	expect_connected(a, b);
	must(adv_tune(a->ep, "checksum=off"));
	expect_connected(a, b);
}

MSG_TEST(peers_are_listed_and_evicted_one_or_all)
{
	struct node *server = node_open(NULL), *clients[3];
	adv_peer made[3], listed[4] = { 0 };

	assert_int_equal(adv_peer_list(server->ep, NULL, 0), 0);
	must(adv_disconnect(server->ep, ADV_ALL_PEERS, 0));
	for (size_t i = 0; i < 3; i++) {
		clients[i] = node_join(server, NULL);
		made[i] = server->peer;
	}
	assert_true(node_peer_info(server).device[0] != 0);
	assert_int_equal(adv_peer_list(server->ep, listed, 2), 3);
	assert_memory_equal(listed, ((adv_peer[]){ made[0], made[1], 0 }), sizeof(made));
	must(adv_disconnect(server->ep, made[0], 0));
	assert_int_equal(adv_peer_list(server->ep, listed, 4), 2);
	assert_memory_equal(listed, made + 1, 2 * sizeof(*made));
	expect_connected(server, clients[2]);
	must(adv_disconnect(server->ep, ADV_ALL_PEERS, ADV_FOREVER));
	for_each(client, clients)
		expect_down(*client, 0);
	poll_until(adv_peer_list(server->ep, NULL, 0) == 0);
}
