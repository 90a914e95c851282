/* Connections to one host share an XRC send QP. */
#include "devices/device_test.h"
#include "rig/tcp.h"

#include <adverb/device.h>
#include <sys/stat.h>

enum { SERVERS = 8 };

/* With no progress threads, a test decides how far each set-up gets. */
#define SHARING TUNE("sharing=xrc,progress=off")

struct star {
	struct node *hub, *servers[SERVERS];
	adv_peer peers[SERVERS];
};

/* The hub is a host of its own. It dials all at once. */
static struct star dial_star(void)
{
	struct star star = { .hub = node_open(TUNE("sharing=xrc,domain=private,progress=off")) };

	for (size_t i = 0; i < SERVERS; i++) {
		star.servers[i] = node_open(SHARING);
		node_dial(star.hub, node_address(star.servers[i]), NULL);
		star.peers[i] = star.hub->peer;
	}
	return star;
}

static void expect_served(const struct star *star, size_t first)
{
	for (size_t i = first; i < SERVERS; i++) {
		star->hub->peer = star->peers[i];
		if (!star->servers[i]->peer)
			star->servers[i]->peer = await_event(star->servers[i], ADV_EV_PEER_UP).peer;
		pass_message(star->hub, star->servers[i], SMALL);
		pass_message(star->servers[i], star->hub, SMALL);
	}
	expect_no_event(star->hub, ADV_EV_PEER_DOWN);
}

DEVICE_TEST(eight_at_once_make_one_send_qp_and_the_last_destroys_it)
{
	const struct star star = dial_star();
	uint64_t at_servers = 0;

	expect_served(&star, 0);
	for_each(server, star.servers)
		at_servers += node_counter(*server, "queue_pairs");
	assert_int_equal(node_counter(star.hub, "queue_pairs"), 1 + SERVERS);
	assert_int_equal(at_servers, SERVERS + 1);
	must(adv_disconnect(star.hub->ep, ADV_ALL_PEERS, ADV_FOREVER));
	poll_until(node_counter(star.hub, "peers") == 0);
	assert_int_equal(node_counter(star.hub, "queue_pairs"), 0);
}

/* Lets the first server welcome the hub, and no more: so its connection leads, and waits. */
static void stall_the_leader(const struct star *star)
{
	char dump[1024] = "";

	for_each(server, star->servers)
		node_pause(*server);
	while (node_counter(star->servers[0], "peers") == 0) {
		node_poll(star->hub);
		node_poll(star->servers[0]);
	}
	while (!strstr(dump, "shared link")) {
		node_poll(star->hub);
		must(adv_peer_dump(star->hub->ep, star->peers[0], dump, sizeof(dump)));
	}
	for (size_t i = 1; i < SERVERS; i++)
		node_resume(star->servers[i]);
	settle();
}

DEVICE_TEST(a_leader_that_closes_midway_strands_no_other)
{
	const struct star star = dial_star();

	stall_the_leader(&star);
	node_close(star.servers[0], 0);
	star.hub->peer = star.peers[0];
	expect_down(star.hub, -ECONNABORTED);
	expect_served(&star, 1);
}

DEVICE_TEST(a_leader_that_does_not_poll_loses_its_turn)
{
	const struct star star = dial_star();

	stall_the_leader(&star);
	expect_served(&star, 1);
	node_resume(star.servers[0]);
	expect_served(&star, 0);
}

DEVICE_TEST(the_others_outlive_the_maker_of_their_target)
{
	const struct star star = dial_star();

	expect_served(&star, 0);
	for (size_t gone = 0; gone < 3; gone++) {
		star.hub->peer = star.peers[gone];
		node_close(star.servers[gone], 0);
		send_with(star.hub, 0, SMALL, NULL); /* to an SRQ that is no more */
		await_event(star.hub, ADV_EV_PEER_DOWN);
		expect_served(&star, gone + 1);
	}
}

DEVICE_TEST(a_cut_socket_leaves_the_shared_qp_alone)
{
	const struct star star = dial_star();

	expect_served(&star, 0);
	settle();
	assert_int_equal(tcp_cut(star.servers[3], CUT_AT_CLIENT, CUT_BY_RESET), 1);
	poll_until(node_counter(star.hub, "redials") == 1);
	expect_served(&star, 0);
	assert_int_equal(node_counter(star.hub, "queue_pairs"), 1 + SERVERS);
}

DEVICE_TEST(a_peer_that_does_not_share_gets_qps_of_its_own)
{
	struct node *server = node_open(SHARING), *plain = node_join(server, TUNE("sharing=none"));

	expect_connected(server, plain);
	assert_int_equal(node_counter(server, "queue_pairs"), 2);
	expect_connected(server, node_join(server, SHARING));
}

DEVICE_TEST(the_domains_file_is_this_users_alone)
{
	char folder[] = "/tmp/adverb-test-XXXXXX", path[64], tune[96];
	struct adv_ep *ep;
	struct stat status;

	assert_non_null(mkdtemp(folder));
	snprintf(path, sizeof(path), "%s/domain", folder);
	snprintf(tune, sizeof(tune), "sharing=xrc,domain=%s", path);
	node_open(TUNE(tune));
	assert_int_equal(stat(path, &status), 0);
	assert_int_equal(status.st_mode & 0777, 0600);
	assert_int_equal(chmod(path, 0644), 0);
	expect_refusal(adv_open(NULL, TUNE(tune), &ep), -EACCES, "0600");
	assert_int_equal(unlink(path) | rmdir(folder), 0);
	expect_refusal(adv_open(NULL, TUNE(tune), &ep), -ENOENT, path);
	expect_refusal(adv_open(NULL, TUNE("sharing=all"), &ep), -EINVAL, "none, xrc");
}
