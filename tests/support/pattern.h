/*
 * An endless stream of bytes for each `key`, with no period, so that a byte out of place or
 * from another message shows. `offset` is the place in the stream of the buffer's first byte.
 */
#pragma once

#include "support/harness.h"

void pattern_fill(void *buffer, size_t length, uint64_t key, uint64_t offset);
/* The index of the first wrong byte, or `length`. */
size_t pattern_mismatch(const void *buffer, size_t length, uint64_t key, uint64_t offset);

#define assert_pattern(buffer, length, key, offset) \
	pattern_check(__FILE__, __LINE__, buffer, length, key, offset)
void pattern_check(const char *file, int line, const void *buffer, size_t length, uint64_t key,
		   uint64_t offset);
