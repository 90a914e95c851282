#include "preload/libc/cm_device.h"

#include "preload/libc/hook.h"
#include "preload/netlink/socket.h"
#include "preload/ucma.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <unistd.h>

/* Bounds the search when a range is closed. */
static _Atomic int highest_opened = -1;

int cm_device_open(int flags)
{
	int fd = ucma_open(flags), highest = highest_opened;

	while (fd > highest && !atomic_compare_exchange_weak(&highest_opened, &highest, fd))
		;
	return fd;
}

bool cm_device_owns(int fd)
{
	return unlikely(fd >= 0 && fd <= highest_opened) && ucma_owns(fd);
}

static void before_closing(int fd)
{
	if (cm_device_owns(fd))
		ucma_forget(fd);
}

HOOK(ssize_t, write, int fd, const void *bytes, size_t length)
{
	if (cm_device_owns(fd))
		return ucma_write(fd, bytes, length);
	return netlink_after_send(NEXT(write)(fd, bytes, length), fd, bytes, length);
}

HOOK(int, close, int fd)
{
	before_closing(fd);
	return NEXT(close)(fd);
}

static void before_replacing(int from, int to)
{
	if (cm_device_owns(to) && from != to && fcntl(from, F_GETFD) >= 0)
		ucma_forget(to);
}

HOOK(int, dup2, int from, int to)
{
	before_replacing(from, to);
	return NEXT(dup2)(from, to);
}

HOOK(int, dup3, int from, int to, int flags)
{
	before_replacing(from, to);
	return NEXT(dup3)(from, to, flags);
}

#if __GLIBC_PREREQ(2, 34)
static void before_closing_range(unsigned first, unsigned last)
{
	for (long fd = first; fd <= last && fd <= highest_opened; fd++)
		before_closing((int)fd);
}

HOOK(int, close_range, unsigned first, unsigned last, int flags)
{
	if (flags == 0)
		before_closing_range(first, last);
	return NEXT(close_range)(first, last, flags);
}

HOOK(void, closefrom, int first)
{
	before_closing_range(first < 0 ? 0 : (unsigned)first, UINT_MAX);
	NEXT(closefrom)(first);
}
#endif
