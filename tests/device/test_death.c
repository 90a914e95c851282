/* kill -9 of either end, in the middle of its work. */
#include "flood.h"

#include "support/census.h"
#include "support/prng.h"

#include <signal.h>
#include <unistd.h>

enum { SIZE = MIB, ROUNDS = 4 };

static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };

/* `argument` is the flood to run. */
static void flood_until_killed(struct peer *parent, void *argument)
{
	struct flood *flood = argument;
	struct node node;

	node_open(&node, SIZE);
	node_connect_to_peer(&node, parent);
	flood->node = &node;
	while (flood->receiving && flood->opcode != IBV_WR_SEND)
		pause();
	for (;;)
		flood_step(flood);
}

static void survive(struct prng *prng, enum ibv_wr_opcode opcode, bool as_responder)
{
	const struct census before = census_take();
	struct flood flood = { .opcode = opcode, .receiving = !as_responder };
	struct node node;

	flood.length = prng_one_in(prng, 3) ? 8 : SIZE;

	struct peer peer = peer_start(flood_until_killed, &flood);

	node_open(&node, SIZE);

	struct census alone = census_take();

	node_connect_to_peer(&node, &peer);
	if (on_udp()) /* the first connection opens the port, which stays open */
		alone = census_take();
	qp_prepare_for_death(node.qp);
	flood.node = &node;
	flood.receiving = as_responder;
	flood_for(&flood, (int64_t)prng_below(prng, 5 * MILLISECOND));
	assert_int_equal(flood.first_error, IBV_WC_SUCCESS);
	peer_kill(&peer);
	/* An adapter would not tell a responder, so the survivor may have to give up by itself. */
	if (as_responder)
		qp_move(node.qp, IBV_QPS_ERR);
	/* On shared memory a silent peer never times out, so only noticing the death ends this. */
	flood_until_failure(&flood);
	assert_int_equal(qp_state(node.qp), IBV_QPS_ERR);
	assert_int_equal(flood.first_error,
			 as_responder ? IBV_WC_WR_FLUSH_ERR : IBV_WC_RETRY_EXC_ERR);

	/* What the dead peer cost is returned without closing the device. */
	node_replace_cq(&node, 1);
	census_await(alone);
	node_close(&node);
	census_await(before);
}

static void survive_each(bool as_responder)
{
	struct prng prng = prng_seeded();

	for (size_t i = 0; i < ROUNDS * ARRAY_SIZE(opcodes); i++)
		survive(&prng, opcodes[i % ARRAY_SIZE(opcodes)], as_responder);
}

TEST(requester_survives_its_responder)
{
	survive_each(false);
}

TEST(responder_survives_its_requester)
{
	survive_each(true);
}

TEST(death_wakes_a_sleeping_requester)
{
	struct flood passive = { .receiving = true, .opcode = IBV_WR_RDMA_WRITE };
	struct peer peer = peer_start(flood_until_killed, &passive);
	struct node node;

	node_open(&node, SIZE);
	node_connect_to_peer(&node, &peer);
	qp_prepare_for_death(node.qp);
	peer_stop(&peer);
	assert_ok(ibv_req_notify_cq(node.cq, 0));
	post(&node, IBV_WR_SEND, 1, 0, 8);
	if (!on_udp()) /* where a stopped peer is as good as dead */
		assert_false(becomes_readable(node.channel->fd, QUIET_SPELL));
	peer_kill(&peer);
	expect_cq_event(&node);
	expect_status(&node, 1, IBV_WC_RETRY_EXC_ERR);
	node_close(&node);
}

TEST(failure_leaves_time_to_finish_as_on_an_adapter)
{
	struct node a, b;

	pair_open(&a, &b, KIB);
	deliver(&a, &b, 1, 8);
	qp_prepare_for_death(a.qp);

	const int64_t start = clock_now();

	node_close(&b);
	post(&a, IBV_WR_SEND, 2, 0, 8);
	expect_status(&a, 2, IBV_WC_RETRY_EXC_ERR);
	assert_true(clock_now() - start >= 100 * MILLISECOND);
	node_close(&a);
}

static void receive_one_and_die(struct peer *parent, void *unused)
{
	struct node node;

	(void)unused;
	node_open(&node, SIZE);
	node_connect_to_peer(&node, parent);
	post_receive(&node, 1, 0, 8);
	expect_success(&node, 1);
	raise(SIGKILL);
}

TEST(send_that_was_received_succeeds_despite_the_death)
{
	for (int round = 0; round < ROUNDS; round++) {
		struct peer peer = peer_start(receive_one_and_die, NULL);
		struct node node;

		node_open(&node, SIZE);
		node_connect_to_peer(&node, &peer);
		post(&node, IBV_WR_SEND, 1, 0, 8);
		assert_true(becomes_readable(peer.fd, TEST_PATIENCE));
		peer_kill(&peer);
		expect_success(&node, 1);
		node_close(&node);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(requester_survives_its_responder),
		cmocka_unit_test(responder_survives_its_requester),
		cmocka_unit_test(death_wakes_a_sleeping_requester),
		cmocka_unit_test(failure_leaves_time_to_finish_as_on_an_adapter),
		cmocka_unit_test(send_that_was_received_succeeds_despite_the_death),
	};

	return run_device_tests(argc, argv, tests);
}
