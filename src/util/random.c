#include "util/random.h"

#include "util/clock.h"

#include <sys/random.h>
#include <unistd.h>

uint64_t digest_add(uint64_t digest, const void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		digest = (digest ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
	return digest;
}

uint64_t random_u64(void)
{
	uint64_t value;

	if (getrandom(&value, sizeof(value), GRND_NONBLOCK) == sizeof(value))
		return value;

	/* getrandom() fails early in boot or under a filter. A distinct value must do then. */
	return ((uint64_t)clock_read(CLOCK_REALTIME) ^ (uint64_t)gettid() << 40) * DIGEST_START;
}
