/* What happens when the first choice of transport does not work. */
#include "deploy/app.h"
#include "support/shortage.h"

enum { EARLY_MESSAGES = 10 };

static void block_roce(int host)
{
	shell("filter %d drop", host);
}

static void dial_and_send(struct node *node, struct app *app)
{
	(void)app;
	node_dial(node, HOST1 PORT, NULL);
	for (uint64_t tag = 0; tag < EARLY_MESSAGES; tag++)
		must(send_with(node, tag, SMALL, NULL));
}

static void take_early_messages(struct node *node, struct app *app)
{
	(void)app;
	expect_sequence(node, 0, EARLY_MESSAGES);
}

DEPLOY_TEST(a_blocked_port_falls_back_to_tcp_and_loses_nothing)
{
	struct app *server = APP(1, .listen = "*" PORT, .device = "adverb0,tcp");
	/* Long before the device would give up by itself. */
	struct app *client = APP(2, .device = "adverb0,tcp", .tune = "peer_timeout=5s");

	expect_to_connect(client, HOST1 PORT, server, "verbs");
	block_roce(1);
	app_run(client, dial_and_send);
	app_await(client, ADV_EV_PEER_UP);
	app_await(server, ADV_EV_PEER_UP);
	app_run(server, take_early_messages);
	expect_traffic(client, server);
	assert_string_equal(client->info.transport, "tcp");
	expect_text(client->info.why, "4791");
	expect_status_line(server, 1, "transport tcp.*fell back.*4791");
	assert_int_equal(app_counter(client, "fallbacks"), 1);
	assert_int_equal(app_counter(server, "fallbacks"), 1);
}

DEPLOY_TEST(a_port_that_is_blocked_only_on_the_way_back_falls_back_too)
{
	block_roce(2);
	expect_to_connect(APP(2, .device = "adverb0,tcp", .tune = "peer_timeout=5s"), HOST1 PORT,
			  APP(1, .listen = "*" PORT, .device = "adverb0,tcp"), "tcp");
}

DEPLOY_TEST(a_given_list_is_never_left)
{
	struct app *server = APP(1, .listen = "*" PORT, .device = "adverb0,tcp");

	block_roce(1);
	expect_not_to_connect(APP(2, .device = "adverb0", .tune = "peer_timeout=2s"), HOST1 PORT,
			      -ETIMEDOUT, "4791");
	app_await_counter(server, "refused_setup", 1);
	expect_not_to_connect(APP(2, .device = "shm"), HOST1 PORT, -EHOSTUNREACH,
			      "no transport in common");
	assert_int_equal(app_counter(server, "refused_transport"), 1);
	assert_int_equal(app_counter(server, "fallbacks"), 0);
}

DEPLOY_TEST(default_settings_reach_a_peer_that_has_only_the_software_device)
{
	struct app *verbs = APP(1, .listen = "*" PORT, .device = "adverb0");

	expect_to_connect(APP(2), HOST1 PORT, verbs, "verbs");
	expect_to_connect(verbs, HOST2 PORT, APP(2, .listen = "*" PORT), "verbs");
}

static void use_up_descriptors(struct node *node, struct app *app)
{
	(void)node;
	shortage_begin((unsigned)app->number);
}

static void free_descriptors(struct node *node, struct app *app)
{
	(void)node;
	(void)app;
	shortage_end();
}

static void leave_descriptors(struct app *app, int64_t spare)
{
	app->number = spare;
	app_run(app, use_up_descriptors);
}

DEPLOY_TEST(a_server_with_no_descriptors_refuses_at_once_and_recovers)
{
	enum { CALLS = 3 };
	struct app *server = APP(1, .listen = "*" PORT), *old = APP(2), *late = APP(2);

	expect_to_connect(old, HOST1 PORT, server, "tcp");
	for (int spare = 0; spare <= 1; spare++) {
		leave_descriptors(server, spare);
		for (int call = 0; call < CALLS; call++)
			expect_not_to_connect(late, HOST1 PORT, -ECONNREFUSED, "ulimit -n");
		expect_traffic(old, server);
		app_run(server, free_descriptors);
	}
	assert_int_equal(app_counter(server, "refused_descriptors"), 2 * CALLS);
	expect_to_connect(late, HOST1 PORT, server, "tcp");
}

DEPLOY_TEST(too_few_descriptors_for_shm_fall_back_to_tcp)
{
	for (int is_server = 0; is_server <= 1; is_server++) {
		struct app *server = APP(1, .listen = "*" PORT), *client = APP(1);
		struct app *short_one = is_server ? server : client;

		leave_descriptors(short_one, 2);
		app_dial(client, HOST1 PORT);
		app_await(client, ADV_EV_PEER_UP);
		app_await(server, ADV_EV_PEER_UP);
		app_run(short_one, free_descriptors);
		assert_string_equal(client->info.transport, "tcp");
		expect_text(server->info.why, "fell back");
		expect_traffic(client, server);
		apps_stop();
	}
}

DEPLOY_TEST(a_client_with_no_descriptors_is_told_so)
{
	struct app *client = APP(2);

	leave_descriptors(client, 0);
	expect_not_to_connect(client, HOST1 PORT, -EMFILE, "ulimit -n");
	app_run(client, free_descriptors);
}
