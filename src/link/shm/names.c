#include "link/shm/names.h"

#include "util/error.h"
#include "util/fd.h"
#include "util/random.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/*
 * A QPN's top 7 bits are its slot. Slot 0 holds the special QPs and slot 127 the multicast QPN.
 * The first contexts on a host get a whole slot each, later ones a small block.
 */
enum {
	FIRST_WHOLE = 1 * QPN_BLOCK_MAX,
	FIRST_SMALL = 96 * QPN_BLOCK_MAX,
	END_SMALL = 127 * QPN_BLOCK_MAX,
	SMALL_BLOCK = 2048,
};

struct name {
	union {
		struct sockaddr any;
		struct sockaddr_un local;
	};
	socklen_t length;
};

static struct name name_of(const char *fabric, struct qpn_block block)
{
	struct name name = { .local.sun_family = AF_UNIX };
	int length = snprintf(name.local.sun_path + 1, sizeof(name.local.sun_path) - 1,
			      "adverb/%s/qp/%06x", fabric, block.first);

	name.length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
	return name;
}

struct qpn_block names_block_of(uint32_t qpn)
{
	uint32_t count = qpn < FIRST_SMALL ? QPN_BLOCK_MAX : SMALL_BLOCK;

	return (struct qpn_block){ qpn & ~(count - 1), count };
}

static int open_socket(void)
{
	int fd = fd_own(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

	return fd >= 0 ? fd : fail(errno, "cannot open a Unix socket: %m");
}

/* Starts at random, so that a dead process's numbers are seldom the next one's. */
static bool bind_any(int fd, const char *fabric, uint32_t first, uint32_t end,
		     struct qpn_block *block)
{
	uint32_t size = names_block_of(first).count, blocks = (end - first) / size;
	uint32_t start = (uint32_t)(random_u64() % blocks);

	for (uint32_t i = 0; i < blocks; i++) {
		*block = names_block_of(first + (start + i) % blocks * size);

		struct name name = name_of(fabric, *block);

		if (bind(fd, &name.any, name.length) == 0)
			return true;
		if (errno != EADDRINUSE)
			break;
	}
	return false;
}

int names_claim(const char *fabric, struct qpn_block *block)
{
	int fd = open_socket();

	if (fd < 0)
		return fd;
	if ((bind_any(fd, fabric, FIRST_WHOLE, FIRST_SMALL, block) ||
	     bind_any(fd, fabric, FIRST_SMALL, END_SMALL, block)) &&
	    listen(fd, SOMAXCONN) == 0)
		return fd;
	fd_close(&fd);
	if (errno == EADDRINUSE)
		return fail(ENOMEM, "every block of QP numbers in fabric '%s' is taken", fabric);
	return fail(errno, "cannot claim QP numbers with an abstract Unix socket: %m");
}

int names_dial(const char *fabric, struct qpn_block block)
{
	struct name name = name_of(fabric, block);
	int fd = open_socket();

	if (fd < 0 || connect(fd, &name.any, name.length) == 0)
		return fd;
	fd_close(&fd);
	if (errno == ECONNREFUSED)
		return -ECONNREFUSED;
	return fail(errno, "cannot reach the owner of QP numbers from %#x: %m", block.first);
}

uint64_t names_domain(const char *fabric)
{
	uint64_t digest = digest_add(DIGEST_START, fabric, strlen(fabric) + 1);
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	char host[256] = "";
	struct stat netns;

	if (fd < 0 || read(fd, host, sizeof(host)) <= 0)
		gethostname(host, sizeof(host));
	if (fd >= 0)
		close(fd);
	digest = digest_add(digest, host, sizeof(host));
	if (stat("/proc/thread-self/ns/net", &netns) == 0)
		digest = digest_add(digest, &netns.st_ino, sizeof(netns.st_ino));
	return digest;
}
