/* What programs carry to each other as plain bytes: memory keys and address blobs. */
#pragma once

#include "msg/wire/packet.h"

struct remote_key {
	uint64_t incarnation;
	uint64_t region; /* the owner's name for it, which cannot be guessed */
	uint64_t length;
	uint32_t access; /* ADV_REMOTE_* */
	uint8_t skew;	 /* its address modulo 8, which decides what is aligned */
	bool mappable;	 /* by peers on the owner's host */
};

void key_encode(struct adv_key *bytes, const struct remote_key *key);
bool key_decode(const struct adv_key *bytes, struct remote_key *key);

struct address_blob {
	uint64_t incarnation;
	uint16_t host; /* the low bits of host_identity() */
	char address[ADV_ADDR_MAX];
};

/* Returns the size. The address must leave room for 14 more bytes in ADV_ADDR_MAX. */
size_t blob_encode(uint8_t bytes[ADV_ADDR_MAX], const struct address_blob *blob);
/* Returns 0, -EPROTONOSUPPORT for another version's, or -EINVAL. */
int blob_decode(const uint8_t *bytes, size_t size, struct address_blob *blob);
