#include "msg/core/guard.h"

#include "msg/base/cancellation.h"
#include "util/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	/* So many guarded accesses cost about what a look at /proc does. */
	USES_BEFORE_LOOKING = 256,
	PIPE_STEP = 4096, /* any pipe holds this much */
};

/* A line of /proc/self/maps: "start-end perms offset device inode". */
struct mapping {
	uintptr_t start, end;
	bool is_plain; /* private, anonymous and readable */
	bool is_writable;
};

static struct mapping read_mapping(char *line)
{
	struct mapping mapping = { .start = strtoul(line, &line, 16) };

	mapping.end = strtoul(line + 1, &line, 16);

	const char *permissions = line + 1, *inode = permissions;

	for (int field = 0; field < 3 && inode; field++)
		inode = strchr(inode + 1, ' ');
	mapping.is_plain = inode && permissions[0] == 'r' && permissions[3] == 'p' &&
			   strtoul(inode, NULL, 10) == 0;
	mapping.is_writable = inode && permissions[1] == 'w';
	return mapping;
}

static bool is_plain_memory(const struct adv_mem *region)
{
	const bool writes = region->access & (ADV_REMOTE_WRITE | ADV_REMOTE_ATOMIC);
	uintptr_t at = (uintptr_t)region->base, end = at + region->length;
	FILE *maps = fopen("/proc/self/maps", "re");
	char *line = NULL;
	size_t room = 0;

	while (maps && at < end && getline(&line, &room, maps) > 0) {
		const struct mapping mapping = read_mapping(line);

		if (mapping.end <= at)
			continue;
		if (mapping.start > at || !mapping.is_plain || (writes && !mapping.is_writable))
			break;
		at = mapping.end;
	}
	free(line);
	if (maps)
		fclose(maps);
	return at >= end;
}

static void note_use(struct adv_mem *region)
{
	if (++region->guarded_uses != USES_BEFORE_LOOKING)
		return;

	const int cancellation = cancellation_disable();

	region->is_plain = is_plain_memory(region);
	cancellation_restore(cancellation);
}

/* For sandboxes that forbid process_vm_readv(). */
static bool copy_through_pipe(uint8_t *to, const uint8_t *from, size_t length)
{
	const int cancellation = cancellation_disable();
	int ends[2] = { -1, -1 };
	bool copied = pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0;

	for (size_t done = 0; copied && done < length; done += PIPE_STEP) {
		const size_t step = min_u64(length - done, PIPE_STEP);

		copied = write(ends[1], from + done, step) == (ssize_t)step &&
			 read(ends[0], to + done, step) == (ssize_t)step;
	}
	for (size_t i = 0; i < ARRAY_SIZE(ends) && ends[i] >= 0; i++)
		close(ends[i]);
	cancellation_restore(cancellation);
	return copied;
}

/* The region is the "local" side, which the kernel does not pin, so any memory will do. */
NOINLINE bool guard_copy(struct adv_mem *region, uint8_t *inside, uint8_t *outside, size_t length,
			 bool writes)
{
	const struct iovec local = { inside, length }, remote = { outside, length };
	const ssize_t copied =
		(writes ? process_vm_readv : process_vm_writev)(gettid(), &local, 1, &remote, 1, 0);
	const bool is_forbidden = copied < 0 && errno != EFAULT;

	note_use(region);
	if (is_forbidden)
		return writes ? copy_through_pipe(inside, outside, length)
			      : copy_through_pipe(outside, inside, length);
	return copied == (ssize_t)length;
}

/* Has the kernel add zero to a word, atomically. */
static bool takes_a_write(const uint8_t *byte)
{
	uint32_t nobody_waits;

	return syscall(SYS_futex, &nobody_waits, FUTEX_WAKE_OP_PRIVATE, 0, 0,
		       (uintptr_t)byte / sizeof(uint32_t) * sizeof(uint32_t),
		       FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 1)) >= 0 ||
	       errno != EFAULT;
}

NOINLINE bool guard_probe(struct adv_mem *region, uint8_t *inside, size_t length)
{
	note_use(region);
	return takes_a_write(inside) && (length <= WORD_SIZE || takes_a_write(inside + length - 1));
}
