/*
 * Checks `ulimit -f` before a memfd or the capture file grows. The kernel kills a process that
 * grows a file past that limit, even one that is only memory.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

/* Sets errno to EFBIG if not. */
static inline bool file_size_is_allowed(uint64_t size)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) || size <= limit.rlim_cur)
		return true;
	errno = EFBIG;
	return false;
}
