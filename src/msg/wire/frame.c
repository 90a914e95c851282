#include "msg/wire/frame.h"

#include <isa-l/crc.h>

enum { TOKEN_AT = 8, CHECKSUM_AT = 12, AFTER_CHECKSUM = 16 };

/* The token changes when a frame is sent again, so it is left out. 0 would mean "none". */
static uint32_t checksum_of(const uint8_t *bytes)
{
	const size_t size = FRAME_HEADER + (size_t)frame_peek(bytes).packet.length;
	const uint32_t crc = crc32_gzip_refl(crc32_gzip_refl(0, bytes, TOKEN_AT),
					     bytes + AFTER_CHECKSUM, size - AFTER_CHECKSUM);

	return crc ? crc : 1;
}

NOINLINE void frame_seal(uint8_t *bytes)
{
	put_le32(bytes + CHECKSUM_AT, checksum_of(bytes));
}

NOINLINE bool frame_is_intact(const uint8_t *bytes)
{
	return get_le32(bytes + CHECKSUM_AT) == checksum_of(bytes);
}
