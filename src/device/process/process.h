/*
 * Sets up the process's instruments and injected faults. Each first use of the device calls this.
 */
#pragma once

#include "diagnose/fault/spec.h"

/* Reads the environment at the first call. If a variable is wrong, every call fails, described. */
int process_prepare(void);
/* Parses the fault specs, and puts them in force. `seed` may be NULL. */
int process_add_faults(const char *specs, const uint64_t *seed);
