/* The RoCEv2 link on real sockets that misbehave. Run by on_udp.sh. */
#include "device/traffic.h"
#include "link/roce/core/packet.h"
#include "link/settings.h"

#include <dlfcn.h>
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

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(endless_flood_neither_prolongs_a_poll_nor_stops_timeouts),
	};

	return run_device_tests(argc, argv, tests);
}
