/* What a program's processes tell the `adverb run` that stays beside them, one byte at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

#define WITNESS_VARIABLE "ADVERB_WITNESS"

enum testimony { SAW_TRAFFIC, SAW_FINDING, SAW_BROKEN_CAPTURE, TESTIMONIES };

/* The number in WITNESS_VARIABLE, or 0 if there is none. */
int witness_read(uint64_t *witness);
socklen_t witness_address(uint64_t witness, struct sockaddr_un *address);
/* Returns whether it has been told. Never blocks, and keeps errno. */
bool witness_tell(uint64_t witness, enum testimony testimony);
