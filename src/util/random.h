/* Random numbers and a plain digest, for names, keys and seeds. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Unpredictable, from the kernel. Not for fast paths. */
uint64_t random_u64(void);

/* Folds bytes into a running FNV-1a digest, for names that need to differ, not to be secret. */
uint64_t digest_add(uint64_t digest, const void *bytes, size_t length);
#define DIGEST_START UINT64_C(0xcbf29ce484222325)
