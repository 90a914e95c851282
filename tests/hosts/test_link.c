/* The RoCEv2 link on real sockets that misbehave. Run by on_udp.sh. */
#include "device/traffic.h"
#include "link/common/settings.h"
#include "link/roce/core/packet.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SIZE = 64 * KIB };

/* The flood that this thread meets: each of its reads brings as many packets as it can take. */
static _Thread_local struct {
	int socket;
	uint32_t size, reads;
	uint8_t bytes[PACKET_MAX];
} flood;

static void add_to_flood(long packets)
{
	const struct sockaddr_in to = { .sin_family = AF_INET,
					.sin_port = htons(ROCE_UDP_PORT),
					.sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

	for (long i = 0; i < packets; i++)
		sendto(flood.socket, flood.bytes, flood.size, 0, (const struct sockaddr *)&to,
		       sizeof(to));
}

/* Stands in for libc's. Every caller's six arguments are passed on, whether it gave them or not. */
EXPORT __attribute__((no_sanitize("address"))) long syscall(long sysno, ...)
{
	static long (*_Atomic real)(long, ...);
	long arguments[6];
	va_list list;

	va_start(list, sysno);
	for (size_t i = 0; i < ARRAY_SIZE(arguments); i++)
		arguments[i] = va_arg(list, long);
	va_end(list);
	if (!real)
		real = __extension__(long (*)(long, ...)) dlsym(RTLD_NEXT, "syscall");
	if (sysno == SYS_recvmmsg && flood.size) {
		flood.reads++;
		add_to_flood(arguments[2]);
	}
	return real(sysno, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4],
		    arguments[5]);
}

TEST(endless_flood_neither_prolongs_a_poll_nor_stops_timeouts)
{
	struct node a, b;
	struct ibv_wc wc;

	pair_open(&a, &b, SIZE);
	qp_set_timeout(a.qp, 14, 0);
	qp_move(b.qp, IBV_QPS_RESET);

	const struct packet stray = { .service = SERVICE_UC,
				      .qpn = a.qp->qp_num,
				      .length = PAYLOAD_MAX };
	const int64_t deadline = clock_after(TEST_PATIENCE);

	flood.socket = socket(AF_INET, SOCK_DGRAM, 0);
	packet_encode(&stray, flood.bytes);
	flood.size = packet_size(&stray);
	post(&a, IBV_WR_RDMA_WRITE, 1, 0, 8);
	for (flood.reads = 0; !completion_take(a.cq, &wc); flood.reads = 0) {
		assert_in_range(flood.reads, 0, 8);
		assert_true(clock_now() < deadline);
	}
	flood.size = 0;
	close(flood.socket);
	assert_int_equal(wc.status, IBV_WC_RETRY_EXC_ERR);
	pair_close(&a, &b);
}

/* The kernel then refuses GSO with EINVAL, as gVisor does. */
static void forbid_gso(void)
{
	for (int fd = 0; fd < 1024; fd++)
		setsockopt(fd, SOL_SOCKET, SO_NO_CHECK, &(int){ 1 }, sizeof(int));
}

TEST(burst_that_the_kernel_refuses_goes_as_single_packets)
{
	struct node a, b;

	pair_open_as(&a, &b, IBV_QPT_UC, SIZE); /* nothing is sent again */
	forbid_gso();
	for (uint64_t id = 1; id <= 3; id++)
		deliver(&a, &b, id, SIZE / 4);
	assert_int_equal(device_counter(b.context, "dropped_bad_icrc"), 0);
	pair_close(&a, &b);
}

static void run_ip(const char *commands)
{
	// NOLINTNEXTLINE(cert-env33-c)
	FILE *batch = popen("unset LD_PRELOAD; ip -batch -", "w");

	require(batch && fputs(commands, batch) >= 0 && pclose(batch) == 0, "ip failed");
}

TEST(work_too_wide_for_a_narrowed_route_fails_without_a_timeout)
{
	struct ibv_qp_attr attr = connection_defaults();
	struct node writer[2], reader[2];

	attr.path_mtu = IBV_MTU_4096;
	attr.timeout = 0; /* none */
	pair_open_apart(&writer[0], &writer[1], SIZE);
	pair_open_apart(&reader[0], &reader[1], SIZE);
	nodes_connect(&writer[0], &writer[1], attr);
	nodes_connect(&reader[0], &reader[1], attr);
	run_ip("link set lo mtu 1500\n");
	post(&reader[0], IBV_WR_RDMA_READ, 1, 0, SIZE - 4000);
	expect_status(&reader[0], 1, IBV_WC_REM_OP_ERR);
	post(&writer[0], IBV_WR_RDMA_WRITE, 1, 0, 1400);
	post(&writer[0], IBV_WR_RDMA_WRITE, 2, 0, SIZE - 4000);
	expect_success(&writer[0], 1);
	expect_status(&writer[0], 2, IBV_WC_RETRY_EXC_ERR);
	assert_non_null(strstr(adv_device_qp_failure(writer[0].qp), "too narrow"));
	run_ip("link set lo mtu 65536\n");
	pair_close(&writer[0], &writer[1]);
	pair_close(&reader[0], &reader[1]);
}

static int gid_index_of(const struct node *node, const char *address)
{
	struct ibv_gid_entry entry;
	union ibv_gid gid;

	assert_int_equal(inet_pton(AF_INET6, address, &gid), 1);
	for (int index = 0; index <= UINT8_MAX; index++)
		if (verbs->query_gid_ex(node->context, PORT, (uint32_t)index, &entry, 0) == 0 &&
		    gid_equals(&entry.gid, &gid))
			return index;
	return -1;
}

static void expect_gid_change(const struct node *node)
{
	struct ibv_async_event event;

	assert_true(becomes_readable(node->context->async_fd, TEST_PATIENCE));
	assert_ok(verbs->get_async_event(node->context, &event));
	assert_int_equal(event.event_type, IBV_EVENT_GID_CHANGE);
	assert_int_equal(event.element.port_num, PORT);
	verbs->ack_async_event(&event);
}

TEST(addresses_come_and_go_and_the_others_keep_their_indices)
{
	struct node early, late;

	node_open(&early, SIZE);

	const int loopback = gid_index_of(&early, "::ffff:127.0.0.1");

	run_ip("address add 203.0.113.1/24 dev wire\n");
	expect_gid_change(&early);
	run_ip("address add 192.0.2.1/24 dev wire\n");

	const int first = gid_index_of(&early, "::ffff:203.0.113.1");
	const int second = gid_index_of(&early, "::ffff:192.0.2.1");
	struct ibv_qp_attr attr = connection_defaults();

	assert_true(first > loopback && second > first);
	expect_gid_change(&early);
	run_ip("address del 203.0.113.1/24 dev wire\n");
	expect_gid_change(&early);
	node_open(&late, SIZE);
	assert_int_equal(gid_index_of(&early, "::ffff:203.0.113.1"), -1);
	assert_int_equal(gid_index_of(&late, "::ffff:192.0.2.1"), second);
	assert_int_equal(gid_index_of(&late, "::ffff:127.0.0.1"), loopback);
	assert_true(route_through(early.context, (uint32_t)second, &attr.ah_attr));
	nodes_connect(&early, &late, attr);
	deliver(&early, &late, 1, SIZE);
	attr.ah_attr.grh.sgid_index = (uint8_t)first;
	assert_refused(verbs->create_ah(early.pd, &attr.ah_attr), EINVAL);
	pair_close(&early, &late);
	run_ip("address del 192.0.2.1/24 dev wire\n");
}

TEST(among_too_many_addresses_those_with_a_subnet_get_gids)
{
	char commands[16 * KIB] = "", *at = commands;
	struct node node;

	for (int i = 0; i < 300; i++)
		at += sprintf(at, "address add 10.96.%d.%d/32 dev wire\n", i / 100, i % 100);
	sprintf(at, "address add 192.0.2.1/24 dev wire\n");
	run_ip(commands);
	node_open(&node, SIZE);
	assert_true(gid_index_of(&node, "::ffff:10.96.2.0") > 200);
	assert_int_equal(gid_index_of(&node, "::ffff:10.96.2.99"), -1);
	assert_true(gid_index_of(&node, "::ffff:192.0.2.1") > 200);
	assert_true(gid_index_of(&node, "::ffff:127.0.0.1") > 200);
	node_close(&node);
	run_ip("address flush dev wire to 10.96.0.0/16\naddress del 192.0.2.1/24 dev wire\n");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(endless_flood_neither_prolongs_a_poll_nor_stops_timeouts),
		cmocka_unit_test(burst_that_the_kernel_refuses_goes_as_single_packets),
		cmocka_unit_test(work_too_wide_for_a_narrowed_route_fails_without_a_timeout),
		cmocka_unit_test(addresses_come_and_go_and_the_others_keep_their_indices),
		cmocka_unit_test(among_too_many_addresses_those_with_a_subnet_get_gids),
	};

	return run_device_tests(argc, argv, tests);
}
