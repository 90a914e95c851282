/* What containers and tight limits do to the device. */
#include "echo.h"

#include "support/container.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SIZE = MIB, OURS = 1, NOBODY = 65534 };

static void run_apart(void (*body)(struct peer *parent, void *argument), void *argument)
{
	struct peer peer = peer_start(body, argument);

	peer_join(&peer);
}

static void use_every_path(void)
{
	for (enum path path = PATH_MAPPED; path <= PATH_PROCESS_VM; path++) {
		struct node a, b;

		expected_path = path; /* picks the kind of memory */
		pair_open(&a, &b, SIZE);
		deliver(&a, &b, 1, SIZE);
		pattern_fill(a.bytes, SIZE, OURS, 0);
		node_settle(&b);
		transfer(&a, IBV_WR_RDMA_WRITE, SIZE);
		node_settle(&b);
		assert_pattern(b.bytes, SIZE, OURS, 0);
		pair_close(&a, &b);
	}
}

static void work_with_full_shm(struct peer *parent, void *unused)
{
	(void)parent;
	(void)unused;
	container_enter(CLONE_NEWNS);
	require(mount("none", "/dev/shm", "tmpfs", 0, "size=64k") == 0, "mount: %m");

	const int filler = open("/dev/shm/filler", O_CREAT | O_WRONLY | O_CLOEXEC, 0600);

	assert_ok(posix_fallocate(filler, 0, 64 * KIB));
	use_every_path();
	assert_ok(unlink("/dev/shm/filler"));
}

TEST(full_dev_shm_does_not_matter)
{
	container_need(CLONE_NEWNS);
	run_apart(work_with_full_shm, NULL);
}

TEST(memory_that_cannot_be_had_is_refused_with_the_cause)
{
	struct node node;

	node_open(&node, KIB);
	assert_refused(adv_device_alloc_mr(node.pd, (size_t)1 << (sizeof(size_t) * 8 - 18), 0),
		       ENOMEM);
	assert_non_null(strstr(adv_device_last_error(), "shared memory"));
	node_close(&node);
}

static void work_under_a_file_size_limit(struct peer *parent, void *unused)
{
	const size_t limit = 16 * MIB;
	struct node node;

	(void)parent;
	(void)unused;
	assert_ok(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ limit, limit }));
	use_every_path();
	node_open(&node, KIB);
	assert_ok(verbs->dereg_mr(made(adv_device_alloc_mr(node.pd, limit, 0))));
	assert_refused(adv_device_alloc_mr(node.pd, limit + 1, 0), EFBIG);
	assert_non_null(strstr(adv_device_last_error(), "ulimit -f"));
	node_close(&node);
}

TEST(file_size_limit_is_named_and_kills_nobody)
{
	run_apart(work_under_a_file_size_limit, NULL);
}

static void work_without_locked_memory(struct peer *parent, void *unused)
{
	(void)parent;
	(void)unused;
	assert_ok(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 0 }));
	/* Root is not bound by the limit. Some sandboxes have no other user. */
	if (geteuid() == 0 && setuid(NOBODY))
		printf("staying root: %m\n");
	use_every_path();
	_exit(0); /* the leak check cannot trace a process that has changed its user */
}

TEST(locked_memory_limit_of_zero_does_not_matter)
{
	run_apart(work_without_locked_memory, NULL);
}

/* Writes its own pattern to the other end, and reads it back. `*side` is 0 or 1. */
static void exchange_as_process_1(struct peer *parent, void *side)
{
	const size_t own = *(size_t *)side, half = SIZE / 2;
	struct node node;

	container_enter(CLONE_NEWPID);
	assert_int_equal(getpid(), 1);
	node_open(&node, SIZE);
	node_connect_to_peer(&node, parent);
	for (uint64_t round = 0; round < 4; round++) {
		pattern_fill(node.bytes + own * half, half, own, round);
		post(&node, IBV_WR_RDMA_WRITE, 1, own * half, half);
		expect_success(&node, 1);
		memset(node.bytes + own * half, 0, half);
		post(&node, IBV_WR_RDMA_READ, 2, own * half, half);
		expect_success(&node, 2);
		assert_pattern(node.bytes + own * half, half, own, round);
	}
	peer_meet(parent);
	node_settle(&node);
	assert_pattern(node.bytes + !own * half, half, !own, 3);
	peer_signal(parent);
	for (;;)
		pause();
}

static void relay(struct peer peers[2], size_t length)
{
	uint8_t words[2][sizeof(struct address)];

	for (size_t i = 0; i < 2; i++)
		peer_receive(&peers[i], words[i], length);
	for (size_t i = 0; i < 2; i++)
		peer_send(&peers[i], words[!i], length);
}

/* Forked twins have their memory at one address, so mistaking one for the other would go through.
 */
TEST(two_processes_with_one_pid_keep_apart_run_after_run)
{
	container_need(CLONE_NEWPID);
	for (int run = 0; run < 2; run++) {
		struct peer twins[2];

		for (size_t side = 0; side < 2; side++)
			twins[side] = peer_start(exchange_as_process_1, &side);
		relay(twins, sizeof(struct address));
		relay(twins, 1);
		relay(twins, 1);
		for (size_t side = 0; side < 2; side++)
			peer_await(&twins[side]);
		for (size_t side = 0; side < 2; side++)
			peer_kill(&twins[side]);
	}
}

static void linger_as_process_1(struct peer *parent, void *type)
{
	container_enter(CLONE_NEWPID);
	linger(parent, type);
}

TEST(peer_in_a_pid_namespace_is_reached_and_its_death_is_seen)
{
	enum ibv_qp_type type = IBV_QPT_RC;
	struct node node;

	container_need(CLONE_NEWPID);

	struct peer peer = peer_start(linger_as_process_1, &type);

	node_open(&node, ECHO_MAX);
	node_connect_to_peer(&node, &peer);
	pattern_fill(node.bytes, ECHO_MAX, OURS, 0);
	transfer(&node, IBV_WR_RDMA_WRITE, ECHO_MAX);
	memset(node.bytes, 0, ECHO_MAX);
	transfer(&node, IBV_WR_RDMA_READ, ECHO_MAX);
	assert_pattern(node.bytes, ECHO_MAX, OURS, 0);
	qp_prepare_for_death(node.qp);
	post(&node, IBV_WR_SEND, 1, 0, 8);
	peer_kill(&peer);
	expect_status(&node, 1, IBV_WC_RETRY_EXC_ERR);
	node_close(&node);
}

/* Also brings the loopback interface up. */
static void add_address(unsigned number)
{
	const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	const struct sockaddr_in address = { .sin_family = AF_INET,
					     .sin_addr.s_addr =
						     htonl(INADDR_LOOPBACK + (number << 8)) };
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };

	assert_ok(ioctl(fd, SIOCSIFFLAGS, &request));
	snprintf(request.ifr_name, sizeof(request.ifr_name), "lo:%u", number);
	memcpy(&request.ifr_addr, &address, sizeof(address));
	assert_ok(ioctl(fd, SIOCSIFADDR, &request));
	close(fd);
}

/* Each index either carries traffic, or is refused at once and by name. Returns how many work. */
static unsigned try_every_gid(enum ibv_qp_type type)
{
	struct ibv_qp_attr attr = connection_defaults();
	struct node a, b;
	unsigned working = 0;

	pair_open_as(&a, &b, type, KIB);
	for (uint32_t index = 0; index <= UINT8_MAX; index++) {
		qp_move(a.qp, IBV_QPS_RESET);
		qp_move(b.qp, IBV_QPS_RESET);
		if (route_through(a.context, index, &attr.ah_attr)) {
			nodes_connect(&a, &b, attr);
			deliver(&a, &b, index, 100);
			working++;
			continue;
		}
		assert_true(index > 0);
		attr.ah_attr.grh.sgid_index = (uint8_t)index;
		attr.qp_state = IBV_QPS_RTR;
		attr.dest_qp_num = b.qp->qp_num;
		qp_advance(a.qp, attr, IBV_QPS_INIT);
		if (type == IBV_QPT_UD)
			assert_refused(verbs->create_ah(a.pd, &attr.ah_attr), EINVAL);
		else
			assert_int_equal(verbs->modify_qp(a.qp, &attr,
							  required_attributes(type, IBV_QPS_RTR)),
					 EINVAL);
		assert_non_null(strcasestr(adv_device_last_error(), "gid"));
	}
	pair_close(&a, &b);
	return working;
}

static void expect_no_route(void)
{
	struct ibv_ah_attr route;
	struct node node;

	node_open(&node, KIB);
	assert_true(route_through(node.context, 0, &route));
	assert_refused(verbs->create_ah(node.pd, &route), ENETUNREACH);
	assert_non_null(strstr(adv_device_last_error(), "no route"));
	node_close(&node);
}

static void try_gids_in_a_namespace(struct peer *parent, void *unused)
{
	enum { ADDRESSES = 5 };

	(void)parent;
	(void)unused;
	container_enter(CLONE_NEWNET);
	if (on_udp()) { /* no interface is up yet */
		expect_no_route();
	} else {
		assert_int_equal(try_every_gid(IBV_QPT_RC), 1);
		assert_int_equal(try_every_gid(IBV_QPT_UD), 1);
	}
	for (unsigned number = 1; number <= ADDRESSES; number++)
		add_address(number);
	for (enum ibv_qp_type type = IBV_QPT_RC; type <= IBV_QPT_UD; type++)
		assert_true(try_every_gid(type) > ADDRESSES);
}

TEST(listed_gids_work_and_others_fail_at_once)
{
	container_need(CLONE_NEWNET);
	run_apart(try_gids_in_a_namespace, NULL);
}

static void linger_as_another_user(struct peer *parent, void *unused)
{
	const bool changed = setuid(NOBODY) == 0 && geteuid() != 0;
	struct node node;

	(void)unused;
	/* The change has cancelled the signal that would end this process with its parent. */
	alarm((unsigned)(TEST_PATIENCE / SECOND));
	peer_send(parent, &changed, sizeof(changed));
	node_open(&node, KIB);
	node_connect(&node, node_address(&node), connection_defaults()); /* takes the UDP port */
	peer_send(parent, &node.remote, sizeof(node.remote));
	for (;;)
		pause();
}

TEST(another_user_is_refused_with_the_cause)
{
	const int to_rtr = required_attributes(IBV_QPT_RC, IBV_QPS_RTR);
	struct ibv_qp_attr attr = connection_defaults();
	struct peer peer = peer_start(linger_as_another_user, NULL);
	struct address theirs;
	struct node node;
	bool changed;

	peer_receive(&peer, &changed, sizeof(changed));
	if (!changed || geteuid() != 0) {
		peer_kill(&peer);
		puts("skipped: only root can start a process of another user");
		skip();
	}
	node_open(&node, KIB);
	peer_receive(&peer, &theirs, sizeof(theirs));
	qp_advance(node.qp, attr, IBV_QPS_INIT);
	attr.qp_state = IBV_QPS_RTR;
	attr.dest_qp_num = theirs.qp_number;
	assert_int_equal(verbs->modify_qp(node.qp, &attr, to_rtr), on_udp() ? EADDRINUSE : EACCES);
	assert_non_null(strstr(adv_device_last_error(),
			       on_udp() ? "another user has UDP port" : "user 65534"));
	peer_kill(&peer);
	node_close(&node);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(full_dev_shm_does_not_matter),
		cmocka_unit_test(memory_that_cannot_be_had_is_refused_with_the_cause),
		cmocka_unit_test(file_size_limit_is_named_and_kills_nobody),
		cmocka_unit_test(locked_memory_limit_of_zero_does_not_matter),
		cmocka_unit_test(two_processes_with_one_pid_keep_apart_run_after_run),
		cmocka_unit_test(peer_in_a_pid_namespace_is_reached_and_its_death_is_seen),
		cmocka_unit_test(listed_gids_work_and_others_fail_at_once),
		cmocka_unit_test(another_user_is_refused_with_the_cause),
	};

	return run_device_tests(argc, argv, tests);
}
