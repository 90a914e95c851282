/* Default settings on the networks that people have: NAT, firewalls, relays and containers. */
#include "deploy/app.h"
#include "support/container.h"

#define INSIDE "192.0.2.3"

/* Host 3 is on a private network behind host 2. Host 1 has no route to it. */
static void add_private_host(void)
{
	need_nat();
	shell("add_host 3; "
	      "ip -n host2 link add name inner index 103 up type veth "
	      "peer name wire index 104 netns host3; "
	      "ip -n host2 address add 192.0.2.2/24 dev inner; "
	      "ip -n host3 address add " INSIDE "/24 dev wire; "
	      "ip -n host3 link set wire up; await_carrier 3; "
	      "ip -n host3 route add default via 192.0.2.2; "
	      "ip netns exec host2 sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'");
}

DEPLOY_TEST(one_host_uses_shm_and_two_use_tcp)
{
	struct app *server = APP(1, .listen = "*" PORT);

	expect_to_connect(APP(1), HOST1 PORT, server, "shm");
	expect_text(server->info.why, "one host");
	expect_to_connect(APP(2), HOST1 PORT, server, "tcp");
	expect_text(server->info.why, "another host");
	expect_status_line(server, 1, "transport tcp, seen at " HOST2 ":[0-9]+: .*another host");
}

DEPLOY_TEST(a_client_behind_nat)
{
	add_private_host();
	host_set_rules(2, "chain out { type nat hook postrouting priority srcnat; "
			  "oifname wire masquerade; }");

	struct app *server = APP(1, .listen = "*" PORT);

	expect_to_connect(APP(3, .listen = "*:9000"), HOST1 PORT, server, "tcp");
	assert_string_equal(server->info.address, INSIDE ":9000");
	expect_text(server->info.seen_address, HOST2 ":");
}

DEPLOY_TEST(a_server_behind_a_published_port)
{
	add_private_host();
	host_set_rules(2, "chain in { type nat hook prerouting priority dstnat; "
			  "tcp dport 8000 dnat ip to " INSIDE PORT "; }");

	struct app *server = APP(3, .listen = "*" PORT);

	expect_to_connect(APP(1), HOST2 ":8000", server, "tcp");
	expect_text(server->info.seen_address, HOST1 ":");
}

DEPLOY_TEST(stateful_firewalls_at_both_ends)
{
	need_nat();
	host_set_rules(1, "chain in { type filter hook input priority filter; policy drop; "
			  "ct state established accept; ct state new tcp dport 7471 accept; }");
	host_set_rules(2, "chain in { type filter hook input priority filter; policy drop; "
			  "ct state established accept; }");
	expect_to_connect(APP(2), HOST1 PORT, APP(1, .listen = "*" PORT), "tcp");
}

DEPLOY_TEST(only_the_listening_port_is_open)
{
	host_set_rules(1, "chain in { type filter hook input priority filter; policy drop; "
			  "tcp dport 7471 accept; }; "
			  "chain out { type filter hook output priority filter; policy drop; "
			  "tcp sport 7471 accept; }");
	expect_to_connect(APP(2), HOST1 PORT, APP(1, .listen = "*" PORT), "tcp");
}

DEPLOY_TEST(two_users_of_one_host_each_reach_another_host)
{
	need_other_users();

	struct app *first = APP(1, 1001, "*:7001"), *second = APP(1, 1002, "*:7002");

	expect_to_connect(APP(2, 1001), HOST1 ":7001", first, "tcp");
	expect_to_connect(APP(2, 1002), HOST1 ":7002", second, "tcp");
}

DEPLOY_TEST(a_host_with_a_hundred_addresses)
{
	shell("for host in 1 2; do printf \"address add 192.0.2.%%d/24 dev wire\\n\" "
	      "$(seq $((100 * host - 99)) $((100 * host))) | ip -n host$host -batch -; done");

	struct app *server = APP(1, .listen = "*" PORT), *client = APP(2);

	expect_to_connect(client, "192.0.2.1" PORT, server, "tcp");
	expect_to_connect(client, "192.0.2.100" PORT, server, "tcp");
}

DEPLOY_TEST(an_address_that_is_added_later)
{
	shell("ip -n host1 address flush dev wire");

	struct app *server = APP(1, .listen = "0.0.0.0" PORT);

	assert_string_equal(app_address(server), "127.0.0.1" PORT);
	shell("ip -n host1 address add " HOST1 "/24 dev wire");
	assert_string_equal(app_address(server), HOST1 PORT);
	expect_to_connect(APP(2), HOST1 PORT, server, "tcp");
}

/* Each container has its own user, process and network namespaces, and is process 1. */
DEPLOY_TEST(two_containers)
{
	container_need(CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET);
	hosts_clear();

	struct app *server = APP(0, .listen = "*" PORT), *client = APP(0);

	shell("ip netns attach host1 %d; ip netns attach host2 %d; "
	      "ip -n host1 link add name wire index 101 type veth "
	      "peer name wire index 102 netns host2; "
	      "raise_wire 1 1500; raise_wire 2 1500; await_carrier 1; await_carrier 2",
	      server->process.pid, client->process.pid);
	expect_to_connect(client, app_address(server), server, "tcp");
}

DEPLOY_TEST(fabric_names_keep_hosts_apart)
{
	static const char *const devices[] = { NULL, "adverb0" };

	for_each(device, devices) {
		struct app *server = APP(1, .listen = "*" PORT, .device = *device, .fabric = "red");

		expect_not_to_connect(APP(2, .device = *device, .fabric = "blue"), HOST1 PORT,
				      -EHOSTUNREACH, "ADVERB_FABRIC");
		assert_int_equal(app_counter(server, "refused_fabric"), 1);
		expect_status_line(server, 1, "failed caller.*from " HOST2 ".*ADVERB_FABRIC");
		apps_stop();
	}
	expect_not_to_connect(APP(2), app_address(APP(1, .listen = "*:0", .fabric = "red")),
			      -EHOSTUNREACH, "ADVERB_FABRIC");
	expect_to_connect(APP(2, .fabric = "red"), HOST1 PORT,
			  APP(1, .listen = "*" PORT, .fabric = "red"), "tcp");
}

DEPLOY_TEST(a_port_that_is_closed_or_dropped_is_named)
{
	struct app *client = APP(2, .tune = "peer_timeout=100ms");

	expect_not_to_connect(client, "192.0.2.1" PORT, -ENETUNREACH, "unreachable");
	hosts_cut();
	expect_not_to_connect(client, HOST1 PORT, -ETIMEDOUT, "firewall");
	hosts_heal();
	expect_not_to_connect(APP(2), HOST1 PORT, -ECONNREFUSED, "nobody is listening");
}
