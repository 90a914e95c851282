/* Reading the structs of adverb.h that start with `size` and `flags`. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* `given` may be NULL, older or newer. `into` has `known` bytes. */
int options_read(const void *given, void *into, size_t known, uint32_t allowed_flags);
