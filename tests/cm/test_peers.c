/* Peers that die, stall, fork, talk nonsense or call in crowds. */
#include "cm/core/message.h"
#include "cm/rig.h"
#include "support/census.h"
#include "support/peer.h"
#include "support/prng.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define HOST "127.0.0.1"

enum { PORT = 7471, NOBODY = 65534 };

enum heir { NO_HEIR, FORKED_HEIR, CLONED_HEIR };

/* The heir lives until the test's end of the peer's socket closes. */
static void leave_heir(struct peer *parent, enum heir heir)
{
	struct pollfd hang_up = { .fd = parent->fd };

	if (heir == NO_HEIR ||
	    (heir == FORKED_HEIR ? fork() : syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) != 0)
		return;
	syscall(SYS_ppoll, &hang_up, 1, NULL, NULL, 0);
	syscall(SYS_exit_group, 0);
}

/* Ends with one connection each way, and one request that it has not answered. */
static void be_victim(struct peer *parent, void *heir)
{
	rig_open(NULL);
	listen_on(RDMA_PS_TCP, HOST, PORT + 1);
	peer_meet(parent);
	call(HOST, PORT);
	confirm();
	answer();
	expect(servers, RDMA_CM_EVENT_ESTABLISHED);
	peer_signal(parent);
	expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST);
	leave_heir(parent, *(enum heir *)heir);
	peer_signal(parent);
	peer_await(parent);
}

static void check_death(enum heir heir)
{
	struct peer victim = peer_start(be_victim, &heir);

	listen_on(RDMA_PS_TCP, HOST, PORT);
	peer_meet(&victim);

	struct rdma_cm_id *server = answer();

	expect(servers, RDMA_CM_EVENT_ESTABLISHED);

	struct rdma_cm_id *client = call(HOST, PORT + 1);

	confirm();
	peer_await(&victim);
	call(HOST, PORT + 1);
	peer_await(&victim);

	int heirs_lifeline = dup(victim.fd);

	peer_kill(&victim);
	assert_ptr_equal(expect(servers, RDMA_CM_EVENT_DISCONNECTED).id, server);
	assert_ptr_equal(expect(clients, RDMA_CM_EVENT_DISCONNECTED).id, client);
	assert_int_equal(expect(clients, RDMA_CM_EVENT_REJECTED).status, REJECT_CONSUMER);
	assert_works(rdma_disconnect(client));
	call(HOST, PORT + 1);
	assert_int_equal(expect(clients, RDMA_CM_EVENT_REJECTED).status, REJECT_NO_LISTENER);
	if (heir == NO_HEIR)
		listen_on(RDMA_PS_TCP, HOST, PORT + 1);
	close(heirs_lifeline);
}

TEST(a_killed_process_disconnects_its_peers_and_frees_its_ports)
{
	check_death(NO_HEIR);
}

TEST(a_forked_child_does_not_hide_the_death)
{
	check_death(FORKED_HEIR);
}

TEST(nor_does_a_child_that_libc_never_saw)
{
	check_death(CLONED_HEIR);
}

static void reject_and_exit(struct peer *parent, __attribute__((unused)) void *argument)
{
	rig_open(NULL);
	listen_on(RDMA_PS_TCP, HOST, PORT);
	peer_signal(parent);
	assert_works(rdma_reject(expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST).id, "bye", 4));
	_exit(0);
}

TEST(last_words_arrive_before_the_death)
{
	struct peer peer = peer_start(reject_and_exit, NULL);

	peer_await(&peer);
	call(HOST, PORT);
	assert_string_equal(expect(clients, RDMA_CM_EVENT_REJECTED).data, "bye");
	peer_join(&peer);
}

static void tamper_and_call(__attribute__((unused)) struct peer *parent, void *inherited)
{
	assert_fails(rdma_destroy_id(inherited), EACCES);
	rig_open(NULL);
	assert_fails(bind_to(new_id(servers, RDMA_PS_TCP), "0.0.0.0", PORT), EADDRNOTAVAIL);
	_exit(0);
}

TEST(a_child_cannot_disturb_its_parents_ids)
{
	listen_on(RDMA_PS_TCP, HOST, PORT);

	struct rdma_cm_id *client = call(HOST, PORT);

	answer();

	struct peer child = peer_start(tamper_and_call, client);

	peer_join(&child);
	confirm();
	expect(servers, RDMA_CM_EVENT_ESTABLISHED);
}

static void only_listen(struct peer *parent, __attribute__((unused)) void *argument)
{
	rig_open(NULL);
	listen_on(RDMA_PS_TCP, HOST, PORT);
	listen_on(RDMA_PS_UDP, HOST, PORT);
	peer_signal(parent);
	peer_await(parent);
}

TEST(a_stopped_peer_times_out)
{
	struct peer peer = peer_start(only_listen, NULL);

	peer_await(&peer);
	peer_stop(&peer);
	call(HOST, PORT);
	assert_int_equal(expect(clients, RDMA_CM_EVENT_UNREACHABLE).status, -ETIMEDOUT);
	assert_works(rdma_connect(aim_at(RDMA_PS_UDP, HOST, PORT), NULL));
	assert_int_equal(expect(clients, RDMA_CM_EVENT_UNREACHABLE).status, -ETIMEDOUT);
	peer_kill(&peer);
}

TEST(a_request_that_nobody_answers_times_out)
{
	listen_on(RDMA_PS_TCP, HOST, PORT);
	call(HOST, PORT);
	assert_int_equal(expect(clients, RDMA_CM_EVENT_UNREACHABLE).status, -ETIMEDOUT);
}

TEST(requests_beyond_the_backlog_get_in_later)
{
	struct rdma_cm_id *listener = new_id(servers, RDMA_PS_TCP);
	struct rdma_cm_id *callers[] = { aim_at(RDMA_PS_TCP, HOST, PORT),
					 aim_at(RDMA_PS_TCP, HOST, PORT),
					 aim_at(RDMA_PS_TCP, HOST, PORT) };

	assert_works(bind_to(listener, HOST, PORT));
	assert_works(rdma_listen(listener, 1));
	for (size_t i = 0; i < ARRAY_SIZE(callers); i++)
		assert_works(rdma_connect(callers[i], &(struct rdma_conn_param){ .qp_num = 2 }));
	expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST);
	expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST);
	await_event(servers);
	destroy_id(listener);
	assert_int_equal(expect(clients, RDMA_CM_EVENT_REJECTED).status, REJECT_CONSUMER);
}

enum { CROWD = 1000 };

static void serve_crowd(struct peer *parent, __attribute__((unused)) void *argument)
{
	struct rdma_cm_id *requests[CROWD];

	rig_open(NULL);
	listen_on(RDMA_PS_TCP, HOST, PORT);
	peer_signal(parent);
	for (int i = 0; i < CROWD; i++)
		requests[i] = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	for (int i = 0; i < CROWD; i++) {
		uint32_t qpn = ntohs(rdma_get_dst_port(requests[i])) + (uint32_t)ANSWER_QPN_OFFSET;

		assert_works(rdma_accept(requests[i], &(struct rdma_conn_param){ .qp_num = qpn }));
	}
	for (int i = 0; i < CROWD; i++)
		expect(servers, RDMA_CM_EVENT_ESTABLISHED);
	peer_await(parent);
	rig_close(NULL);
}

TEST(a_thousand_connections_need_few_descriptors)
{
	struct peer peer = peer_start(serve_crowd, NULL);
	bool port_used[UINT16_MAX + 1] = { false };

	aim_at(RDMA_PS_TCP, HOST, PORT); /* opens the device */

	unsigned before = census_take().descriptors;

	peer_await(&peer);
	peer_stop(&peer); /* so that the requests overflow the socket */
	for (int i = 0; i < CROWD; i++) {
		uint16_t port = port_of(call(HOST, PORT));

		assert_false(port_used[port]);
		port_used[port] = true;
	}
	peer_continue(&peer);
	for (int i = 0; i < CROWD; i++)
		confirm();
	assert_in_range(census_take().descriptors, before, before + 32);
	peer_signal(&peer);
	for (int i = 0; i < CROWD; i++)
		expect(clients, RDMA_CM_EVENT_DISCONNECTED);
	peer_join(&peer);
}

static int dial_own_wildcard(void)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	int length = snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1,
			      "adverb/%s/cm/in/106%04x/ipv4", getenv("ADVERB_FABRIC"), PORT);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	assert_works(connect(fd, (const void *)&name,
			     (socklen_t)(sizeof(name.sun_family) + 1 + (size_t)length)));
	return fd;
}

static ssize_t await_bytes(int fd, uint8_t mad[CM_MAD_SIZE])
{
	struct pollfd watch = { .fd = fd, .events = POLLIN };

	assert_int_equal(poll(&watch, 1, (int)(TEST_PATIENCE / MILLISECOND)), 1);
	return recv(fd, mad, CM_MAD_SIZE, 0);
}

TEST(nonsense_ends_only_the_line_that_carried_it)
{
	struct prng prng = prng_seeded();
	struct cm_message message;
	uint8_t mad[2 * CM_MAD_SIZE];

	listen_on(RDMA_PS_TCP, "0.0.0.0", PORT);
	call(HOST, PORT);
	answer();

	int fd = dial_own_wildcard();

	for (uint32_t round = 1; round <= 500; round++) {
		message = (struct cm_message){ .type = prng_between(&prng, CM_MRA, CM_DREP) };
		cm_encode(&message, mad);
		prng_fill(&prng, mad + 24, CM_MAD_SIZE - 24);
		assert_int_equal(send(fd, mad, CM_MAD_SIZE, 0), CM_MAD_SIZE);

		/* For the right port, from and to addresses that are none of this host's. */
		message = (struct cm_message){ .type = CM_REQ,
					       .sender_id = round,
					       .service_id = 0x01060000 + PORT,
					       .path.mtu = IBV_MTU_1024,
					       .private_data = { [1] = round % 2 ? 0x40 : 0x90,
								 [32] = 203,
								 [34] = 113,
								 [35] = 77 } };
		cm_encode(&message, mad);
		assert_int_equal(send(fd, mad, CM_MAD_SIZE, 0), CM_MAD_SIZE);
		do
			assert_true(cm_decode(mad, (size_t)await_bytes(fd, mad), &message));
		while (message.receiver_id != round);
		assert_int_equal(message.reason, REJECT_NO_LISTENER);
	}
	assert_int_equal(send(fd, mad, sizeof(mad), 0), sizeof(mad));
	assert_int_equal(await_bytes(fd, mad), 0);
	close(fd);
	confirm();
	expect(servers, RDMA_CM_EVENT_ESTABLISHED);
}

static void intrude(struct peer *parent, __attribute__((unused)) void *argument)
{
	uint8_t mad[CM_MAD_SIZE];

	peer_await(parent);
	assert_works(seteuid(NOBODY));
	assert_int_equal(await_bytes(dial_own_wildcard(), mad), 0);
	rig_open(NULL);
	call(HOST, PORT);
	assert_int_equal(expect(clients, RDMA_CM_EVENT_REJECTED).status, REJECT_NO_LISTENER);
	_exit(0);
}

TEST(another_user_finds_no_listener)
{
	struct peer stranger = peer_start(intrude, NULL);

	listen_on(RDMA_PS_TCP, "0.0.0.0", PORT);
	peer_signal(&stranger);
	peer_join(&stranger);
	assert_false(has_event(servers));
}

static void live_in_another_fabric(struct peer *parent, __attribute__((unused)) void *argument)
{
	char longest[65];

	snprintf(longest, sizeof(longest), "%64s", getenv("ADVERB_FABRIC"));
	setenv("ADVERB_FABRIC", longest, 1);
	rig_open(NULL);
	peer_await(parent);
	call(HOST, PORT);
	assert_int_equal(expect(clients, RDMA_CM_EVENT_REJECTED).status, REJECT_NO_LISTENER);
	listen_on(RDMA_PS_TCP, HOST, PORT);
	call(HOST, PORT);
	answer();
	rig_close(NULL);
}

TEST(fabrics_have_their_own_ports)
{
	struct peer stranger = peer_start(live_in_another_fabric, NULL);

	listen_on(RDMA_PS_TCP, HOST, PORT);
	peer_signal(&stranger);
	peer_join(&stranger);
	assert_false(has_event(servers));
}

static bool have_pidfd(void)
{
	int pidfd = (int)syscall(SYS_pidfd_open, getpid(), 0);

	return pidfd >= 0 && close(pidfd) == 0;
}

static bool can_change_user(void)
{
	return geteuid() == 0 && seteuid(NOBODY) == 0 && seteuid(0) == 0;
}

struct scenario {
	CMUnitTestFunction body;
	const char *timeout_ms;
	bool (*possible)(void);
};

static void play(__attribute__((unused)) struct peer *parent, void *argument)
{
	const struct scenario *scenario = argument;
	char fabric[64];

	snprintf(fabric, sizeof(fabric), "%s-%d", getenv("ADVERB_FABRIC"), getpid());
	setenv("ADVERB_FABRIC", fabric, 1);
	if (scenario->timeout_ms)
		setenv("ADVERB_CM_TIMEOUT_MS", scenario->timeout_ms, 1);
	rig_open(NULL);
	scenario->body(NULL);
	rig_close(NULL);
}

/* librdmacm keeps its device context for good, and a forked peer could not use it. */
static void run_in_new_process(void **state)
{
	const struct scenario *scenario = *state;

	if (scenario->possible && !scenario->possible())
		skip();

	struct peer process = peer_start(play, *state);

	peer_join(&process);
}

// clang-format off
#define APART(name, ...) \
	{ #name, run_in_new_process, NULL, NULL, &(struct scenario){ .body = (name), __VA_ARGS__ } }
// clang-format on

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		APART(a_killed_process_disconnects_its_peers_and_frees_its_ports),
		APART(a_forked_child_does_not_hide_the_death),
		APART(nor_does_a_child_that_libc_never_saw, .possible = have_pidfd),
		APART(last_words_arrive_before_the_death),
		APART(a_child_cannot_disturb_its_parents_ids),
		APART(a_stopped_peer_times_out, .timeout_ms = "2"),
		APART(a_request_that_nobody_answers_times_out, .timeout_ms = "2"),
		APART(requests_beyond_the_backlog_get_in_later, .timeout_ms = "250"),
		APART(a_thousand_connections_need_few_descriptors),
		APART(nonsense_ends_only_the_line_that_carried_it),
		APART(another_user_finds_no_listener, .possible = can_change_user),
		APART(fabrics_have_their_own_ports),
	};

	return run_test_program(argc, argv, tests);
}
