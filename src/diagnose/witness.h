/* What a program's processes tell the `adverb run` that stays beside them, one byte at a time. */
#pragma once

#include "util/local.h"

#include <stdbool.h>
#include <stdint.h>

#define WITNESS_VARIABLE "ADVERB_WITNESS"

enum testimony { SAW_TRAFFIC, SAW_FINDING, SAW_BROKEN_CAPTURE, TESTIMONIES };

/* The number in WITNESS_VARIABLE, or 0 if there is none. */
int witness_read(uint64_t *witness);
struct name witness_name(uint64_t witness);
/* Returns whether it has been told. Never blocks, and keeps errno. */
bool witness_tell(uint64_t witness, enum testimony testimony);
