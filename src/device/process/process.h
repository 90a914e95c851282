/* What holds for the whole process: its instruments, and the faults that it has been given. */
#pragma once

#include "diagnose/fault/spec.h"

/* Obeys the environment, at the first call. Each call fails, described, if that is wrong. */
int process_prepare(void);
/* Parses them, and puts them in force. `seed` may be NULL. */
int process_add_faults(const char *specs, const uint64_t *seed);
