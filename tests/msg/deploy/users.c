/* Who on the server's own host may connect. */
#include "deploy/app.h"
#include "wire/by_hand.h"

#include <arpa/inet.h>

enum { OWNER = 1001, STRANGER = 1002 };

/* The software device joins only the processes of one user, so two users fall back from it. */
static const struct {
	const char *device, *transport, *between_users;
} transports[] = { { NULL, "shm", "shm" },
		   { "tcp", "tcp", "tcp" },
		   { "adverb0,tcp", "verbs", "tcp" } };

DEPLOY_TEST(another_user_is_kept_out_on_every_transport_and_address)
{
	static const char *const addresses[] = { "127.0.0.1" PORT,     "127.1.2.3" PORT,
						 HOST1 PORT,	       "[::1]" PORT,
						 "[2001:db8::1]" PORT, "[::ffff:" HOST1 "]" PORT };

	need_other_users();
	need_ipv6();
	for_each(each, transports) {
		struct app *server = APP(1, OWNER, "*" PORT, each->device);
		struct app *stranger = APP(1, STRANGER, NULL, each->device);

		for_each(address, addresses)
			expect_not_to_connect(stranger, *address, -EACCES, "users=any");
		assert_int_equal(app_counter(server, "refused_user"), ARRAY_SIZE(addresses));
		expect_to_connect(APP(1, OWNER, NULL, each->device), HOST1 PORT, server,
				  each->transport);
		apps_stop();
	}
}

DEPLOY_TEST(users_any_lets_another_user_in)
{
	need_other_users();
	for_each(each, transports) {
		struct app *server = APP(1, OWNER, "*" PORT, each->device, "users=any");
		struct app *stranger = APP(1, STRANGER, NULL, each->device);

		expect_to_connect(stranger, HOST1 PORT, server, each->between_users);
		app_tune(server, "users=same");
		expect_traffic(stranger, server);
		expect_not_to_connect(stranger, HOST1 PORT, -EACCES, "users=any");
		apps_stop();
	}
	APP(1, OWNER, "*" PORT, "adverb0", "users=any");
	expect_not_to_connect(APP(1, STRANGER, NULL, "adverb0"), HOST1 PORT, -EACCES, "one user");
}

DEPLOY_TEST(root_is_let_in_and_lets_nobody_else_in)
{
	need_other_users();
	for_each(each, transports) {
		struct app *root = APP(1, 0, "*:7000", each->device);
		struct app *user = APP(1, OWNER, "*" PORT, each->device);

		expect_to_connect(root, HOST1 PORT, user, each->between_users);
		expect_not_to_connect(user, HOST1 ":7000", -EACCES, "users=any");
		expect_status_line(root, 1, "failed caller.*user 1001.*users=any");
		apps_stop();
	}
}

static int call_from(const char *source, const char *interface)
{
	struct sockaddr_in from = { .sin_family = AF_INET };
	struct sockaddr_in to = { .sin_family = AF_INET, .sin_port = htons(7471) };
	const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	inet_pton(AF_INET, source, &from.sin_addr);
	inet_pton(AF_INET, HOST1, &to.sin_addr);
	setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, interface, (socklen_t)strlen(interface));
	require(bind(fd, &from, sizeof(from)) == 0 && connect(fd, &to, sizeof(to)) == 0,
		"cannot call from %s: %m", source);
	return fd;
}

/* Its hello says all that one from another host would. app->text names the device. */
static void lie(struct node *node, struct app *app)
{
	struct record record = genuine_hello(ADV_OPTS(ep, .device = app->text));
	const int fds[] = { call_from(HOST1, ""), call_from("127.9.9.9", ""),
			    call_from("192.0.2.7", ""), call_from(HOST1, "wire") };

	(void)node;
	strcpy(record.hello.address, HOST2 PORT);
	record.hello.incarnation++;
	for_each(reach, record.hello.reaches)
		reach->domain += !(reach->flags & REACH_SHM);
	for_each(fd, fds) {
		write_record(*fd, &record);
		expect_goodbye(*fd, FAREWELL_OTHER_USER);
	}
}

DEPLOY_TEST(a_hello_that_lies_changes_nothing)
{
	static const char *const devices[] = { "shm", "tcp", "adverb0" };

	need_other_users();
	shell("ip -n host1 address add 192.0.2.7/24 dev wire");
	for_each(device, devices) {
		struct app *server = APP(1, OWNER, "*" PORT, *device), *liar = APP(1, STRANGER);

		snprintf(liar->text, sizeof(liar->text), "%s", *device);
		app_run(liar, lie);
		assert_int_equal(app_counter(server, "refused_user"), 4);
		assert_int_equal(app_counter(server, "peers"), 0);
		apps_stop();
	}
}

/* The kernel shows a closed socket as root's. */
static void say_hello_and_leave(struct node *node, struct app *app)
{
	const struct record record = genuine_hello(NULL);
	const int fd = call_from(HOST1, "");

	(void)node;
	(void)app;
	write_record(fd, &record);
	close(fd);
}

DEPLOY_TEST(a_caller_that_has_closed_its_socket_is_not_taken_for_root)
{
	need_other_users();

	struct app *server = APP(1, OWNER, "*" PORT, "tcp");

	peer_stop(&server->process);
	app_run(APP(1, STRANGER), say_hello_and_leave);
	peer_continue(&server->process);
	app_await_counter(server, "refused_user", 1);
}

DEPLOY_TEST(a_port_that_nat_redirects_on_the_host_still_knows_its_users)
{
	need_other_users();
	need_nat();
	host_set_rules(1, "chain out { type nat hook output priority -100; "
			  "tcp dport 80 redirect to " PORT "; }");

	struct app *server = APP(1, OWNER, "*" PORT);

	expect_not_to_connect(APP(1, STRANGER), HOST1 ":80", -EACCES, "users=any");
	expect_to_connect(APP(1, OWNER), HOST1 ":80", server, "shm");
}

static void drop_root(struct node *node, struct app *app)
{
	(void)node;
	(void)app;
	become(OWNER);
}

DEPLOY_TEST(a_daemon_that_drops_root_serves_its_new_user)
{
	need_other_users();
	for_each(each, transports) {
		struct app *daemon = APP(1, 0, "*" PORT, each->device);
		struct app *old = APP(1, 0, NULL, each->device);

		expect_to_connect(old, HOST1 PORT, daemon, each->transport);
		app_run(daemon, drop_root);
		expect_traffic(old, daemon);
		expect_to_connect(APP(1, OWNER), HOST1 PORT, daemon, each->between_users);
		expect_not_to_connect(APP(1, STRANGER), HOST1 PORT, -EACCES, "users=any");
		apps_stop();
	}
}
