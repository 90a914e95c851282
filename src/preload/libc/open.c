#include "preload/libc/hook.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The argument after `flags`, which callers pass only when it is needed. */
#define MODE_AFTER(flags) \
	({ \
		va_list rest; \
		mode_t given = 0; \
		va_start(rest, flags); \
		if (((flags)&O_CREAT) || ((flags)&O_TMPFILE) == O_TMPFILE) \
			given = va_arg(rest, mode_t); \
		va_end(rest); \
		given; \
	})

static int at_flags(int open_flags)
{
	return open_flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0;
}

static FILE *open_stream(const struct node *node, const char *mode)
{
	int access = strchr(mode, '+') ? O_RDWR : mode[0] == 'r' ? O_RDONLY : O_WRONLY;
	int fd = node_open(node, access | (strchr(mode, 'e') ? O_CLOEXEC : 0));
	FILE *stream = fd < 0 ? NULL : fdopen(fd, mode);

	if (fd >= 0 && !stream)
		close(fd);
	return stream;
}

/* The names that end in _2 are what _FORTIFY_SOURCE calls. */
#define OPEN_HOOKS(open, open_2, openat, openat_2, fopen) \
	HOOK(int, open, const char *path, int flags, ...) \
	{ \
		return BY_PATH_AT(AT_FDCWD, path, at_flags(flags), node_open(&node, flags), \
				  NEXT(open)(node.real, flags, MODE_AFTER(flags))); \
	} \
	HOOK(int, open_2, const char *path, int flags) \
	{ \
		return BY_PATH_AT(AT_FDCWD, path, at_flags(flags), node_open(&node, flags), \
				  NEXT(open_2)(node.real, flags)); \
	} \
	HOOK(int, openat, int folder, const char *path, int flags, ...) \
	{ \
		return BY_PATH_AT(folder, path, at_flags(flags), node_open(&node, flags), \
				  NEXT(openat)(folder, node.real, flags, MODE_AFTER(flags))); \
	} \
	HOOK(int, openat_2, int folder, const char *path, int flags) \
	{ \
		return BY_PATH_AT(folder, path, at_flags(flags), node_open(&node, flags), \
				  NEXT(openat_2)(folder, node.real, flags)); \
	} \
	HOOK(FILE *, fopen, const char *path, const char *mode) \
	{ \
		return BY_PATH(path, open_stream(&node, mode), NEXT(fopen)(node.real, mode)); \
	}

OPEN_HOOKS(open, __open_2, openat, __openat_2, fopen)
OPEN_HOOKS(open64, __open64_2, openat64, __openat64_2, fopen64)
