/* Programs that watch a counter keep its file open, and read it again from the start. */
#include "preload/libc/hook.h"

#include <stdio.h>
#include <unistd.h>

#define DESCRIPTOR_HOOKS(lseek, pread, pread_chk) \
	HOOK(off_t, lseek, int fd, off_t offset, int whence) \
	{ \
		if (offset == 0 && whence == SEEK_SET) \
			node_refresh(fd); \
		return NEXT(lseek)(fd, offset, whence); \
	} \
	HOOK(ssize_t, pread, int fd, void *bytes, size_t length, off_t offset) \
	{ \
		if (offset == 0) \
			node_refresh(fd); \
		return NEXT(pread)(fd, bytes, length, offset); \
	} \
	HOOK(ssize_t, pread_chk, int fd, void *bytes, size_t length, off_t offset, size_t room) \
	{ \
		if (offset == 0) \
			node_refresh(fd); \
		return NEXT(pread_chk)(fd, bytes, length, offset, room); \
	}

DESCRIPTOR_HOOKS(lseek, pread, __pread_chk)
DESCRIPTOR_HOOKS(lseek64, pread64, __pread64_chk)

/* A stream in memory has no descriptor, and asking sets errno. */
static void refresh_stream(FILE *stream)
{
	const int saved = errno;

	node_refresh(fileno(stream));
	errno = saved;
}

HOOK(void, rewind, FILE *stream)
{
	refresh_stream(stream);
	NEXT(rewind)(stream);
}

#define STREAM_HOOK(fseek) \
	HOOK(int, fseek, FILE *stream, long offset, int whence) \
	{ \
		if (offset == 0 && whence == SEEK_SET) \
			refresh_stream(stream); \
		return NEXT(fseek)(stream, offset, whence); \
	}

STREAM_HOOK(fseek)
STREAM_HOOK(fseeko)
STREAM_HOOK(fseeko64)
