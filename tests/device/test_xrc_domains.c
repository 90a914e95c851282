/* The life of XRC domains and of the target QPs in them. */
#include "xrc.h"

#include "support/census.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static bool domain_exists(struct ibv_context *context, int file)
{
	struct ibv_xrcd *opened = domain_try_open(context, file, 0);

	if (opened)
		assert_ok(ibv_close_xrcd(opened));

	struct ibv_xrcd *created = domain_try_open(context, file, O_CREAT | O_EXCL);

	if (created)
		assert_ok(ibv_close_xrcd(created));
	assert_true(!opened != !created);
	return opened;
}

TEST(domain_follows_its_inode_and_lasts_until_the_last_close)
{
	const struct census before = census_take();
	const int file = domain_file(), other_file = domain_file();
	char path[64];
	struct node a, b;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);

	const int again = open(path, O_RDONLY | O_CLOEXEC);

	pair_open_apart(&a, &b, KIB);
	assert_true(device_limits(a.context).device_cap_flags & IBV_DEVICE_XRC);
	assert_false(domain_exists(a.context, file));

	struct ibv_xrcd *first = made(domain_try_open(a.context, file, O_CREAT | O_EXCL));

	close(file);
	assert_true(domain_exists(a.context, again));
	assert_true(domain_exists(b.context, again));
	assert_false(domain_exists(b.context, other_file));

	struct ibv_xrcd *second = made(domain_try_open(b.context, again, O_CREAT));

	assert_ok(ibv_close_xrcd(first));
	assert_true(domain_exists(a.context, again));
	assert_ok(ibv_close_xrcd(second));
	assert_false(domain_exists(a.context, again));
	close(again);
	assert_refused(domain_try_open(a.context, again, O_CREAT), EBADF);
	close(other_file);
	pair_close(&a, &b);
	census_await(before);
}

/* Says whether it was the one to create the domain, and keeps it. */
static void create_exclusively(struct peer *parent, void *file)
{
	struct ibv_context *context = made(context_try_open());

	peer_meet(parent);

	const bool won = domain_try_open(context, *(int *)file, O_CREAT | O_EXCL);

	peer_send(parent, &won, sizeof(won));
	for (;;)
		pause();
}

TEST(one_process_wins_the_creation_and_death_undoes_it)
{
	int file = domain_file();

	for (int round = 0; round < 5; round++) {
		struct peer rivals[4];
		unsigned winners = 0;

		for (size_t i = 0; i < ARRAY_SIZE(rivals); i++) {
			rivals[i] = peer_start(create_exclusively, &file);
			peer_await(&rivals[i]);
		}
		for (size_t i = 0; i < ARRAY_SIZE(rivals); i++)
			peer_signal(&rivals[i]);
		for (size_t i = 0; i < ARRAY_SIZE(rivals); i++) {
			bool won;

			peer_receive(&rivals[i], &won, sizeof(won));
			winners += won;
		}
		assert_int_equal(winners, 1);
		for (size_t i = 0; i < ARRAY_SIZE(rivals); i++)
			peer_kill(&rivals[i]);
	}
	close(file);
}

TEST(target_opens_by_number_in_its_own_domain_only)
{
	const int file = domain_file();
	struct receiver creator, opener, stranger;

	receiver_open(&creator, file, 0, KIB);

	const uint32_t number = creator.node.qp->qp_num;

	receiver_open(&opener, file, number, KIB);
	receiver_open(&stranger, PRIVATE_DOMAIN, 0, KIB);
	assert_int_equal(opener.node.qp->qp_num, number);
	assert_int_equal(opener.node.qp->qp_type, IBV_QPT_XRC_RECV);
	assert_ptr_equal(opener.node.qp->qp_context, opener.xrcd);
	assert_int_not_equal(stranger.node.qp->qp_num, number);
	assert_int_not_equal(node_address(&opener.node).srq_number,
			     node_address(&creator.node).srq_number);
	assert_refused(target_try_open(stranger.xrcd, number), EINVAL);
	assert_refused(target_try_open(opener.xrcd, number + 1), EINVAL);
	assert_refused(target_try_open(opener.xrcd, 0), EINVAL);

	/* The handles share one state. */
	qp_advance(opener.node.qp, connection_defaults(), IBV_QPS_INIT);
	assert_int_equal(qp_state(creator.node.qp), IBV_QPS_INIT);
	assert_int_equal(qp_attributes(creator.node.qp).qp_access_flags, REMOTE_ACCESS);
	receiver_close(&creator);
	receiver_close(&opener);
	receiver_close(&stranger);
	close(file);
}

static void expect_unanswered(struct node *sender)
{
	post(sender, IBV_WR_SEND, 1, 0, 8);
	expect_status(sender, 1, IBV_WC_RETRY_EXC_ERR);
}

static struct ibv_qp_attr impatient(void)
{
	struct ibv_qp_attr attr = connection_defaults();

	attr.timeout = 8;
	attr.retry_cnt = 1;
	return attr;
}

TEST(target_lives_until_its_last_handle_is_closed)
{
	struct node sender;
	struct receiver receiver;
	struct node *node = &receiver.node;

	node_open_as(&sender, IBV_QPT_XRC_SEND, KIB);
	receiver_open(&receiver, PRIVATE_DOMAIN, 0, KIB);
	nodes_connect(&sender, node, impatient());

	const uint32_t number = node->qp->qp_num;
	struct ibv_qp *handle = made(target_try_open(receiver.xrcd, number));

	assert_ok(verbs->destroy_qp(node->qp));
	node->qp = handle;
	deliver(&sender, node, 1, KIB);
	assert_ok(verbs->destroy_qp(handle));
	node->qp = NULL;
	assert_refused(target_try_open(receiver.xrcd, number), EINVAL);
	post_receive(node, 2, 0, KIB);
	expect_unanswered(&sender);
	assert_true(stays_empty(node));
	xrc_pair_close(&sender, &receiver);
}

static void hold_a_target(struct peer *parent, void *file)
{
	struct receiver receiver;

	receiver_open(&receiver, *(int *)file, 0, KIB);
	peer_send(parent, &receiver.node.qp->qp_num, sizeof(uint32_t));
	for (;;)
		pause();
}

TEST(death_closes_the_handles_of_a_process)
{
	int file = domain_file();
	struct peer holder = peer_start(hold_a_target, &file);
	struct receiver survivor;
	uint32_t number;

	peer_receive(&holder, &number, sizeof(number));
	receiver_open(&survivor, file, number, KIB);
	peer_kill(&holder);
	assert_ok(verbs->destroy_qp(survivor.node.qp));
	survivor.node.qp = NULL;
	assert_refused(target_try_open(survivor.xrcd, number), EINVAL);
	receiver_close(&survivor);
	close(file);
}

TEST(events_of_a_target_reach_every_handle)
{
	const int file = domain_file();
	struct ibv_qp_attr attr = impatient();
	struct receiver both[2];
	struct node sender;

	node_open_as(&sender, IBV_QPT_XRC_SEND, KIB);
	receiver_open(&both[0], file, 0, KIB);
	receiver_open(&both[1], file, both[0].node.qp->qp_num, KIB);
	attr.dest_qp_num = sender.qp->qp_num;
	qp_advance(both[0].node.qp, attr, IBV_QPS_RTR);
	node_connect(&sender, node_address(&both[1].node), attr);
	deliver(&sender, &both[1].node, 1, KIB);
	for (size_t i = 0; i < ARRAY_SIZE(both); i++)
		expect_async_event(&both[i].node, IBV_EVENT_COMM_EST, both[i].node.qp);
	sender.remote.rkey = ~sender.remote.rkey;
	post(&sender, IBV_WR_RDMA_WRITE, 2, 0, 8);
	expect_status(&sender, 2, IBV_WC_REM_ACCESS_ERR);
	for (size_t i = 0; i < ARRAY_SIZE(both); i++) {
		expect_async_event(&both[i].node, IBV_EVENT_QP_ACCESS_ERR, both[i].node.qp);
		assert_int_equal(qp_state(both[i].node.qp), IBV_QPS_ERR);
	}

	/* Either handle can bring it back. */
	qp_move(both[1].node.qp, IBV_QPS_RESET);
	qp_move(sender.qp, IBV_QPS_RESET);
	nodes_connect(&sender, &both[0].node, attr);
	deliver(&sender, &both[0].node, 3, KIB);
	receiver_close(&both[1]);
	xrc_pair_close(&sender, &both[0]);
	close(file);
}

TEST(target_hears_only_its_own_sender_while_it_is_ready)
{
	struct node sender, intruder;
	struct receiver receiver;

	node_open_as(&sender, IBV_QPT_XRC_SEND, KIB);
	node_open_as(&intruder, IBV_QPT_XRC_SEND, KIB);
	receiver_open(&receiver, PRIVATE_DOMAIN, 0, KIB);
	nodes_connect(&sender, &receiver.node, impatient());
	node_connect(&intruder, sender.remote, as_stranger(&intruder, impatient()));
	post_receive(&receiver.node, 1, 0, KIB);
	expect_unanswered(&intruder);
	qp_move(receiver.node.qp, IBV_QPS_ERR);
	expect_unanswered(&sender);
	assert_true(stays_empty(&receiver.node));
	node_close(&intruder);
	xrc_pair_close(&sender, &receiver);
}

TEST(each_half_refuses_the_work_of_the_other)
{
	struct ibv_recv_wr receive = { 0 }, *refused;
	struct node sender;
	struct receiver receiver;
	struct node *node = &receiver.node;

	xrc_pair_open(&sender, &receiver, PRIVATE_DOMAIN, KIB);
	assert_int_equal(ibv_post_recv(sender.qp, &receive, &refused), EINVAL);
	assert_int_equal(ibv_post_recv(node->qp, &receive, &refused), EINVAL);
	assert_int_equal(work_post(node, work_for(node, IBV_WR_SEND, 1, 0, 8)), EINVAL);

	struct ibv_qp_init_attr init = node_qp_defaults(node);

	assert_refused(verbs->create_qp(node->pd, &init), EINVAL); /* a target without a domain */
	init.qp_type = IBV_QPT_RC;
	assert_refused(verbs->create_qp(node->pd, &init), EINVAL); /* RC on an XRC SRQ */
	deliver(&sender, node, 1, KIB);
	xrc_pair_close(&sender, &receiver);
}

TEST(objects_in_use_stay_intact)
{
	struct node sender;
	struct receiver receiver;
	struct node *node = &receiver.node;

	xrc_pair_open(&sender, &receiver, PRIVATE_DOMAIN, KIB);
	assert_int_equal(ibv_close_xrcd(receiver.xrcd), EBUSY);
	assert_int_equal(verbs->destroy_cq(node->cq), EBUSY);
	deliver(&sender, node, 1, KIB);
	assert_ok(verbs->destroy_srq(node->srq));
	assert_int_equal(ibv_close_xrcd(receiver.xrcd), EBUSY);
	node->srq = xrc_srq_create(node, receiver.xrcd);
	assert_ok(verbs->destroy_qp(node->qp));
	node->qp = NULL;
	assert_int_equal(ibv_close_xrcd(receiver.xrcd), EBUSY);
	xrc_pair_close(&sender, &receiver);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(domain_follows_its_inode_and_lasts_until_the_last_close),
		cmocka_unit_test(one_process_wins_the_creation_and_death_undoes_it),
		cmocka_unit_test(target_opens_by_number_in_its_own_domain_only),
		cmocka_unit_test(target_lives_until_its_last_handle_is_closed),
		cmocka_unit_test(death_closes_the_handles_of_a_process),
		cmocka_unit_test(events_of_a_target_reach_every_handle),
		cmocka_unit_test(target_hears_only_its_own_sender_while_it_is_ready),
		cmocka_unit_test(each_half_refuses_the_work_of_the_other),
		cmocka_unit_test(objects_in_use_stay_intact),
	};

	return run_device_tests(argc, argv, tests);
}
