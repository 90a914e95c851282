#include "link/names.h"

#include "diagnose/status.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/random.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include <sys/stat.h>

#include <inttypes.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * Slot 0 holds the special QPs and slot 127 the multicast QPN.
 * The first contexts on a host get a whole slot each, later ones a small block.
 */
enum {
	FIRST_WHOLE = 1 * QPN_BLOCK_MAX,
	FIRST_SMALL = FIRST_SHARED_SLOT * QPN_BLOCK_MAX,
	END_SMALL = 127 * QPN_BLOCK_MAX,

	SUBJECT_SIZE = 16,
};

PRINTF_LIKE(1, 2) static struct name make_name(const char *format, ...)
{
	struct name name = { .local.sun_family = AF_UNIX };
	va_list args;

	va_start(args, format);

	int length =
		vsnprintf(name.local.sun_path + 1, sizeof(name.local.sun_path) - 1, format, args);

	va_end(args);
	name.length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
	return name;
}

struct name names_for(const char *fabric, const char *kind, const void *subject, uint32_t number)
{
	if (!subject)
		return make_name("adverb/%s/%s/%06x", fabric, kind, number);
	return make_name("adverb/%s/%s/%016" PRIx64 "/%06x", fabric, kind,
			 digest_add(DIGEST_START, subject, SUBJECT_SIZE), number);
}

struct name names_for_udp_port(uint16_t port)
{
	return make_name("adverb/udp/%u", port);
}

struct name names_for_control(pid_t pid, uint32_t random)
{
	return make_name(CONTROL_PREFIX "%d-%08x", pid, random);
}

static struct name name_of(const char *fabric, struct qpn_block block)
{
	return names_for(fabric, "qp", NULL, block.first);
}

struct qpn_block names_block_of(uint32_t qpn)
{
	uint32_t count = qpn < FIRST_SMALL ? QPN_BLOCK_MAX : QPN_BLOCK_MIN;

	return (struct qpn_block){ qpn & ~(count - 1), count };
}

bool names_next_block(struct qpn_block *block)
{
	*block = names_block_of(max_u32(block->first + block->count, FIRST_WHOLE));
	return block->first < END_SMALL;
}

int names_open(int type)
{
	int fd = fd_own(socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

	return fd >= 0 ? fd : fail(errno, "cannot open a Unix socket: %m");
}

int names_bind(const struct name *name, int type)
{
	int fd = names_open(type);

	if (fd < 0 || bind(fd, &name->any, name->length) == 0)
		return fd;
	fd_close(&fd);
	return errno == EADDRINUSE ? -EADDRINUSE
				   : fail(errno, "cannot bind an abstract Unix socket: %m");
}

int names_connect(const struct name *name)
{
	int fd = names_open(SOCK_SEQPACKET);

	/* Not through libc, where it is a cancellation point. */
	if (fd < 0 || syscall(SYS_connect, fd, &name->any, name->length) == 0)
		return fd;
	fd_close(&fd);
	return errno == ECONNREFUSED
		       ? -ECONNREFUSED
		       : fail(errno, "cannot reach the owner of %s: %m", name->local.sun_path + 1);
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
	int fd = names_open(SOCK_SEQPACKET);

	if (fd < 0 || bind_any(fd, fabric, FIRST_WHOLE, FIRST_SMALL, block) ||
	    bind_any(fd, fabric, FIRST_SMALL, END_SMALL, block))
		return fd;
	fd_close(&fd);
	if (errno == EADDRINUSE)
		return fail(ENOMEM, "every block of QP numbers in fabric '%s' is taken", fabric);
	return fail(errno, "cannot claim QP numbers with an abstract Unix socket: %m");
}

bool names_is_claimed(const char *fabric, struct qpn_block block)
{
	const struct name name = name_of(fabric, block);
	int fd = names_bind(&name, SOCK_SEQPACKET);

	if (fd < 0)
		return fd == -EADDRINUSE;
	fd_close(&fd);
	return false;
}

int names_dial(const char *fabric, struct qpn_block block)
{
	const struct name name = name_of(fabric, block);

	return names_connect(&name);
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
