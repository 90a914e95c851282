/* Partitions between two hosts. These wait for the kernel's timers, so they are a program apart. */
#include "deploy/app.h"
#include "rig/tcp.h"

enum { TAG = 1, STREAM = 200, STREAM_LENGTH = 1000 };

/* The shortest that the kernel takes: an idle socket then fails after four seconds. */
#define QUICK "keepalive=1s"

struct pair {
	struct app *server, *client;
};

static const struct {
	const char *device, *transport;
} transports[] = { { NULL, "tcp" }, { "adverb0", "verbs" } };

static struct pair make_pair(size_t kind, const char *servers_tune, const char *clients_tune)
{
	const char *device = transports[kind].device;
	const struct pair pair = { APP(1, 0, "0.0.0.0:0", device, servers_tune),
				   APP(2, 0, NULL, device, clients_tune) };

	expect_to_connect(pair.client, app_address(pair.server), pair.server,
			  transports[kind].transport);
	return pair;
}

static void stop_polling(struct node *node, struct app *app)
{
	(void)node;
	app->computes = true;
}

static void send_one(struct node *node, struct app *app)
{
	(void)app;
	assert_int_equal(send_with(node, TAG, SMALL, NULL), 0);
}

static void flush(struct node *node, struct app *app)
{
	(void)app;
	expect_done(node, adv_flush(node->ep, node->peer, NULL, NULL), 0);
}

static void receive_one(struct node *node, struct app *app)
{
	app->computes = false;
	expect_message(receive_message(node, TAG, SMALL), TAG, SMALL);
}

/* The sender's flush must succeed while the receiver still computes. */
static void cross_partition(const char *tune, void (*wait)(struct app *sender, int64_t cut_at))
{
	struct app *senders[4], *receivers[4];

	for (size_t i = 0; i < ARRAY_SIZE(senders); i++) {
		const struct pair pair = make_pair(i / 2, tune, tune);

		senders[i] = i % 2 ? pair.client : pair.server;
		receivers[i] = i % 2 ? pair.server : pair.client;
	}
	for_each(receiver, receivers)
		app_run(*receiver, stop_polling);
	hosts_cut();

	const int64_t cut_at = clock_now();

	for_each(sender, senders)
		app_run(*sender, send_one);
	for_each(sender, senders)
		wait(*sender, cut_at);
	hosts_heal();
	for_each(sender, senders)
		app_run(*sender, flush);
	for (size_t i = 0; i < ARRAY_SIZE(senders); i++) {
		app_run(receivers[i], receive_one);
		expect_traffic(senders[i], receivers[i]);
	}
}

static void wait_ten_seconds(struct app *sender, int64_t cut_at)
{
	(void)sender;
	pause_for(max_i64(cut_at + 10 * SECOND - clock_now(), 0));
}

static void wait_for_stall(struct app *sender, int64_t cut_at)
{
	(void)cut_at;
	app_await(sender, ADV_EV_PEER_STALLED);
}

DEPLOY_TEST(a_computing_peer_survives_ten_seconds_of_partition)
{
	cross_partition(NULL, wait_ten_seconds);
}

DEPLOY_TEST(a_computing_peer_survives_a_partition_that_breaks_its_socket)
{
	cross_partition(QUICK, wait_for_stall);
}

static void reset_socket(struct node *node, struct app *app)
{
	(void)app;
	assert_int_equal(tcp_cut(node, CUT_AT_SERVER, CUT_BY_RESET), 1);
}

DEPLOY_TEST(time_in_which_we_are_stopped_does_not_count_against_the_peer)
{
	const struct pair pairs[] = { make_pair(0, "peer_timeout=3s", QUICK),
				      make_pair(1, "peer_timeout=3s", QUICK) };

	hosts_cut();
	for_each(pair, pairs) {
		app_run(pair->server, reset_socket);
		app_await(pair->server, ADV_EV_PEER_STALLED);
		peer_stop(&pair->server->process);
	}
	/* Their keepalives take longer than the servers' whole timeout. */
	for_each(pair, pairs)
		app_await(pair->client, ADV_EV_PEER_STALLED);
	hosts_heal();
	/* The kernel of a stopped server takes the call, and keeps the hello. */
	shell("while [[ $(ss -N host1 -Hltn | awk '$2 == 0') ]]; do ((SECONDS < 30)); sleep 0.01; "
	      "done");
	for_each(pair, pairs)
		peer_continue(&pair->server->process);
	for_each(pair, pairs) {
		app_await(pair->server, 0);
		require(pair->server->event.type == ADV_EV_PEER_UP, "%s", pair->server->text);
		expect_traffic(pair->client, pair->server);
	}
}

DEPLOY_TEST(a_partition_that_lasts_ends_the_connection_at_both_ends)
{
	const char *tune = QUICK ",peer_timeout=2s";
	const struct pair pairs[] = { make_pair(0, tune, tune), make_pair(1, tune, tune) };

	hosts_cut();
	for_each(pair, pairs)
		app_run(pair->client, send_one);
	for_each(pair, pairs) {
		app_await(pair->client, ADV_EV_PEER_DOWN);
		app_await(pair->server, ADV_EV_PEER_DOWN);
		assert_int_equal(pair->client->event.status, -ETIMEDOUT);
		assert_int_equal(pair->server->event.status, -ETIMEDOUT);
		expect_text(pair->client->text, "not replaced in time");
	}
}

static void send_stream_and_close(struct node *node, struct app *app)
{
	for (app->number = 0;
	     app->number < STREAM && send_with(node, TAG, STREAM_LENGTH, NULL) == 0;)
		app->number++;
	assert_true(app->number > 0 && app_close_endpoint(0) < 0);
}

/* The sender's kernel may still deliver all of it, with the goodbye, once the link is back. */
DEPLOY_TEST(a_stream_that_is_cut_short_never_looks_orderly)
{
	const char *tune = QUICK ",peer_timeout=2s";
	struct app *senders[6], *receivers[6];

	for (size_t i = 0; i < ARRAY_SIZE(senders); i++) {
		const struct pair pair = make_pair(i % 2, tune, tune);

		senders[i] = i < 2 ? pair.client : pair.server;
		receivers[i] = i < 2 ? pair.server : pair.client;
	}
	hosts_cut();
	app_run(senders[4], reset_socket);
	app_run(senders[5], reset_socket);
	for_each(sender, senders)
		app_run(*sender, send_stream_and_close);
	hosts_heal();
	for (size_t i = 0; i < ARRAY_SIZE(senders); i++) {
		const struct adv_event *down = &receivers[i]->event;

		app_await(receivers[i], ADV_EV_PEER_DOWN);
		require(down->status < 0 || (i < 4 && down->len == (uint64_t)senders[i]->number),
			"pair %zu ended in order after %" PRIu64 " of %" PRId64 " messages", i,
			down->len, senders[i]->number);
	}
}
