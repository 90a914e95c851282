/* Opening and examining nodes. */
#include "preload/libc/cm_device.h"
#include "preload/tree/entries.h"
#include "preload/tree/stand_in.h"
#include "util/compiler.h"
#include "util/random.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { SYSFS_BLOCK = 4096, STAT_BLOCK = 512 };

/* Spares other programs a look at each descriptor that they rewind. */
static _Atomic bool has_opened_live_file;

static int refuse(int code)
{
	errno = code;
	return -1;
}

static int describe(const struct node *node, char value[NODE_TEXT_MAX])
{
	const struct entry *entry = node->entry;
	struct facts facts;
	uint64_t count;

	if (entry->is_counter) {
		const int error = adv_device_inspect_counter(node->device, entry->counter, &count);

		if (error)
			return refuse(error);
		snprintf(value, NODE_TEXT_MAX, "%" PRIu64, count);
		return 0;
	}
	/* A name that is no number gives GID 0, which always exists. */
	if (facts_read(node->device, (uint32_t)strtoul(strrchr(node->path, '/') + 1, NULL, 10),
		       &facts) < 0)
		return -1;
	entry->describe(&facts, value);
	return 0;
}

static int open_file(const struct node *node, int flags)
{
	char value[NODE_TEXT_MAX], line[NODE_TEXT_MAX + 1];
	const char *text = node->entry->text;

	if (!text) {
		has_opened_live_file = true;
		if (describe(node, value) < 0)
			return -1;
	}
	snprintf(line, sizeof(line), "%s\n", text ? text : value);
	return stand_in_open(node, line, flags);
}

int node_open(const struct node *node, int flags)
{
	bool writing = (flags & O_ACCMODE) != O_RDONLY;

	if (!node->entry)
		return refuse(flags & O_CREAT ? EACCES : node->error);
	if ((flags & O_CREAT) && (flags & O_EXCL))
		return refuse(EEXIST);
	if (S_ISDIR(node->mode))
		return writing ? refuse(EISDIR) : stand_in_open(node, "", flags);
	if (flags & O_DIRECTORY)
		return refuse(ENOTDIR);
	if (flags & O_PATH)
		return stand_in_open(node, "", flags);
	if (S_ISLNK(node->mode))
		return refuse(ELOOP);
	if (S_ISREG(node->mode))
		return writing ? refuse(EACCES) : open_file(node, flags);
	if (strcmp(node->path, CM_DEVICE_PATH) == 0)
		return cm_device_open(flags);
	/* Programs open the verbs device only to see that they may. */
	return open("/dev/null", flags & (O_ACCMODE | O_CLOEXEC | O_NONBLOCK));
}

COLD static void reopen(int fd)
{
	struct node node;

	if (!node_of(fd, &node) || !S_ISREG(node.mode) || node.entry->text)
		return;

	const int fresh = open_file(&node, O_CLOEXEC);

	if (fresh < 0)
		return;
	syscall(SYS_lseek, fresh, syscall(SYS_lseek, fd, 0, SEEK_CUR), SEEK_SET);
	dup3(fresh, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
	close(fresh);
}

void node_refresh(int fd)
{
	const int saved = errno;

	if (has_opened_live_file && fcntl(fd, F_GET_SEALS) > 0)
		reopen(fd);
	errno = saved;
}

ssize_t node_read_link(const struct node *node, char *target, size_t size)
{
	char text[NODE_TEXT_MAX];

	if (!S_ISLNK(node->mode))
		return refuse(node->entry ? EINVAL : node->error);
	pattern_expand(node->entry->text, node->device, strrchr(node->path, '/') + 1, text);
	size = strnlen(text, size);
	memcpy(target, text, size);
	return (ssize_t)size;
}

static off_t size_of(const struct node *node)
{
	char target[NODE_TEXT_MAX];

	if (S_ISLNK(node->mode))
		return node_read_link(node, target, sizeof(target));
	return S_ISREG(node->mode) ? SYSFS_BLOCK : 0;
}

int node_stat(const struct node *node, struct stat *status)
{
	if (!node->entry)
		return refuse(node->error);
	*status = (struct stat){
		.st_ino = digest_add(DIGEST_START, node->path, strlen(node->path)) >> 1,
		.st_mode = node->mode,
		.st_nlink = 1,
		.st_rdev = makedev(node->entry->major, node->entry->minor + (unsigned)node->device),
		.st_size = size_of(node),
		.st_blksize = SYSFS_BLOCK,
		/*
		 * With no blocks, cp would take the rest of the size for a hole, and pad its copy.
		 */
		.st_blocks = size_of(node) / STAT_BLOCK,
	};
	return 0;
}

int node_access(const struct node *node, int wanted)
{
	if (!node->entry)
		return refuse(node->error);
	return (mode_t)wanted & ~(node->mode & S_IRWXO) ? refuse(EACCES) : 0;
}

int node_enter(const struct node *node)
{
	if (!S_ISDIR(node->mode))
		return refuse(node->entry ? ENOTDIR : node->error);
	return stand_in_enter(node);
}
