#include "preload/libc/cm_device.h"
#include "preload/libc/hook.h"
#include "preload/tree/stand_in.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

/* Whether the kernel's answer about `fd` gives away what stands in for one of our nodes. */
static bool stands_in(int fd, mode_t mode, nlink_t links, struct node *node)
{
	if (cm_device_owns(fd))
		return node_find(AT_FDCWD, CM_DEVICE_PATH, 0, node);
	return (fd == AT_FDCWD ? stand_in_may_be_folder(fd) : stand_in_may_be(mode, links)) &&
	       node_of(fd, node);
}

/* Takes and returns the result of a call that examined `path` from `fd`, or `fd` itself. */
static int disguise(int result, int fd, const char *path, struct stat *status)
{
	struct node node;

	if (result == 0 && (!path || !*path) &&
	    stands_in(fd, status->st_mode, status->st_nlink, &node))
		return node_stat(&node, status);
	return result;
}

/* Before glibc 2.33 the headers called functions with a leading version number instead. */
#define OLD_PARAMETERS(...) int version, __VA_ARGS__
#define OLD_ARGUMENTS(...) version, __VA_ARGS__
#define NEW_PARAMETERS(...) __VA_ARGS__
#define NEW_ARGUMENTS(...) __VA_ARGS__

#define PATH_HOOK(BY, name, age) \
	HOOK(int, name, age##_PARAMETERS(const char *path, struct stat *status)) \
	{ \
		return BY(path, node_stat(&node, status), \
			  NEXT(name)(age##_ARGUMENTS(node.real, status))); \
	}

#define DESCRIPTOR_HOOK(name, age) \
	HOOK(int, name, age##_PARAMETERS(int fd, struct stat *status)) \
	{ \
		return disguise(NEXT(name)(age##_ARGUMENTS(fd, status)), fd, NULL, status); \
	}

#define AT_HOOK(name, age) \
	HOOK(int, name, \
	     age##_PARAMETERS(int fd, const char *path, struct stat *status, int flags)) \
	{ \
		return BY_PATH_AT( \
			fd, path, flags, node_stat(&node, status), \
			disguise(NEXT(name)(age##_ARGUMENTS(fd, node.real, status, flags)), fd, \
				 path, status)); \
	}

#if __GLIBC_PREREQ(2, 33)
PATH_HOOK(BY_PATH, stat, NEW)
PATH_HOOK(BY_PATH, stat64, NEW)
PATH_HOOK(BY_LINK, lstat, NEW)
PATH_HOOK(BY_LINK, lstat64, NEW)
DESCRIPTOR_HOOK(fstat, NEW)
DESCRIPTOR_HOOK(fstat64, NEW)
AT_HOOK(fstatat, NEW)
AT_HOOK(fstatat64, NEW)
#endif
PATH_HOOK(BY_PATH, __xstat, OLD)
PATH_HOOK(BY_PATH, __xstat64, OLD)
PATH_HOOK(BY_LINK, __lxstat, OLD)
PATH_HOOK(BY_LINK, __lxstat64, OLD)
DESCRIPTOR_HOOK(__fxstat, OLD)
DESCRIPTOR_HOOK(__fxstat64, OLD)
AT_HOOK(__fxstatat, OLD)
AT_HOOK(__fxstatat64, OLD)

static int node_statx(const struct node *node, struct statx *extended)
{
	struct stat status;

	if (node_stat(node, &status) < 0)
		return -1;
	*extended = (struct statx){ .stx_mask = STATX_BASIC_STATS,
				    .stx_blksize = (uint32_t)status.st_blksize,
				    .stx_nlink = (uint32_t)status.st_nlink,
				    .stx_mode = (uint16_t)status.st_mode,
				    .stx_ino = status.st_ino,
				    .stx_size = (uint64_t)status.st_size,
				    .stx_blocks = (uint64_t)status.st_blocks,
				    .stx_rdev_major = major(status.st_rdev),
				    .stx_rdev_minor = minor(status.st_rdev) };
	return 0;
}

HOOK(int, statx, int fd, const char *path, int flags, unsigned mask, struct statx *status)
{
	int result = BY_PATH_AT(fd, path, flags, node_statx(&node, status),
				NEXT(statx)(fd, node.real, flags, mask, status));
	struct node itself;

	if (result == 0 && (!path || !*path) &&
	    stands_in(fd, status->stx_mode, status->stx_nlink, &itself))
		return node_statx(&itself, status);
	return result;
}
