/* XRC traffic: one send QP reaches every SRQ of a domain, in whichever process. */
#include "xrc.h"

#include "support/census.h"
#include "support/prng.h"

#include <fcntl.h>
#include <unistd.h>

enum { SIZE = MIB, OURS = 1, THEIRS = 2, ROUNDS = 20 };

TEST(every_operation_reaches_the_memory_of_the_srq)
{
	struct node a;
	struct receiver receiver;
	const struct node *b = &receiver.node;

	xrc_pair_open(&a, &receiver, PRIVATE_DOMAIN, SIZE);
	for (size_t length = 8; length <= SIZE; length *= 16) {
		deliver(&a, b, length, length);
		pattern_fill(a.bytes, length, OURS, 0);
		post_receive(b, 1, 0, 0);
		transfer(&a, IBV_WR_RDMA_WRITE_WITH_IMM, length);
		assert_int_equal(expect_success(b, 1).opcode, IBV_WC_RECV_RDMA_WITH_IMM);
		assert_pattern(b->bytes, length, OURS, 0);
		node_settle(b);
		pattern_fill(a.bytes, length, THEIRS, 0);
		transfer(&a, IBV_WR_RDMA_WRITE, length);
		pattern_fill(a.bytes, length, OURS, 0);
		transfer(&a, IBV_WR_RDMA_READ, length);
		assert_pattern(a.bytes, length, THEIRS, 0);
	}

	const uint64_t first = *(uint64_t *)a.bytes;

	transfer(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	transfer(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	assert_int_equal(*(uint64_t *)a.bytes, first + 1);
	xrc_pair_close(&a, &receiver);
}

/* A second SRQ, with a PD of its own, in the first one's context. */
static struct node sibling_open(const struct node *first, struct ibv_xrcd *xrcd)
{
	struct node sibling = *first;

	sibling.pd = made(verbs->alloc_pd(first->context));
	sibling.mr = region_create(sibling.pd, SIZE, FULL_ACCESS);
	sibling.bytes = sibling.mr->addr;
	sibling.srq = xrc_srq_create(&sibling, xrcd);
	return sibling;
}

static void sibling_close(struct node *sibling)
{
	sibling->qp = NULL;
	node_close_beside(sibling);
	assert_ok(verbs->dealloc_pd(sibling->pd));
}

static void expect_rejection(const struct node *sender, const struct node *target, bool of_key)
{
	expect_status(sender, 1, of_key ? IBV_WC_REM_ACCESS_ERR : IBV_WC_REM_INV_REQ_ERR);
	expect_async_event(target, of_key ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR,
			   target->qp);
	assert_int_equal(qp_state(sender->qp), IBV_QPS_ERR);
	assert_int_equal(qp_state(target->qp), IBV_QPS_ERR);
}

TEST(each_request_picks_its_srq_and_with_it_the_pd)
{
	struct node a;
	struct receiver receiver;

	xrc_pair_open(&a, &receiver, PRIVATE_DOMAIN, SIZE);

	struct node sibling = sibling_open(&receiver.node, receiver.xrcd);

	for (uint64_t id = 0; id < 4; id++) {
		const struct node *to = id % 2 ? &sibling : &receiver.node;

		a.remote = node_address(to);
		deliver(&a, to, id, SIZE);
		transfer(&a, IBV_WR_RDMA_READ, SIZE);
	}
	a.remote.srq_number = node_address(&receiver.node).srq_number;
	post(&a, IBV_WR_RDMA_WRITE, 1, 0, SIZE);
	expect_rejection(&a, &receiver.node, true);
	sibling_close(&sibling);
	xrc_pair_close(&a, &receiver);
}

enum bad_srq { OTHER_DOMAIN, DESTROYED, NEVER_MADE, ZERO, BAD_SRQS };

static void send_to_bad_srq(enum bad_srq fault, enum ibv_wr_opcode opcode)
{
	struct node a;
	struct receiver receiver;
	const struct node *b = &receiver.node;

	xrc_pair_open(&a, &receiver, PRIVATE_DOMAIN, SIZE);
	deliver(&a, b, 1, 8);

	struct ibv_xrcd *other = made(domain_try_open(b->context, PRIVATE_DOMAIN, O_CREAT));
	struct node sibling = sibling_open(b, fault == OTHER_DOMAIN ? other : receiver.xrcd);

	a.remote = node_address(&sibling);
	post_receive(&sibling, 1, 0, SIZE);
	if (fault == DESTROYED) {
		assert_ok(verbs->destroy_srq(sibling.srq));
		sibling.srq = NULL;
	} else if (fault != OTHER_DOMAIN) {
		a.remote.srq_number = fault == ZERO ? 0 : a.remote.srq_number ^ 0x400;
	}
	if (fault == ZERO)
		qp_prepare_for_death(a.qp);
	post(&a, opcode, 1, 0, KIB);
	if (fault == ZERO) /* it reaches no process that could answer, or fail the target */
		expect_status(&a, 1, on_udp() ? IBV_WC_RETRY_EXC_ERR : IBV_WC_REM_INV_REQ_ERR);
	else
		expect_rejection(&a, b, false);
	assert_int_equal(*(uint64_t *)sibling.bytes, 0);
	sibling_close(&sibling);
	assert_ok(ibv_close_xrcd(other));
	xrc_pair_close(&a, &receiver);
}

TEST(srq_must_exist_in_the_domain_of_the_target)
{
	for (enum bad_srq fault = 0; fault < BAD_SRQS; fault++) {
		send_to_bad_srq(fault, IBV_WR_SEND);
		send_to_bad_srq(fault, IBV_WR_RDMA_WRITE);
	}
}

TEST(empty_srq_is_retried_and_raises_its_limit)
{
	struct ibv_srq_attr limit = { .srq_limit = 1 };
	struct node a;
	struct receiver receiver;
	const struct node *b = &receiver.node;

	xrc_pair_open(&a, &receiver, PRIVATE_DOMAIN, SIZE);
	post(&a, IBV_WR_SEND, 1, 0, SIZE);
	while (device_counter(a.context, "rnr_retries") < 2)
		assert_true(stays_empty(&a));
	assert_ok(verbs->modify_srq(b->srq, &limit, IBV_SRQ_LIMIT));
	post_receive(b, 2, 0, SIZE);
	expect_success(b, 2);
	expect_success(&a, 1);
	expect_async_event(b, IBV_EVENT_SRQ_LIMIT_REACHED, b->srq);

	post_receive(b, 3, 0, 7);
	post(&a, IBV_WR_SEND, 4, 0, 8);
	expect_status(b, 3, IBV_WC_LOC_LEN_ERR);
	expect_status(&a, 4, IBV_WC_REM_INV_REQ_ERR);
	xrc_pair_close(&a, &receiver);
}

/* A receiver in another process. */
struct remote {
	struct peer peer;
	int file;
	struct address address;
};

/* Takes as many messages as it is told to, until that is none. Message n starts at byte n. */
static void receive_as_told(struct peer *parent, void *argument)
{
	const struct remote *remote = argument;
	struct receiver receiver;
	struct node *node = &receiver.node;
	uint32_t number, count;

	peer_receive(parent, &number, sizeof(number));
	receiver_open(&receiver, remote->file, number, SIZE);
	node_connect_to_peer(node, parent);
	for (peer_receive(parent, &count, sizeof(count)); count > 0;
	     peer_receive(parent, &count, sizeof(count))) {
		for (uint32_t n = 0; n < count; n++) {
			post_receive(node, n, 0, SIZE);

			const struct ibv_wc wc = sleep_until_success(node);

			assert_int_equal(wc.qp_num, node->qp->qp_num);
			assert_pattern(node->bytes, wc.byte_len, OURS, n);
		}
		peer_signal(parent);
	}
	receiver_close(&receiver);
}

/* The first creates the target QP, and the others open it. */
static void gather(struct node *sender, struct remote *remotes, size_t count)
{
	const int file = domain_file();
	uint32_t number = 0;

	for (size_t i = 0; i < count; i++) {
		remotes[i].file = file;
		remotes[i].peer = peer_start(receive_as_told, &remotes[i]);
	}
	close(file);
	node_open_as(sender, IBV_QPT_XRC_SEND, SIZE);
	pattern_fill(sender->bytes, SIZE, OURS, 0);
	for (size_t i = 0; i < count; i++) {
		peer_send(&remotes[i].peer, &number, sizeof(number));
		node_connect_to_peer(sender, &remotes[i].peer);
		remotes[i].address = sender->remote;
		number = sender->remote.qp_number;
	}
}

/* Messages to each in turn, all posted at once. */
static void spread(struct node *sender, struct remote *remotes, size_t count, struct prng *prng)
{
	const uint32_t each = ROUNDS;

	for (uint64_t id = 0; id < count * each; id++) {
		sender->remote = remotes[id % count].address;
		post(sender, IBV_WR_SEND, id, id / count,
		     prng_below(prng, prng_one_in(prng, 4) ? SIZE / 2 : 200));
	}
	for (size_t i = 0; i < count; i++)
		peer_send(&remotes[i].peer, &each, sizeof(each));
	for (uint64_t id = 0; id < count * each; id++)
		expect_success(sender, id);
	for (size_t i = 0; i < count; i++)
		peer_await(&remotes[i].peer);
}

static void dismiss(struct remote *remote)
{
	const uint32_t none = 0;

	peer_send(&remote->peer, &none, sizeof(none));
	peer_join(&remote->peer);
}

TEST(target_serves_several_processes_and_outlives_its_creator)
{
	const struct census before = census_take();
	struct prng prng = prng_seeded();

	for (int killed = 0; killed < 2; killed++) {
		struct remote remotes[3];
		struct node sender;

		gather(&sender, remotes, ARRAY_SIZE(remotes));
		for (size_t gone = 0; gone < ARRAY_SIZE(remotes); gone++) {
			spread(&sender, remotes + gone, ARRAY_SIZE(remotes) - gone, &prng);
			if (killed)
				peer_kill(&remotes[gone].peer);
			else
				dismiss(&remotes[gone]);
		}
		qp_prepare_for_death(sender.qp);
		post(&sender, IBV_WR_SEND, 1, 0, 8);
		expect_status(&sender, 1, IBV_WC_RETRY_EXC_ERR);
		node_close(&sender);
	}
	census_await(before);
}

TEST(requests_to_different_processes_run_in_order)
{
	const uint32_t one = 1;
	struct remote remotes[2];
	struct node sender;

	gather(&sender, remotes, ARRAY_SIZE(remotes));
	peer_send(&remotes[1].peer, &one, sizeof(one));
	for (uint64_t i = 0; i < ARRAY_SIZE(remotes); i++) {
		sender.remote = remotes[i].address;
		post(&sender, IBV_WR_SEND, i, 0, 8);
	}
	assert_true(stays_empty(&sender));
	assert_false(peer_has_spoken(&remotes[1].peer));
	peer_send(&remotes[0].peer, &one, sizeof(one));
	for (uint64_t i = 0; i < ARRAY_SIZE(remotes); i++) {
		expect_success(&sender, i);
		peer_await(&remotes[i].peer);
	}
	dismiss(&remotes[0]);
	dismiss(&remotes[1]);
	node_close(&sender);
}

TEST(send_to_the_srq_of_a_killed_process_fails)
{
	struct remote remotes[2];
	struct node sender;

	gather(&sender, remotes, ARRAY_SIZE(remotes));
	qp_prepare_for_death(sender.qp);
	peer_stop(&remotes[1].peer);
	post(&sender, IBV_WR_SEND, 1, 0, SIZE);
	post(&sender, IBV_WR_SEND, 2, 0, 8);
	peer_kill(&remotes[1].peer);
	assert_int_not_equal(completion_await(sender.cq).status, IBV_WC_SUCCESS);
	expect_status(&sender, 2, IBV_WC_WR_FLUSH_ERR);
	dismiss(&remotes[0]);
	node_close(&sender);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_operation_reaches_the_memory_of_the_srq),
		cmocka_unit_test(each_request_picks_its_srq_and_with_it_the_pd),
		cmocka_unit_test(srq_must_exist_in_the_domain_of_the_target),
		cmocka_unit_test(empty_srq_is_retried_and_raises_its_limit),
		cmocka_unit_test(target_serves_several_processes_and_outlives_its_creator),
		cmocka_unit_test(requests_to_different_processes_run_in_order),
		cmocka_unit_test(send_to_the_srq_of_a_killed_process_fails),
	};

	return run_device_tests(argc, argv, tests);
}
