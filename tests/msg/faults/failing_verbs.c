/* A device that is missing, down, stingy, or fails one call. */
#include "faults/spy.h"
#include "rig/rig.h"

static void fail_call(unsigned number)
{
	spy_start_on_verbs();
	spy.faults.failing_call = number;
}

static void close_and_expect_no_leak(void)
{
	nodes_close();
	require(spy.live_objects == 0, "%d objects leaked after %s failed", spy.live_objects,
		spy.failed_verb);
}

MSG_TEST(each_verb_of_start_up_may_fail)
{
	unsigned number = 0, refusals = 0;

	do {
		struct adv_ep *ep = NULL;

		fail_call(++number);

		const int ret = adv_open(LOOPBACK, NULL, &ep);

		if (ret == 0) {
			must(adv_close(ep, 0));
		} else {
			const bool lists_none = number == 1 && strcmp(run_device(), "system") == 0;

			expect_refusal(ret, lists_none ? -ENODEV : -ENOMEM, "");
			assert_null(ep);
			refusals++;
		}
		close_and_expect_no_leak();
	} while (spy.failed_verb);
	assert_true(refusals >= 6);
}

MSG_TEST(no_device_a_port_that_is_down_and_a_short_cq_fail_start_up)
{
	struct adv_ep *ep;

	spy_start_on_verbs();
	spy.faults = (struct spy_faults){ .no_device = true };
	expect_refusal(adv_open(NULL, NULL, &ep), -ENODEV, "device");
	spy.faults = (struct spy_faults){ .port_down = true };
	expect_refusal(adv_open(NULL, NULL, &ep), -ENETDOWN, "down");
	spy.faults = (struct spy_faults){ .short_cq = true };
	assert_true(adv_open(NULL, NULL, &ep) < 0);
	assert_non_null(strstr(adv_last_error(), "CQ"));
	spy.faults = (struct spy_faults){ .no_xrc = true };
	expect_refusal(adv_open(NULL, TUNE("sharing=xrc"), &ep), -EINVAL, "XRC");
	close_and_expect_no_leak();
}

/* Tries a transfer over a new connection, which may fail at any point but must come to an end. */
static bool try_transfer(struct node *server, struct node *client)
{
	const struct receive receive = receive_from(server, ADV_ANY_PEER, 1, LARGE, NULL);
	const adv_peer older = server->peer;
	bool arrived = false;

	if (adv_connect(client->ep, node_address(server), NULL, &client->peer) == 0) {
		const adv_op send = send_with(client, 1, LARGE, NULL);

		arrived = send > 0 && await_done(client, send).status == 0;
		adv_disconnect(client->ep, client->peer, ADV_FOREVER);
		await_event(client, ADV_EV_PEER_DOWN);
	}
	if (arrived) {
		expect_message(receive, 1, LARGE);
	} else {
		adv_cancel(server->ep, receive.op);
		assert_true(await_done(server, receive.op).status < 0);
	}
	poll_until(node_counter(server, "peers") == 1);
	assert_false(node_has(server, EVENT(.peer = older)));
	return arrived;
}

MSG_TEST(each_verb_of_set_up_and_a_transfer_may_fail_and_costs_no_other_connection)
{
	unsigned number = 0, failures = 0;

	do {
		fail_call(0);

		struct node *server = node_open(NULL), *client = node_open(NULL);
		struct node *bystander = node_join(server, NULL);

		fail_call(++number);
		failures += !try_transfer(server, client);
		spy.faults.failing_call = 0;
		expect_connected(server, bystander);
		assert_true(try_transfer(server, client));
		close_and_expect_no_leak();
		buffers_free();
	} while (spy.failed_verb);
	assert_true(failures >= 4);
}

MSG_TEST(a_short_send_queue_fails_that_connection_only)
{
	spy_start_on_verbs();

	struct node *a = node_open(NULL), *b = node_join(a, NULL), *client = node_open(NULL);

	expect_connected(a, b);
	spy.faults.short_send_queue = true;
	assert_false(try_transfer(a, client));
	expect_connected(a, b);
	spy.faults.short_send_queue = false;
	assert_true(try_transfer(a, client));
}

MSG_TEST(a_cq_that_cannot_grow_turns_away_the_new_peer_only)
{
	spy_start_on_verbs();

	struct node *server = node_open(NULL), *first = node_join(server, NULL);
	struct node *late = node_open(NULL);
	const adv_peer to_first = server->peer;

	spy.faults.fixed_cq = true;
	do
		node_dial(late, node_address(server), NULL);
	while (await_event(late, 0).type == ADV_EV_PEER_UP);
	server->peer = to_first;
	expect_connected(server, first);
	settle();
	while (node_claim(server, EVENT(.type = ADV_EV_PEER_UP), NULL))
		;
	spy.faults.fixed_cq = false;
	node_connect(late, server);
	expect_connected(server, late);
}

MSG_TEST(queue_pairs_have_the_documented_settings_and_random_psns)
{
	spy_start_on_verbs();

	struct node *a = node_open(NULL), *b = node_join(a, NULL);
	struct ibv_port_attr port;
	bool psns_differ = false;

	expect_connected(a, b);
	assert_int_equal(adv_device_verbs()->query_port(spy.latest_context, 1, &port), 0);
	assert_in_range(spy.qp_count, 2, 4);
	for (size_t i = 0; i < spy.qp_count; i++) {
		const struct ibv_qp_attr attr = spy_query(spy.qps[i]);

		assert_int_equal(attr.qp_state, IBV_QPS_RTS);
		assert_int_equal(attr.timeout, 18);
		assert_int_equal(attr.retry_cnt, 7);
		assert_int_equal(attr.rnr_retry, 7);
		assert_int_equal(attr.min_rnr_timer, 16);
		assert_int_equal(attr.path_mtu, port.active_mtu);
		psns_differ |= (attr.sq_psn ^ spy_query(spy.qps[0]).sq_psn) >> 10;
	}
	assert_true(psns_differ);
}

MSG_TEST(the_fabric_settings_reach_each_queue_pair)
{
	struct adv_ep *ep;

	spy_start_on_verbs();

	const struct adv_ep_opts *opts = TUNE("traffic_class=0x6a, service_level=3, pkey=0x7fff");
	struct node *a = node_open(opts);

	expect_connected(a, node_join(a, opts));
	assert_int_equal(spy.qp_count, 4);
	for (size_t i = 0; i < spy.qp_count; i++) {
		const struct ibv_qp_attr attr = spy_query(spy.qps[i]);

		assert_int_equal(attr.ah_attr.grh.traffic_class, 0x6a);
		assert_int_equal(attr.ah_attr.sl, 3);
		assert_int_equal(attr.pkey_index, 0);
	}
	expect_refusal(adv_open(NULL, TUNE("pkey=0x8001"), &ep), -ENETDOWN, "P_Key 0x8001");
}
