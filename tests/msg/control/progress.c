/* What the progress thread does for a program that is not polling. */
#include "rig/rig.h"

enum { BIG = 8 * MIB };

MSG_TEST(a_client_that_never_polls_connects_and_sends)
{
	struct node *server = node_open(NULL), *client = node_open(NULL);
	adv_op sends[1000];

	node_compute(client);
	node_dial(client, node_address(server), NULL);
	const adv_op large = send_message(client, ARRAY_SIZE(sends), LARGE);
	for (size_t tag = 0; tag < ARRAY_SIZE(sends); tag++)
		sends[tag] = send_message(client, tag, SMALL);

	server->peer = await_event(server, ADV_EV_PEER_UP).peer;
	expect_message(receive_next(server, LARGE), ARRAY_SIZE(sends), LARGE);
	expect_sequence(server, 0, ARRAY_SIZE(sends));
	node_resume(client);
	expect_done(client, large, 0);
	for_each(send, sends)
		expect_done(client, *send, 0);
}

MSG_TEST(a_server_that_never_polls_accepts_and_matches)
{
	struct node *server = node_open(NULL), *client = node_open(NULL);
	const struct receive receive = receive_from(server, ADV_ANY_PEER, 1, LARGE, NULL);

	node_compute(server);
	node_dial(client, node_address(server), NULL);
	expect_done(client, send_message(client, 1, LARGE), 0);
	expect_done(client, adv_flush(client->ep, client->peer, NULL, NULL), 0);
	node_resume(server);
	expect_message(receive, 1, LARGE);
}

PAIR_TEST(with_progress_off_nothing_happens_between_calls)
{
	const struct region region =
		region_make(b, REGISTERED, sizeof(uint64_t), ADV_REMOTE_ATOMIC);

	node_pause(b);
	const adv_op add = adv_fetch_add(a->ep, a->peer, &region.key, 0, 1, NULL, NULL);
	pause_for(50 * MILLISECOND); /* longer than any lease of the thread's */
	expect_pending(a, add);
	node_resume(b);
	node_compute(b);
	expect_done(a, add, 0);
}

/* Each get times out while the message is under way, and must not set that back. */
PAIR_TEST(operations_that_time_out_cost_a_transfer_nothing)
{
	const struct region region = region_make(b, REGISTERED, LARGE, READ_WRITE);
	const struct receive receive = receive_message(b, 1, BIG);
	const adv_op send = send_message(a, 1, BIG);
	const struct iovec *copy = IOV(buffer_blank(LARGE), LARGE);
	const int64_t give_up = clock_after(TEST_PATIENCE);

	node_compute(b);
	while (!node_has(a, EVENT(.op = send))) {
		const int status =
			await_done(a,
				   adv_get(a->ep, a->peer, &region.key, 0, copy, 1, NULL,
					   ADV_OPTS(op, .deadline = adv_now() + 20 * MICROSECOND)))
				.status;

		assert_true(status == 0 || status == -ETIMEDOUT);
		require(clock_now() < give_up, "the message is starved");
	}
	expect_done(a, send, 0);
	node_resume(b);
	expect_message(receive, 1, BIG);
}

PAIR_TEST(a_stopped_peer_with_a_full_link_holds_up_nobody_else)
{
	const struct receive stuck = receive_message(b, 1, BIG);
	const struct region region = region_make(b, REGISTERED, BIG, READ_WRITE);

	node_pause(b);
	const adv_op send = send_message(a, 1, BIG);
	const adv_op put = put_bytes(a, &region.key, 0, buffer_patterned(BIG, 1), BIG);
	const uint64_t end = send_until_refused(a, 2);
	expect_connected(a, node_join(a, NULL));

	node_resume(b);
	expect_message(stuck, 1, BIG);
	expect_sequence(b, 2, end);
	expect_done(a, send, 0);
	expect_done(a, put, 0);
}

/* Each end fills its link while it owes the other replies. */
PAIR_TEST(two_full_links_do_not_deadlock)
{
	struct node *const ends[] = { a, b };
	const struct region regions[] = { region_make(b, REGISTERED, BIG, READ_WRITE),
					  region_make(a, REGISTERED, BIG, READ_WRITE) };
	adv_op ops[2][2000];

	for (size_t end = 0; end < 2; end++) {
		uint8_t *bytes = buffer_blank(BIG);

		node_pause(ends[end]);
		for (size_t i = 0; i < ARRAY_SIZE(ops[end]); i++) {
			const size_t at = i * 4 * KIB;

			ops[end][i] = i % 2 ? put_bytes(ends[end], &regions[end].key, at,
							bytes + at, (size_t)4 * KIB)
					    : get_bytes(ends[end], &regions[end].key, at,
							bytes + at, (size_t)4 * KIB);
		}
	}
	for_each(end, ends)
		node_resume(*end);
	for (size_t end = 0; end < 2; end++)
		for_each(op, ops[end])
			expect_done(ends[end], *op, 0);
}
