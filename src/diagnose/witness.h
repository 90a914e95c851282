/*
 * Reports from a program's processes to the `adverb run` that stays beside them. The links report
 * traffic, the checks findings, and the capture its failure. Each report is one byte.
 */
#pragma once

#include "util/local.h"

#include <stdbool.h>
#include <stdint.h>

#define WITNESS_VARIABLE "ADVERB_WITNESS"

enum testimony { SAW_TRAFFIC, SAW_FINDING, SAW_BROKEN_CAPTURE, TESTIMONIES };

/* The number in WITNESS_VARIABLE, or 0 if there is none. */
int witness_read(uint64_t *witness);

/*
 * The launcher has two sockets. The abstract one is seen whatever a process has mounted, and the
 * one in the file system from any network namespace.
 */
enum witness_socket { WITNESS_ABSTRACT, WITNESS_FILE, WITNESS_SOCKETS };

struct name witness_name(uint64_t witness, enum witness_socket which);
/* Returns whether the launcher has been told. Never blocks, and keeps errno. */
bool witness_tell(uint64_t witness, enum testimony testimony);
