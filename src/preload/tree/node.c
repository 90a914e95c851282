/* Opening and examining nodes. Files and folders open as sealed memfds, which need no record. */
#include "preload/libc/cm_device.h"
#include "preload/libc/symbols.h"
#include "preload/tree/entries.h"
#include "util/random.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* A folder's descriptor holds this and its path, behind its file position. */
#define FOLDER_MARK "adverb folder "

enum { SYSFS_BLOCK = 4096 };

static int refuse(int code)
{
	errno = code;
	return -1;
}

static int open_text(const char *text, mode_t mode, int whence, int flags)
{
	int fd = memfd_create("adverb-sysfs",
			      MFD_ALLOW_SEALING | (flags & O_CLOEXEC ? MFD_CLOEXEC : 0));

	if (fd < 0)
		return -1;
	if (pwrite(fd, text, strlen(text), 0) >= 0 && lseek(fd, 0, whence) >= 0 &&
	    fchmod(fd, mode) == 0 &&
	    fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) == 0)
		return fd;

	int code = errno;

	close(fd);
	return refuse(code);
}

static int open_file(const struct node *node, int flags)
{
	char value[NODE_TEXT_MAX], line[NODE_TEXT_MAX + 1];
	const struct entry *entry = node->entry;

	if (entry->describe) {
		struct facts facts;

		/* A name that is no number gives GID 0, which always exists. */
		if (facts_read(node->device,
			       (uint32_t)strtoul(strrchr(node->path, '/') + 1, NULL, 10),
			       &facts) < 0)
			return -1;
		entry->describe(&facts, value);
	}
	snprintf(line, sizeof(line), "%s\n", entry->describe ? value : entry->text);
	return open_text(line, 0444, SEEK_SET, flags);
}

static int open_folder(const struct node *node, int flags)
{
	char text[sizeof(FOLDER_MARK) + NODE_PATH_MAX];

	snprintf(text, sizeof(text), FOLDER_MARK "%s", node->path);
	return open_text(text, S_ISVTX | 0444, SEEK_END, flags);
}

int node_open(const struct node *node, int flags)
{
	bool writing = (flags & O_ACCMODE) != O_RDONLY;

	if (!node->entry)
		return refuse(flags & O_CREAT ? EACCES : node->error);
	if ((flags & O_CREAT) && (flags & O_EXCL))
		return refuse(EEXIST);
	if (S_ISDIR(node->mode))
		return writing ? refuse(EISDIR) : open_folder(node, flags);
	if (flags & O_DIRECTORY)
		return refuse(ENOTDIR);
	if (S_ISREG(node->mode))
		return writing ? refuse(EACCES) : open_file(node, flags);
	if (strcmp(node->path, CM_DEVICE_PATH) == 0)
		return cm_device_open(flags);
	/* Programs open the verbs device only to see that they may. */
	return open("/dev/null", flags & (O_ACCMODE | O_CLOEXEC | O_NONBLOCK));
}

bool node_find_below(int folder, const char *path, struct node *node)
{
	char text[sizeof(FOLDER_MARK) + 2 * NODE_PATH_MAX];
	int saved_errno = errno;
	size_t length = strlen(path);
	/* Only a memfd has seals, and reading any other descriptor might take something from it. */
	ssize_t got = path[0] != '/' && length < NODE_PATH_MAX && fcntl(folder, F_GET_SEALS) > 0
			      ? pread(folder, text, sizeof(FOLDER_MARK) + NODE_PATH_MAX - 1, 0)
			      : -1;

	errno = saved_errno;
	if (got <= 0)
		return false;
	text[got] = '/';
	memcpy(text + got + 1, path, length + 1);

	const char *whole = skip_prefix(text, FOLDER_MARK);

	return whole && node_find(whole, node);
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
		.st_size = S_ISREG(node->mode) ? SYSFS_BLOCK : 0,
		.st_blksize = SYSFS_BLOCK,
	};
	return 0;
}

int node_access(const struct node *node, int wanted)
{
	if (!node->entry)
		return refuse(node->error);
	return (mode_t)wanted & ~(node->mode & S_IRWXO) ? refuse(EACCES) : 0;
}
