/* Bytes that differ from message to message and from place to place within one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void pattern_fill(uint8_t *bytes, size_t length, uint64_t seed);
/* The offset of the first byte that differs from the pattern; `length` if none does. */
size_t pattern_match(const uint8_t *bytes, size_t length, uint64_t seed);
