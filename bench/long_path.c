/*
 * A long path between two network namespaces, for kernels without netem. Each gets a TUN interface
 * named "wire", and every packet takes DELAY to cross, give or take JITTER, which reorders them.
 * As with netem, a TCP segment that is yet to be cut to the MTU counts as one packet.
 */
#include "pair.h"
#include "util/clock.h"
#include "util/number.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/queue.h>
#include <unistd.h>

#define TICK (100 * MICROSECOND)

enum { TICKS = 4096, DELAY_MAX_US = 100000, PACKET_MAX = 65 * KIB, BURST = 64 };

struct packet {
	STAILQ_ENTRY(packet) next;
	int to;
	size_t length;
	char bytes[];
};

/* By the tick at which they arrive. */
static STAILQ_HEAD(, packet) in_flight[TICKS];

static int open_wire(const char *network)
{
	struct ifreq request = { .ifr_name = "wire",
				 .ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR };

	enter_network(network);

	const int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0 || ioctl(fd, TUNSETIFF, &request) ||
	    ioctl(fd, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6))
		err(EXIT_FAILURE, "cannot make a TUN interface in %s", network);
	return fd;
}

static void take_packets(int from, int to, int64_t earliest, int64_t spread)
{
	static char bytes[PACKET_MAX];
	static unsigned short seed[3];
	ssize_t length;

	for (int i = 0; i < BURST && (length = read(from, bytes, sizeof(bytes))) > 0; i++) {
		struct packet *packet = malloc(sizeof(*packet) + (size_t)length);
		const int64_t arrival = earliest + nrand48(seed) % (spread + 1);

		if (!packet)
			err(EXIT_FAILURE, "malloc");
		*packet = (struct packet){ .to = to, .length = (size_t)length };
		memcpy(packet->bytes, bytes, packet->length);
		STAILQ_INSERT_TAIL(&in_flight[arrival / TICK % TICKS], packet, next);
	}
}

static void deliver(int64_t tick)
{
	for (struct packet *packet; (packet = STAILQ_FIRST(&in_flight[tick % TICKS]));) {
		/* An interface that is not up yet refuses it. */
		if (write(packet->to, packet->bytes, packet->length) < 0 && errno != EIO)
			err(EXIT_FAILURE, "cannot deliver a packet");
		STAILQ_REMOVE_HEAD(&in_flight[tick % TICKS], next);
		free(packet);
	}
}

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(EXIT_FAILURE, "usage: long_path NAMESPACE NAMESPACE DELAY_US JITTER_US");

	const unsigned delay = number_argument(argv[3], DELAY_MAX_US);
	const int64_t jitter = number_argument(argv[4], delay) * MICROSECOND;
	const struct timespec pause = clock_timespec(TICK);
	struct pollfd ends[] = { { open_wire(argv[1]), POLLIN, 0 },
				 { open_wire(argv[2]), POLLIN, 0 } };

	for (size_t i = 0; i < TICKS; i++)
		STAILQ_INIT(&in_flight[i]);
	for (int64_t tick = clock_now() / TICK;;) {
		ppoll(ends, 2, &pause, NULL);

		const int64_t now = clock_now();

		for (; tick < now / TICK; tick++)
			deliver(tick);
		for (int i = 0; i < 2; i++)
			if (ends[i].revents)
				take_packets(ends[i].fd, ends[!i].fd,
					     now + delay * MICROSECOND - jitter, 2 * jitter);
	}
}
