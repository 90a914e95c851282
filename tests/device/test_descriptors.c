/* Whatever fails for lack of descriptors says so, at both ends, and leaks nothing. */
#include "xrc.h"

#include "support/census.h"
#include "support/shortage.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A greeting brings this many, and its socket takes one more. */
enum { GREETING_DESCRIPTORS = 3 };

static void expect_named(void)
{
	const int code = errno;

	require(code == EMFILE && (strstr(adv_device_last_error(), strerror(EMFILE)) ||
				   strstr(adv_device_last_error(), "free descriptor")),
		"errno %d: %s", code, adv_device_last_error());
}

static void open_with_each_number_spare(struct peer *parent, void *unused)
{
	const struct census before = census_take();
	struct ibv_context *context = NULL;

	(void)unused;
	peer_await(parent);
	for (unsigned spare = 0; !context; spare++) {
		shortage_begin(spare);
		context = context_try_open();
		shortage_end();
		if (context)
			assert_ok(verbs->close_device(context));
		else
			expect_named();
		census_await(before);
	}
}

TEST(opening_alone)
{
	struct peer peer = peer_start(open_with_each_number_spare, NULL);

	peer_signal(&peer);
	peer_join(&peer);
}

static void connect_with_each_number_spare(struct peer *parent, void *unused)
{
	const int to_rtr = required_attributes(IBV_QPT_RC, IBV_QPS_RTR);
	struct ibv_qp_attr attr = connection_defaults();
	struct address theirs;
	struct node node;

	(void)unused;
	node_open(&node, KIB);
	peer_receive(parent, &theirs, sizeof(theirs));
	qp_advance(node.qp, attr, IBV_QPS_INIT);
	attr.qp_state = IBV_QPS_RTR;
	attr.dest_qp_num = theirs.qp_number;
	for (unsigned spare = 0; qp_state(node.qp) != IBV_QPS_RTR; spare++) {
		shortage_begin(spare);
		errno = verbs->modify_qp(node.qp, &attr, to_rtr);
		shortage_end();
		if (errno)
			expect_named();
	}
	node_close(&node);
}

/* On the wire, the parent has the port and must share it. */
TEST(connecting)
{
	struct peer peer = peer_start(connect_with_each_number_spare, NULL);
	struct node a, b;

	pair_open(&a, &b, KIB);

	const struct address mine = node_address(&a);

	peer_send(&peer, &mine, sizeof(mine));
	peer_join(&peer);
	pair_close(&a, &b);
}

static void join_with_each_number_spare(struct peer *parent, void *file)
{
	struct ibv_context *context = made(context_try_open());
	struct ibv_xrcd *xrcd = NULL;

	peer_await(parent);
	for (unsigned spare = 0; !xrcd; spare++) {
		shortage_begin(spare);
		xrcd = domain_try_open(context, *(int *)file, 0);
		shortage_end();
		if (!xrcd)
			expect_named();
	}
	assert_ok(ibv_close_xrcd(xrcd));
	assert_ok(verbs->close_device(context));
}

TEST(joining_an_xrc_domain)
{
	int file = domain_file();
	struct peer peer = peer_start(join_with_each_number_spare, &file);
	struct ibv_context *context = made(context_try_open());
	struct ibv_xrcd *xrcd = made(domain_try_open(context, file, O_CREAT));

	peer_signal(&peer);
	peer_join(&peer);
	assert_ok(ibv_close_xrcd(xrcd));
	assert_ok(verbs->close_device(context));
	close(file);
}

static void be_called_with(struct peer *parent, void *spare)
{
	struct node node;

	node_open(&node, KIB);

	const struct address mine = node_address(&node);

	shortage_begin(*(unsigned *)spare);
	peer_send(parent, &mine, sizeof(mine));
	peer_await(parent);
	shortage_end();
	node_close(&node);
}

TEST(being_called)
{
	if (on_udp())
		skip(); /* a peer on the wire takes none */
	for (unsigned spare = 1; spare <= GREETING_DESCRIPTORS; spare++) {
		struct peer peer = peer_start(be_called_with, &spare);
		struct address theirs;
		struct node node;
		char cause[64];

		node_open(&node, KIB);
		peer_receive(&peer, &theirs, sizeof(theirs));
		node_connect(&node, theirs, connection_defaults());
		snprintf(cause, sizeof(cause), "QP %#x is out of descriptors", theirs.qp_number);
		expect_unanswered_because(&node, cause);
		peer_signal(&peer);
		peer_join(&peer);
		node_close(&node);
	}
}

static void call_and_run_short(struct peer *parent, void *unused)
{
	struct peer callee = peer_start(be_called_with, &(unsigned){ 100 });
	struct address theirs;
	struct node node;

	(void)parent;
	(void)unused;
	node_open(&node, KIB);
	peer_receive(&callee, &theirs, sizeof(theirs));
	peer_stop(&callee);
	node_connect(&node, theirs, connection_defaults());
	shortage_begin(0);
	peer_continue(&callee);
	expect_unanswered_because(&node, "this process is out of descriptors");
	shortage_end();
	peer_signal(&callee);
	peer_join(&callee);
	node_close(&node);
}

TEST(being_answered)
{
	if (on_udp())
		skip();

	struct peer peer = peer_start(call_and_run_short, NULL);

	peer_join(&peer);
}

static void use_with_none_spare(struct peer *parent, void *unused)
{
	struct node node;

	(void)unused;
	node_open(&node, MIB);
	node_connect_to_peer(&node, parent);
	shortage_begin(0);
	transfer(&node, IBV_WR_RDMA_READ, MIB);
	transfer(&node, IBV_WR_RDMA_WRITE, MIB);
	peer_meet(parent);
	peer_await(parent);
	shortage_end();
	node_close(&node);
}

TEST(a_connection_needs_none_once_it_is_made)
{
	for (int round = 0; round < 20; round++) {
		struct peer peer = peer_start(use_with_none_spare, NULL);
		struct node node;

		node_open(&node, MIB);
		node_connect_to_peer(&node, &peer);
		peer_meet(&peer);
		transfer(&node, IBV_WR_RDMA_READ, MIB);
		peer_signal(&peer);
		peer_join(&peer);
		node_close(&node);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(opening_alone),
		cmocka_unit_test(connecting),
		cmocka_unit_test(joining_an_xrc_domain),
		cmocka_unit_test(being_called),
		cmocka_unit_test(being_answered),
		cmocka_unit_test(a_connection_needs_none_once_it_is_made),
	};

	return run_device_tests(argc, argv, tests);
}
