#include "msg/wire/blobs.h"

#include "msg/wire/frame.h"

#include <errno.h>

enum {
	KEY_MAGIC = 'k' << 8 | FRAME_MAGIC,
	BLOB_MAGIC = 'b' << 8 | FRAME_MAGIC,
	BLOB_ADDRESS = 14,
};

void key_encode(struct adv_key *bytes, const struct remote_key *key)
{
	uint8_t *at = bytes->bytes;

	*bytes = (struct adv_key){ 0 };
	put_le16(at, KEY_MAGIC);
	at[2] = WIRE_VERSION;
	put_le32(at + 4, key->access);
	put_le64(at + 8, key->incarnation);
	put_le64(at + 16, key->region);
	put_le64(at + 24, key->length);
	at[32] = key->skew;
	at[33] = key->mappable;
}

bool key_decode(const struct adv_key *bytes, struct remote_key *key)
{
	const uint8_t *at = bytes->bytes;

	key->access = get_le32(at + 4);
	key->incarnation = get_le64(at + 8);
	key->region = get_le64(at + 16);
	key->length = get_le64(at + 24);
	key->skew = at[32];
	key->mappable = at[33];
	return get_le16(at) == KEY_MAGIC && at[2] == WIRE_VERSION && key->region != 0 &&
	       key->length <= INT64_MAX;
}

size_t blob_encode(uint8_t bytes[ADV_ADDR_MAX], const struct address_blob *blob)
{
	size_t length = strnlen(blob->address, ADV_ADDR_MAX - BLOB_ADDRESS);

	put_le16(bytes, BLOB_MAGIC);
	bytes[2] = WIRE_VERSION;
	bytes[3] = (uint8_t)length;
	put_le64(bytes + 4, blob->incarnation);
	put_le16(bytes + 12, blob->host);
	memcpy(bytes + BLOB_ADDRESS, blob->address, length);
	return BLOB_ADDRESS + length;
}

int blob_decode(const uint8_t *bytes, size_t size, struct address_blob *blob)
{
	if (size < BLOB_ADDRESS || get_le16(bytes) != BLOB_MAGIC)
		return -EINVAL;
	if (bytes[2] != WIRE_VERSION)
		return -EPROTONOSUPPORT;
	if (size - BLOB_ADDRESS < bytes[3])
		return -EINVAL;
	*blob = (struct address_blob){ .incarnation = get_le64(bytes + 4),
				       .host = get_le16(bytes + 12) };
	memcpy(blob->address, bytes + BLOB_ADDRESS, bytes[3]);
	return blob->incarnation != 0 ? 0 : -EINVAL;
}
