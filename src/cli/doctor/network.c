/* What traffic between hosts depends on. */
#include "cli/doctor/trials.h"
#include "device/inspect.h"
#include "util/fd.h"
#include "util/infiniband.h"
#include "util/local.h"
#include "util/number.h"
#include "util/roce_adapter.h"
#include "util/words.h"

#include <errno.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum { BUFFER_WANTED = 4 * MIB, SEGMENT = 1024, SEGMENTS = 4 };

/* Returns 0, or the errno of binding. */
static int try_binding(uint16_t port)
{
	const struct sockaddr_in anywhere = { .sin_family = AF_INET, .sin_port = htons(port) };
	const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	const int error = fd < 0 || bind(fd, (const struct sockaddr *)&anywhere, sizeof(anywhere))
				  ? errno
				  : 0;

	if (fd >= 0)
		close(fd);
	return error;
}

/* The processes that share a port listen under this name, for newcomers. */
static bool is_held_by_our_fabric(uint16_t port)
{
	const char *fabric = variable_value("ADVERB_FABRIC");
	const struct name name =
		local_name("adverb/%s/udp/%06x", fabric ? fabric : "default", port);
	int fd = local_connect(&name);
	pid_t holder;
	const bool is_ours = fd >= 0 && local_check_user(fd, &holder) == 0;

	fd_close(&fd);
	return is_ours;
}

void try_udp_port(struct diagnosis *diagnosis)
{
	uint64_t number = ROCE_UDP_PORT;

	variable_number("ADVERB_UDP_PORT", 1, UINT16_MAX, &number);

	const uint16_t port = (uint16_t)number;
	char cause[256];

	if (roce_adapter_explain(NULL, port, cause, sizeof(cause))) {
		conclude(diagnosis, GRADE_WARNING, "%s", cause);
		diagnosis->cure = "for the software device, give every host the same other port "
				  "with --udp-port or ADVERB_UDP_PORT";
		return;
	}
	if (is_held_by_our_fabric(port)) {
		conclude(diagnosis, GRADE_OK, "%u is shared by this user's processes", port);
		return;
	}
	errno = try_binding(port);
	if (errno == 0) {
		conclude(diagnosis, GRADE_OK,
			 "%u is free; firewalls between hosts must let it pass", port);
		return;
	}
	conclude(diagnosis, GRADE_WARNING,
		 "%u cannot be bound (%m), so other hosts are out of reach", port);
	diagnosis->cure =
		"end the user, fabric or Soft-RoCE that has it, or give every host the same "
		"other port with --udp-port or ADVERB_UDP_PORT";
}

void try_socket_buffers(struct diagnosis *diagnosis)
{
	const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	int bytes = BUFFER_WANTED;
	socklen_t size = sizeof(bytes);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, size) ||
	    getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, &size))
		bytes = 0;
	if (fd >= 0)
		close(fd);
	bytes /= 2; /* the kernel doubles it, for its bookkeeping */
	if (bytes >= BUFFER_WANTED) {
		conclude(diagnosis, GRADE_OK, "a socket can have %d KiB", bytes / KIB);
		return;
	}
	conclude(diagnosis, GRADE_WARNING,
		 "a socket can have only %d KiB, which limits bandwidth between hosts",
		 bytes / KIB);
	diagnosis->cure = "run: sysctl net.core.rmem_max=4194304 net.core.wmem_max=4194304";
}

void try_mtu(struct diagnosis *diagnosis)
{
	struct adv_device_facts facts;
	char interface[IF_NAMESIZE] = "lo";

	if (adv_device_inspect(0, 0, &facts)) {
		conclude(diagnosis, GRADE_WARNING, "it is unknown, since the device does not open");
		diagnosis->cure = "see the first finding";
		return;
	}
	if_indextoname(facts.gid.ndev_ifindex, interface);
	conclude(diagnosis, facts.port.active_mtu == IBV_MTU_4096 ? GRADE_OK : GRADE_WARNING,
		 "packets on %s, the interface of GID 0, carry up to %u bytes", interface,
		 mtu_bytes(facts.port.active_mtu));
	if (diagnosis->grade != GRADE_OK)
		diagnosis->cure =
			"give programs that path MTU between hosts; for 4096, raise the MTU "
			"of every host and switch to 4200 or more";
}

/* To itself, on loopback. Returns how many bytes come in one piece, or -1 with errno set. */
static ssize_t send_burst(int fd)
{
	struct sockaddr_in self = { .sin_family = AF_INET,
				    .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct sockaddr *address = (struct sockaddr *)&self;
	struct pollfd arrival = { fd, POLLIN, 0 };
	const int segment = SEGMENT, on = 1;
	char bytes[SEGMENTS * SEGMENT] = "";
	socklen_t size = sizeof(self);

	if (fd < 0 || setsockopt(fd, SOL_UDP, UDP_SEGMENT, &segment, sizeof(segment)) ||
	    setsockopt(fd, SOL_UDP, UDP_GRO, &on, sizeof(on)) || bind(fd, address, size) ||
	    getsockname(fd, address, &size) ||
	    sendto(fd, bytes, sizeof(bytes), 0, address, size) < 0)
		return -1;
	poll(&arrival, 1, 1000);
	return recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT);
}

void try_gso(struct diagnosis *diagnosis)
{
	const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool wanted = true;

	variable_switch("ADVERB_GSO", &wanted);
	errno = EOPNOTSUPP;
	if (!wanted) {
		conclude(diagnosis, GRADE_WARNING,
			 "ADVERB_GSO turns it off, which costs bandwidth");
		diagnosis->cure = "unset ADVERB_GSO";
	} else if (send_burst(fd) == SEGMENTS * SEGMENT) {
		conclude(diagnosis, GRADE_OK, "bursts of packets are sent and received whole");
	} else {
		conclude(diagnosis, GRADE_WARNING,
			 "a burst of packets does not cross loopback whole: %m");
		diagnosis->cure =
			"bring the interface lo up, and use Linux 5.0 or later; or else set "
			"ADVERB_GSO=off";
	}
	if (fd >= 0)
		close(fd);
}
