/*
 * What the block server and its clients say. A request is a small, unexpected message. The client
 * picks an id for it, which is the tag of its data; the status comes under that id plus one.
 */
#pragma once

#include <stdint.h>

enum { BLOCK_SIZE = 4096, BLOCKS_PER_REQUEST = 64, REQUEST_TAG = 0 };
enum block_operation { BLOCK_READ, BLOCK_WRITE };

/* In the host's byte order, to keep the example short. */
struct block_request {
	uint64_t id; /* even, and not 0 */
	uint32_t operation;
	uint32_t count;
	uint64_t blocks[BLOCKS_PER_REQUEST];
};
