/*
 * Runs a decoder on any bytes, and aborts if it accepts something unsound. Each returns whether the
 * bytes were accepted. The mutation tests and the fuzzer share these.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether the header passes, and its length is that of the rest. */
bool is_whole_frame(const uint8_t *bytes, size_t size);

bool try_frame(const uint8_t *bytes, size_t size);
bool try_record(const uint8_t *bytes, size_t size);
bool try_key(const uint8_t *bytes, size_t size);
bool try_blob(const uint8_t *bytes, size_t size);
