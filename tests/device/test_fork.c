/* A forked child starts afresh, and nothing it does or holds affects its parent. */
#include "echo.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Uses the memory that its parent has registered, then a device of its own. */
static void use_memory_and_serve(struct peer *parent, void *argument)
{
	const struct node *inherited = argument;

	assert_pattern(inherited->bytes, ECHO_MAX, 1, 0);
	pattern_fill(inherited->bytes, ECHO_MAX, 2, 0);
	echo_serve(parent, NULL);
	_exit(0); /* the parent's objects would count as leaks */
}

TEST(child_opens_the_device_afresh)
{
	struct node a, b, to_child;

	if (THREAD_SANITIZER)
		skip(); /* it cannot start threads after a fork that left some behind */
	pair_open(&a, &b, ECHO_MAX);
	deliver(&a, &b, 1, ECHO_MAX);
	post_receive(&b, 2, 0, 0);

	struct peer child = peer_start(use_memory_and_serve, &b);

	node_open_beside(&to_child, &a, ECHO_REGION);
	node_connect_to_peer(&to_child, &child);
	echo(&to_child, 3, ECHO_MAX);
	echo_finish(&to_child, &child);

	assert_pattern(b.bytes, ECHO_MAX, 1, 0);
	transfer(&a, IBV_WR_RDMA_WRITE_WITH_IMM, 0);
	expect_success(&b, 2);
	deliver(&b, &a, 4, ECHO_MAX);
	node_close_beside(&to_child);
	pair_close(&a, &b);
}

static void check_memory_later(struct peer *parent, void *argument)
{
	const struct node *inherited = argument;

	peer_await(parent);
	assert_pattern(inherited->bytes, MIB, 1, 0);
	_exit(0);
}

TEST(writes_after_a_fork_reach_the_parent_only)
{
	struct node a, b;

	pair_open(&a, &b, MIB);
	deliver(&a, &b, 1, MIB);

	struct peer child = peer_start(check_memory_later, &b);

	pattern_fill(a.bytes, MIB, 2, 0);
	node_settle(&b);
	transfer(&a, IBV_WR_RDMA_WRITE, MIB);
	node_settle(&b);
	assert_pattern(b.bytes, MIB, 2, 0);
	peer_signal(&child);
	peer_join(&child);
	pair_close(&a, &b);
}

/* With `*bare`, by the system call, so that no fork handler closes the device's sockets. */
static void leave_an_heir(struct peer *parent, void *bare)
{
	struct node node;

	node_open(&node, KIB);
	node_connect_to_peer(&node, parent);
	peer_await(parent);

	pid_t heir = *(bool *)bare ? (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork();

	if (heir == 0) {
		char byte;

		/* Until the test hangs up. */
		syscall(SYS_read, parent->fd, &byte, 1);
		syscall(SYS_exit_group, 0);
	}
	peer_send(parent, &heir, sizeof(heir));
	for (;;)
		pause();
}

TEST(heir_does_not_hide_the_death_of_a_peer)
{
	assert_ok(prctl(PR_SET_CHILD_SUBREAPER, 1));
	for (int round = 0; round < 2; round++) {
		bool bare = round;
		struct peer peer = peer_start(leave_an_heir, &bare);
		struct peer heir = { .fd = -1 };
		const int line = dup(peer.fd);
		struct node node;

		node_open(&node, KIB);
		node_connect_to_peer(&node, &peer);
		transfer(&node, IBV_WR_RDMA_WRITE, KIB);
		peer_signal(&peer);
		peer_receive(&peer, &heir.pid, sizeof(heir.pid));
		qp_prepare_for_death(node.qp);
		post(&node, IBV_WR_SEND, 1, 0, 8);
		peer_kill(&peer);
		expect_status(&node, 1, IBV_WC_RETRY_EXC_ERR);
		peer_kill(&heir);
		close(line);
		node_close(&node);
	}
}

static void work_in_the_inherited_context(struct peer *parent, void *argument)
{
	struct node node = *(struct node *)argument;

	node.channel = made(verbs->create_comp_channel(node.context));
	node_replace_cq(&node, CQ_DEPTH);
	node.mr = region_create(node.pd, KIB, FULL_ACCESS);
	node_connect_to_peer(&node, parent);
	transfer(&node, IBV_WR_RDMA_READ, KIB);
	expect_no_async_event(&node);
	node_close(&node);
}

/* librdmacm opens the device for good when it is first asked for a list. */
TEST(child_takes_over_a_context_that_has_only_a_pd)
{
	if (THREAD_SANITIZER)
		skip();

	struct node bare = { .context = made(context_try_open()), .type = IBV_QPT_RC }, node;

	bare.pd = made(verbs->alloc_pd(bare.context));

	struct peer child = peer_start(work_in_the_inherited_context, &bare);

	node_open(&node, KIB);
	node_connect_to_peer(&node, &child);
	peer_join(&child);
	node_close(&node);
	assert_ok(verbs->dealloc_pd(bare.pd));
	assert_ok(verbs->close_device(bare.context));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(child_opens_the_device_afresh),
		cmocka_unit_test(writes_after_a_fork_reach_the_parent_only),
		cmocka_unit_test(heir_does_not_hide_the_death_of_a_peer),
		cmocka_unit_test(child_takes_over_a_context_that_has_only_a_pd),
	};

	return run_device_tests(argc, argv, tests);
}
