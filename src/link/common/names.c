#include "link/common/names.h"

#include "diagnose/status.h"
#include "util/error.h"
#include "util/fd.h"
#include "util/random.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include <sys/stat.h>

#include <inttypes.h>
#include <unistd.h>

/*
 * Slot 0 holds the special QPs and slot 127 the multicast QPN.
 * The first contexts on a host get a whole slot each, later ones a small block.
 */
enum {
	FIRST_WHOLE = 1 * QPN_BLOCK_MAX,
	FIRST_SMALL = FIRST_SHARED_SLOT * QPN_BLOCK_MAX,
	END_SMALL = (LAST_SLOT + 1) * QPN_BLOCK_MAX,

	SUBJECT_SIZE = 16,
};

struct name names_for(const char *fabric, const char *kind, const void *subject, uint32_t number)
{
	if (!subject)
		return local_name("adverb/%s/%s/%06x", fabric, kind, number);
	return local_name("adverb/%s/%s/%016" PRIx64 "/%06x", fabric, kind,
			  digest_add(DIGEST_START, subject, SUBJECT_SIZE), number);
}

struct name names_for_udp_port(uint16_t port)
{
	return local_name("adverb/udp/%u", port);
}

struct name names_for_control(pid_t pid, uint32_t random)
{
	return local_name(CONTROL_PREFIX "%d-%08x", pid, random);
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

/* Starts at random, so that a dead process's numbers are seldom the next one's. */
static bool bind_any(int fd, const char *fabric, uint32_t first, uint32_t end, uint32_t stride,
		     struct qpn_block *block)
{
	uint32_t blocks = (end - first) / stride;
	uint32_t start = (uint32_t)(random_u64() % blocks);

	for (uint32_t i = 0; i < blocks; i++) {
		*block = names_block_of(first + (start + i) % blocks * stride);

		struct name name = name_of(fabric, *block);

		if (bind(fd, &name.any, name.length) == 0)
			return true;
		if (errno != EADDRINUSE)
			break;
	}
	return false;
}

int names_claim(const char *fabric, enum block_size size, struct qpn_block *block)
{
	int fd = local_open(SOCK_SEQPACKET);

	if (fd < 0 ||
	    (size == BLOCK_ANY &&
	     bind_any(fd, fabric, FIRST_WHOLE, FIRST_SMALL, QPN_BLOCK_MAX, block)) ||
	    bind_any(fd, fabric, FIRST_SMALL, END_SMALL,
		     size == BLOCK_ANY ? QPN_BLOCK_MIN : QPN_BLOCK_MAX, block))
		return fd;
	fd_close(&fd);
	if (errno == EADDRINUSE)
		return fail(ENOMEM, "every block of QP numbers in fabric '%s' is taken", fabric);
	return fail(errno, "cannot claim QP numbers with an abstract Unix socket: %m");
}

bool names_is_claimed(const char *fabric, struct qpn_block block)
{
	const struct name name = name_of(fabric, block);
	int fd = local_bind(&name, SOCK_SEQPACKET);

	if (fd < 0)
		return fd == -EADDRINUSE;
	fd_close(&fd);
	return false;
}

int names_dial(const char *fabric, struct qpn_block block)
{
	const struct name name = name_of(fabric, block);

	return local_connect(&name);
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
