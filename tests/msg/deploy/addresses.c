/* Where an endpoint listens, and what it tells others to dial. */
#include "deploy/app.h"

static void make_blob(struct node *node, struct app *app)
{
	app->number = must(adv_address_blob(node->ep, app->text, sizeof(app->text)));
}

static void dial_blob(struct node *node, struct app *app)
{
	app->number = adv_connect_blob(node->ep, app->text, (size_t)app->number, NULL, &node->peer);
	snprintf(app->text, sizeof(app->text), "%s", adv_last_error());
}

/* Returns what adv_connect_blob() does. */
static int connect_by_blob(struct app *from, struct app *to)
{
	app_run(to, make_blob);
	memcpy(from->text, to->text, sizeof(to->text));
	from->number = to->number;
	app_run(from, dial_blob);
	return (int)from->number;
}

static void expect_to_reach(struct app *client, const char *address)
{
	app_dial(client, address);
	app_await(client, 0);
	require(client->event.type == ADV_EV_PEER_UP, "%s", client->text);
}

DEPLOY_TEST(each_wildcard_listens_on_every_address)
{
	static const struct {
		const char *listen, *advertised;
		bool has_ipv6;
	} wildcards[] = { { "*" PORT, HOST1 PORT, true },
			  { PORT, HOST1 PORT, true },
			  { " * : 7471 ", HOST1 PORT, true },
			  { "0.0.0.0" PORT, HOST1 PORT, false },
			  { "[::]" PORT, "[2001:db8::1]" PORT, true } };

	need_ipv6();
	shell("ip netns exec host1 sh -c 'echo 1 >/proc/sys/net/ipv6/bindv6only'");
	for_each(wildcard, wildcards) {
		struct app *server = APP(1, .listen = wildcard->listen);
		struct app *near = APP(1), *far = APP(2);

		assert_string_equal(app_address(server), wildcard->advertised);
		expect_to_reach(near, "127.0.0.1" PORT);
		expect_to_reach(far, HOST1 PORT);
		if (wildcard->has_ipv6) {
			expect_to_reach(near, "[::1]" PORT);
			expect_to_reach(far, "[2001:db8::1]" PORT);
		}
		apps_stop();
	}
}

/* Both hosts have an idle bridge for containers, with one address, that is listed first. */
static void add_bridges(const char *state_of_port)
{
	shell("for host in host1 host2; do ip -n $host -batch - <<END\n"
	      "link add name docker0 index 50 up type veth peer name port index 51\n"
	      "address add 203.0.113.1/28 dev docker0\n"
	      "link set port %s\nEND\ndone",
	      state_of_port);
}

DEPLOY_TEST(an_interface_with_no_carrier_is_not_advertised)
{
	add_bridges("down");

	struct app *first = APP(1, .listen = "*" PORT), *second = APP(2, .listen = "*" PORT);

	assert_string_equal(app_address(first), HOST1 PORT);
	assert_int_equal(connect_by_blob(first, second), 0);
	assert_int_equal(connect_by_blob(second, first), 0);
	expect_connection(first, second, "tcp");
	assert_int_equal(app_counter(first, "peers"), 1);
}

DEPLOY_TEST(the_default_route_or_a_setting_chooses_the_address)
{
	static const struct {
		const char *tune, *advertised;
	} settings[] = { { NULL, HOST1 PORT },
			 { "advertise=docker0", "203.0.113.1" PORT },
			 { "advertise = 192.0.2.9", "192.0.2.9" PORT },
			 { "advertise=gateway.example:8000", "gateway.example:8000" },
			 { "advertise=2001:db8::9", "[2001:db8::9]" PORT },
			 { "advertise=[2001:db8::9]:80", "[2001:db8::9]:80" } };

	add_bridges("up");
	shell("ip -n host1 route add default via " HOST2 "; "
	      "until ip -n host1 -brief link show docker0 | grep ' UP ' >/dev/null; do :; done");
	for_each(setting, settings) {
		assert_string_equal(app_address(APP(1, .listen = "*" PORT, .tune = setting->tune)),
				    setting->advertised);
		apps_stop();
	}
}

static void try_bad_settings(struct node *node, struct app *app)
{
	struct adv_ep *ep;

	(void)node;
	(void)app;
	expect_refusal(adv_open("*:0", TUNE("advertise=docker0"), &ep), -EADDRNOTAVAIL, "is down");
	expect_refusal(adv_open("*:0", TUNE("advertise=host:http"), &ep), -EINVAL, "advertise");
	expect_refusal(adv_open("*:0", TUNE("congestion=nonesuch"), &ep), -EINVAL, "congestion");
	expect_refusal(adv_open(HOST2 ":0", NULL, &ep), -EADDRNOTAVAIL, "cannot listen on " HOST2);
	expect_refusal(adv_open("127.0.0.1" PORT, NULL, &ep), -EADDRINUSE, "in use");
}

DEPLOY_TEST(an_address_that_cannot_be_had_is_refused_at_once)
{
	add_bridges("down");
	app_run(APP(1, .listen = "*" PORT), try_bad_settings);
}

DEPLOY_TEST(a_loopback_address_does_not_leave_its_host)
{
	struct app *local = APP(1, .listen = "127.0.0.1" PORT), *far = APP(2, .listen = "*" PORT);

	assert_int_equal(connect_by_blob(far, local), -EHOSTUNREACH);
	expect_text(far->text, "another host");
	expect_to_connect(local, HOST2 PORT, far, "tcp");
	expect_text(far->info.address, HOST1 ":");
	assert_string_equal(local->info.seen_address, HOST2 PORT);

	struct app *near = APP(1);

	assert_int_equal(connect_by_blob(near, local), 0);
	expect_connection(near, local, "shm");
}
