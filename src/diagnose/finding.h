/*
 * Reports what the device's checks find under `--check`. Each finding is a line at any log level,
 * and makes the run fail.
 */
#pragma once

#include "diagnose/suppression.h"
#include "util/compiler.h"

#include <stdbool.h>

enum { EXIT_FINDINGS = 122 };

/* Call before the first finding. `kinds` has a bit for each kind. */
void findings_suppress(uint64_t kinds);
/* Does nothing, and returns false, if the kind is suppressed. */
COLD PRINTF_LIKE(2, 3) bool finding(enum finding_kind kind, const char *format, ...);
/* Call at exit. If there are findings that no launcher has heard of, this ends the process. */
void findings_conclude(void);
