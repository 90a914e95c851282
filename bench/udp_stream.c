/* The ceiling for RoCEv2: bursts of packets its size, with GSO and GRO and nothing else. */
#include "pair.h"
#include "util/clock.h"
#include "util/number.h"

#include <arpa/inet.h>
#include <err.h>
#include <netinet/udp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define MEASURING_TIME (500 * MILLISECOND)

/* The window is small enough that the receiver's socket drops nothing. */
enum { PORT = 7471, ROCE_OVERHEAD = 16, BURST_MAX = 65000, WINDOW_BURSTS = 2 };

struct progress {
	atomic_ullong received;
	atomic_bool ended;
};

static char buffer[BURST_MAX];

static void set_option(int socket, int name, int value)
{
	if (setsockopt(socket, SOL_UDP, name, &value, sizeof(value)) < 0)
		err(EXIT_FAILURE, "setsockopt");
}

static void receive_all(int socket, struct progress *progress)
{
	while (!progress->ended) {
		ssize_t got = recv(socket, buffer, sizeof(buffer), MSG_DONTWAIT);

		if (got > 0)
			progress->received += (size_t)got;
	}
}

static void send_for_a_while(int socket, unsigned packet, struct progress *progress)
{
	const size_t burst = (size_t)(BURST_MAX / packet) * packet;
	const int64_t start = clock_now();
	int64_t took = 0;

	for (uint64_t sent = 0; took < MEASURING_TIME; took = clock_now() - start) {
		if (sent - progress->received >= WINDOW_BURSTS * burst)
			continue;
		if (send(socket, buffer, burst, 0) != (ssize_t)burst)
			err(EXIT_FAILURE, "send");
		sent += burst;
	}
	printf("{\"bytes_per_second\": %f}\n", (double)progress->received * SECOND / (double)took);
	progress->ended = true;
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(PORT) };

	if (argc != 6 || inet_pton(AF_INET, argv[4], &address.sin_addr) != 1)
		errx(EXIT_FAILURE, "usage: udp_stream CPU CPU NAMESPACE ITS_ADDRESS PATH_MTU");

	const unsigned packet = number_argument(argv[5], 4 * KIB) + ROCE_OVERHEAD;
	struct progress *progress = mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE,
					 MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (progress == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");

	const struct pair pair = pair_start(argv + 1);

	if (!pair.leads)
		enter_network(argv[3]);

	const int fd = socket(AF_INET, SOCK_DGRAM, 0);
	const struct sockaddr *name = (const struct sockaddr *)&address;

	if (fd < 0 ||
	    (pair.leads ? connect(fd, name, sizeof(address)) : bind(fd, name, sizeof(address))) < 0)
		err(EXIT_FAILURE, "a socket for %s", argv[4]);
	set_option(fd, UDP_SEGMENT, (int)packet);
	set_option(fd, UDP_GRO, true);
	pair_meet(&pair);
	if (pair.leads)
		send_for_a_while(fd, packet, progress);
	else
		receive_all(fd, progress);
	pair_finish(&pair);
	return EXIT_SUCCESS;
}
