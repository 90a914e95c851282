/* Endpoints of one process that listen on one port. */
#include "deploy/app.h"
#include "rig/tcp.h"

enum { MEMBERS = 3 };

static const char *const devices[] = { "shm", "tcp", "adverb0" };

/* Returns the member that has taken the client. */
static struct node *await_taker(struct node *const *members, size_t count, struct node *client)
{
	struct adv_event up;
	size_t turn = 0;

	expect_up(client);
	poll_until(node_claim(members[++turn % count], EVENT(.type = ADV_EV_PEER_UP), &up));
	members[turn % count]->peer = up.peer;
	expect_connected(members[turn % count], client);
	return members[turn % count];
}

static void share(struct node *unused, struct app *app)
{
	const struct adv_ep_opts *plain = ADV_OPTS(ep, .device = app->text);
	struct node *members[MEMBERS], *clients[MEMBERS], *takers[MEMBERS];
	uint8_t blob[ADV_ADDR_MAX];
	struct adv_ep *ep;

	(void)unused;
	for_each(member, members)
		*member = node_listen("127.0.0.1" PORT, ADV_OPTS(ep, .flags = ADV_EP_SHARE_PORT,
								 .device = app->text));
	expect_refusal(adv_open("127.0.0.1" PORT, plain, &ep), -EADDRINUSE, "in use");

	/* New callers go to each member in turn, and one that redials goes back to its own. */
	for (size_t i = 0; i < MEMBERS; i++) {
		node_dial(clients[i] = node_listen(NULL, plain), "127.0.0.1" PORT, NULL);
		takers[i] = await_taker(members, MEMBERS, clients[i]);
	}
	assert_int_equal(tcp_cut(members[0], CUT_AT_CLIENT, CUT_BY_RESET), MEMBERS);
	for (size_t i = 0; i < MEMBERS; i++) {
		poll_until(node_counter(takers[i], "redials") == 1);
		expect_connected(takers[i], clients[i]);
		assert_int_equal(node_counter(members[i], "peers"), 1);
	}
	for (size_t i = 0; i < MEMBERS; i++)
		while (node_claim(members[i], EVENT(.type = ADV_EV_PEER_UP), NULL))
			continue;

	/* A blob names one member, whosever turn it is. */
	const size_t size = (size_t)must(adv_address_blob(members[2]->ep, blob, sizeof(blob)));

	for (int i = 0; i < MEMBERS; i++) {
		struct node *client = node_listen(NULL, plain);

		must(adv_connect_blob(client->ep, blob, size, NULL, &client->peer));
		assert_ptr_equal(await_taker(members, MEMBERS, client), members[2]);
	}

	/* The port outlives the member that opened it. */
	node_close(members[0], 0);
	for (int i = 0; i < MEMBERS; i++) {
		struct node *client = node_listen(NULL, plain);

		node_dial(client, "127.0.0.1" PORT, NULL);
		await_taker(members + 1, MEMBERS - 1, client);
	}
}

DEPLOY_TEST(endpoints_that_share_a_port_share_its_callers)
{
	for_each(device, devices) {
		struct app *app = APP(1);

		snprintf(app->text, sizeof(app->text), "%s", *device);
		app_run(app, share);
		apps_stop();
	}
}
