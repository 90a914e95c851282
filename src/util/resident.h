/* Measures this process's memory, for `adverb bench`. */
#pragma once

#include <stdint.h>

/* This process's bytes in memory, shared pages included; 0 without /proc. */
uint64_t resident_bytes(void);
