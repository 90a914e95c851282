/* The sizes in the test `mixed`: short requests, and replies from tiny to large. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
	MIXED_WINDOW = 4,
	MIXED_REQUEST = 64,
	MIXED_REPLY_MIN = 16,
	MIXED_REPLY_SIZES = 15,
	MIXED_REPLY_MAX = MIXED_REPLY_MIN << (MIXED_REPLY_SIZES - 1),
	MIXED_REPLY_MEAN = (2 * MIXED_REPLY_MAX - MIXED_REPLY_MIN) / MIXED_REPLY_SIZES,
};

/* Each power of two in turn, in an order that puts small replies behind large ones. */
static inline size_t mixed_reply_size(uint64_t number)
{
	return (size_t)MIXED_REPLY_MIN << number * 4 % MIXED_REPLY_SIZES;
}
