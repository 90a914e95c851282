/* What only the RoCEv2 link has: packets from anyone, and one port for all. Run by on_udp.sh. */
#include "link/common/settings.h"
#include "link/roce/core/icrc.h"
#include "link/roce/core/packet.h"
#include "support/prng.h"
#include "traffic.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SIZE = 4 * KIB, FORGER_PORT = 5000, FIRST_PSN = 0xfffff0 };

static struct sockaddr_in loopback(uint16_t port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

static void send_raw(const void *bytes, size_t size)
{
	const struct sockaddr_in from = loopback(FORGER_PORT), to = loopback(ROCE_UDP_PORT);
	const int fd = socket(AF_INET, SOCK_DGRAM, 0);

	assert_ok(bind(fd, (const struct sockaddr *)&from, sizeof(from)));
	assert_int_equal(sendto(fd, bytes, size, 0, (const struct sockaddr *)&to, sizeof(to)),
			 size);
	close(fd);
}

struct forgery {
	uint32_t size;
	uint8_t bytes[2 * PACKET_MAX];
};

static struct forgery forge(struct packet packet)
{
	const union ibv_gid gid = gid_from_ipv4(loopback(0).sin_addr);
	const struct ip_info ip = { gid, gid, .source_port = FORGER_PORT, .port = ROCE_UDP_PORT };
	struct forgery forgery = { .size = packet_size(&packet) };

	memset(packet_encode(&packet, forgery.bytes), 0xee, packet.length);
	icrc_seal(&ip, forgery.bytes, forgery.size);
	return forgery;
}

static void await_count(const struct node *node, const char *counter, uint64_t count)
{
	const int64_t deadline = clock_now() + TEST_PATIENCE;

	while (device_counter(node->context, counter) < count) {
		require(clock_now() < deadline, "%s does not move", counter);
		pause_for(50 * MICROSECOND);
	}
}

static void expect_counted(const struct node *node, const char *counter, struct forgery forgery)
{
	const uint64_t before = device_counter(node->context, counter);

	send_raw(forgery.bytes, forgery.size);
	await_count(node, counter, before + 1);
}

static struct packet first_write_to(const struct node *node)
{
	return (struct packet){ .operation = OP_WRITE_ONLY,
				.qpn = node->qp->qp_num,
				.psn = FIRST_PSN,
				.key = node->mr->rkey,
				.address = (uintptr_t)node->bytes,
				.total = 8,
				.length = 8 };
}

TEST(bad_packets_are_counted_and_change_nothing)
{
	struct node a, b;

	pair_open(&a, &b, SIZE);
	pattern_fill(b.bytes, SIZE, 1, 0);

	const struct packet good = first_write_to(&b);
	struct forgery forgery = forge(good);
	struct packet packet = good;

	for (forgery.size = BTH_SIZE; forgery.size < packet_size(&good) - good.length;
	     forgery.size++)
		expect_counted(&b, "dropped_malformed", forgery);
	forgery.size = sizeof(forgery.bytes);
	expect_counted(&b, "dropped_malformed", forgery);
	forgery = forge(good);
	forgery.bytes[forgery.size - 1 - ICRC_SIZE] ^= 1;
	expect_counted(&b, "dropped_bad_icrc", forgery);
	packet.qpn ^= 1;
	expect_counted(&b, "dropped_misaddressed", forge(packet));
	packet = good;
	packet.service = SERVICE_UC;
	expect_counted(&b, "dropped_misaddressed", forge(packet));
	packet = good;
	packet.psn += 100;
	expect_counted(&b, "dropped_out_of_sequence", forge(packet));
	assert_pattern(b.bytes, SIZE, 1, 0);

	deliver(&a, &b, 1, SIZE);
	pattern_fill(b.bytes, SIZE, 1, 0);
	expect_counted(&b, "duplicates", forge(good));
	assert_pattern(b.bytes, SIZE, 1, 0);
	deliver(&a, &b, 2, SIZE);
	pair_close(&a, &b);
}

TEST(acknowledgement_behind_other_packets_saves_a_send_from_the_flush)
{
	for (uint32_t ahead = 1; ahead <= 64; ahead *= 2) {
		struct node a, b;

		pair_open(&a, &b, SIZE);
		deliver(&a, &b, 1, 8);
		post_receive(&b, 2, 0, 8);

		struct packet stray = first_write_to(&a);

		stray.service = SERVICE_UC;

		const struct forgery forgery = forge(stray);

		assert_true(
			stays_empty(&a)); /* while it polls, the engine leaves the socket to it */
		post(&a, IBV_WR_SEND, 2, 0, 8);
		for (uint32_t i = 0; i < ahead; i++)
			send_raw(forgery.bytes, forgery.size);
		expect_success(&b, 2);
		qp_move(b.qp, IBV_QPS_ERR); /* sends the acknowledgement, if it was kept back */
		qp_move(a.qp, IBV_QPS_ERR);
		expect_success(&a, 2);
		pair_close(&a, &b);
	}
}

static uint32_t edgy_length(struct prng *prng)
{
	static const uint32_t lengths[] = { 0, 8, 8, KIB, KIB, KIB + 4, 2 * KIB, SIZE };

	return lengths[prng_below(prng, ARRAY_SIZE(lengths))];
}

TEST(no_request_reaches_past_its_key)
{
	struct prng prng = prng_seeded();
	unsigned refused = 0;
	struct node a, b;

	pair_open(&a, &b, (size_t)3 * SIZE);
	pattern_fill(b.bytes, (size_t)3 * SIZE, 1, 0);

	struct ibv_mr *middle = region_register(b.pd, b.bytes + SIZE, SIZE, FULL_ACCESS);

	for (int round = 0; round < 1000; round++) {
		struct packet packet = first_write_to(&b);

		qp_move(b.qp, IBV_QPS_RESET);
		node_connect(&b, node_address(&a), connection_defaults());
		assert_ok(try_receive(&b, 1, piece_of(middle, SIZE - KIB, KIB)));
		packet.key = middle->rkey;
		for (; packet.psn < FIRST_PSN + 3; packet.psn++) {
			packet.operation = (uint8_t)prng_below(&prng, OP_COUNT);
			packet.address = (uintptr_t)middle->addr - KIB + KIB * prng_below(&prng, 6);
			packet.length = prng_one_in(&prng, 4) ? 0 : edgy_length(&prng);
			packet.total = edgy_length(&prng);
			packet.operands[0] = 1;
			expect_counted(&b, "packets_received", forge(packet));
		}
		refused += qp_state(b.qp) == IBV_QPS_ERR;
	}
	assert_true(refused > 0);
	assert_true(pattern_mismatch(b.bytes + SIZE, SIZE, 1, SIZE) < SIZE);
	assert_pattern(b.bytes, SIZE, 1, 0);
	assert_pattern(b.bytes + (size_t)2 * SIZE, SIZE, 1, (size_t)2 * SIZE);
	qp_move(b.qp, IBV_QPS_RESET);
	assert_ok(verbs->dereg_mr(middle));
	pair_close(&a, &b);
}

/* Takes the port when told to, and then checks its own connection whenever told to. */
static void share_the_port(struct peer *parent, void *unused)
{
	struct node a, b;

	(void)unused;
	peer_await(parent);
	pair_open(&a, &b, SIZE);
	for (uint64_t id = 1;; id++) {
		deliver(&a, &b, id, SIZE);
		peer_signal(parent);
		peer_await(parent);
	}
}

static void expect_working(struct peer *peer)
{
	peer_signal(peer);
	peer_await(peer);
}

TEST(sharers_of_the_port_come_stop_and_die_unnoticed)
{
	struct peer peers[5];

	for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
		peers[i] = peer_start(share_the_port, NULL);
	expect_working(&peers[0]);
	expect_working(&peers[1]);
	peer_stop(&peers[0]); /* the one that bound it */
	expect_working(&peers[1]);
	expect_working(&peers[2]);
	peer_kill(&peers[1]);
	expect_working(&peers[2]);
	peer_continue(&peers[0]);
	expect_working(&peers[0]);
	peer_kill(&peers[0]);
	expect_working(&peers[3]);
	expect_working(&peers[2]);
	peer_kill(&peers[2]);
	peer_kill(&peers[3]);
	expect_working(&peers[4]);
	peer_kill(&peers[4]);
}

static struct peer *_Atomic told_of_the_delay;

/* Stands in for libc's, to hold up a process that has bound the port and not yet shared it. */
EXPORT int setsockopt(int fd, int level, int optname, const void *optval, socklen_t optlen)
{
	struct peer *parent = told_of_the_delay;

	if (parent && level == SOL_SOCKET && optname == SO_ATTACH_REUSEPORT_CBPF) {
		peer_signal(parent);
		peer_await(parent);
	}
	return (int)syscall(SYS_setsockopt, fd, level, optname, optval, optlen);
}

static struct peer *_Atomic held_binder;

/* Stands in for libc's. A newcomer naps once its first try to join the port has failed. */
EXPORT int nanosleep(const struct timespec *requested_time, struct timespec *remaining)
{
	struct peer *binder = atomic_exchange(&held_binder, NULL);

	if (binder)
		peer_signal(binder);
	return (int)syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, requested_time, remaining);
}

static void bind_the_port_slowly(struct peer *parent, void *unused)
{
	struct node a, b;

	(void)unused;
	told_of_the_delay = parent;
	pair_open(&a, &b, SIZE);
	peer_await(parent);
	pair_close(&a, &b);
}

TEST(newcomer_waits_for_a_process_that_is_still_binding_the_port)
{
	struct peer peer = peer_start(bind_the_port_slowly, NULL);
	struct node a, b;

	peer_await(&peer);
	held_binder = &peer;
	pair_open(&a, &b, SIZE);
	assert_null(held_binder);
	deliver(&a, &b, 1, SIZE);
	peer_signal(&peer);
	peer_join(&peer);
	pair_close(&a, &b);
}

TEST(more_contexts_than_sockets_all_get_their_packets)
{
	static struct node nodes[55][2];
	struct rlimit files;

	assert_ok(getrlimit(RLIMIT_NOFILE, &files));
	files.rlim_cur = files.rlim_max;
	assert_ok(setrlimit(RLIMIT_NOFILE, &files));
	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++)
		pair_open(&nodes[i][0], &nodes[i][1], SIZE);
	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
		deliver(&nodes[i][0], &nodes[i][1], 1, SIZE);
		deliver(&nodes[i][1], &nodes[i][0], 2, SIZE);
	}
	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++)
		pair_close(&nodes[i][0], &nodes[i][1]);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sharers_of_the_port_come_stop_and_die_unnoticed),
		cmocka_unit_test(newcomer_waits_for_a_process_that_is_still_binding_the_port),
		cmocka_unit_test(bad_packets_are_counted_and_change_nothing),
		cmocka_unit_test(acknowledgement_behind_other_packets_saves_a_send_from_the_flush),
		cmocka_unit_test(no_request_reaches_past_its_key),
		cmocka_unit_test(more_contexts_than_sockets_all_get_their_packets),
	};

	return run_device_tests(argc, argv, tests);
}
