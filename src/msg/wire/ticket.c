#include "msg/wire/ticket.h"

enum {
	KEY_MAGIC = 'k' << 8 | PACKET_MAGIC,
	BLOB_MAGIC = 'b' << 8 | PACKET_MAGIC,
	KEY_RKEYS = 32,
	KEY_REGION = 48,
	BLOB_ADDRESS = 12,
};

void key_encode(struct adv_key *bytes, const struct remote_key *key)
{
	uint8_t *at = bytes->bytes;

	*bytes = (struct adv_key){ 0 };
	put_le16(at, KEY_MAGIC);
	at[2] = WIRE_VERSION;
	put_le32(at + 4, key->access);
	put_le64(at + 8, key->incarnation);
	put_le64(at + 16, key->address);
	put_le64(at + 24, key->length);
	for (size_t i = 0; i < NICS_MAX; i++)
		put_le32(at + KEY_RKEYS + 4 * i, key->rkeys[i]);
	put_le64(at + KEY_REGION, key->region);
}

bool key_decode(const struct adv_key *bytes, struct remote_key *key)
{
	const uint8_t *at = bytes->bytes;

	key->access = get_le32(at + 4);
	key->incarnation = get_le64(at + 8);
	key->address = get_le64(at + 16);
	key->length = get_le64(at + 24);
	for (size_t i = 0; i < NICS_MAX; i++)
		key->rkeys[i] = get_le32(at + KEY_RKEYS + 4 * i);
	key->region = get_le64(at + KEY_REGION);
	return get_le16(at) == KEY_MAGIC && at[2] == WIRE_VERSION &&
	       key->length <= UINT64_MAX - key->address;
}

size_t blob_encode(uint8_t bytes[ADV_ADDR_MAX], const struct address_blob *blob)
{
	size_t length = strnlen(blob->address, ADV_ADDR_MAX - BLOB_ADDRESS);

	put_le16(bytes, BLOB_MAGIC);
	bytes[2] = WIRE_VERSION;
	bytes[3] = (uint8_t)length;
	put_le64(bytes + 4, blob->incarnation);
	memcpy(bytes + BLOB_ADDRESS, blob->address, length);
	return BLOB_ADDRESS + length;
}

bool blob_decode(const uint8_t *bytes, size_t size, struct address_blob *blob)
{
	if (size < BLOB_ADDRESS || get_le16(bytes) != BLOB_MAGIC || bytes[2] != WIRE_VERSION ||
	    size - BLOB_ADDRESS < bytes[3])
		return false;
	*blob = (struct address_blob){ .incarnation = get_le64(bytes + 4) };
	memcpy(blob->address, bytes + BLOB_ADDRESS, bytes[3]);
	return blob->incarnation != 0;
}
