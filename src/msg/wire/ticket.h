/* What programs carry to each other as plain bytes: memory keys and address blobs. */
#pragma once

#include "msg/wire/record.h"

struct remote_key {
	uint64_t incarnation;
	uint64_t address, length;
	uint32_t access;	  /* ADV_REMOTE_* */
	uint32_t rkeys[NICS_MAX]; /* for each device of the owner's endpoint */
	uint64_t region;	  /* if not 0, atomics are asked of the owner under this name */
};

void key_encode(struct adv_key *bytes, const struct remote_key *key);
bool key_decode(const struct adv_key *bytes, struct remote_key *key);

struct address_blob {
	uint64_t incarnation;
	char address[ADV_ADDR_MAX];
};

/* Returns the size. The address must leave room for 12 more bytes in ADV_ADDR_MAX. */
size_t blob_encode(uint8_t bytes[ADV_ADDR_MAX], const struct address_blob *blob);
bool blob_decode(const uint8_t *bytes, size_t size, struct address_blob *blob);
