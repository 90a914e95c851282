#include "msg/api/options.h"

#include "util/error.h"
#include "util/number.h"

#include <string.h>

enum { OPTIONS_SIZE_MAX = 4096 };

NOINLINE int options_read(const void *given, void *into, size_t known, uint32_t allowed_flags)
{
	uint32_t size, flags;

	memset(into, 0, known);
	if (!given)
		return 0;
	memcpy(&size, given, sizeof(size));
	if (size < sizeof(size) + sizeof(flags) || size > OPTIONS_SIZE_MAX)
		return fail(EINVAL, "the options' size is %u: set it to sizeof the struct", size);
	memcpy(into, given, min_u64(size, known));
	for (size_t i = known; i < size; i++)
		if (((const uint8_t *)given)[i])
			return fail(E2BIG, "an option at byte %zu is newer than this library", i);
	memcpy(&flags, (const uint8_t *)into + sizeof(size), sizeof(flags));
	if (flags & ~allowed_flags)
		return fail(EINVAL, "flags %#x are unknown, or mean nothing to this call",
			    flags & ~allowed_flags);
	return 0;
}
