/* What `--check` finds. Each finding is a line at any log level, and makes the run fail. */
#pragma once

#include "util/compiler.h"

enum { EXIT_FINDINGS = 122 };

COLD PRINTF_LIKE(1, 2) void finding(const char *format, ...);
/* At exit. If there are findings that no launcher has heard of, this ends the process. */
void findings_conclude(void);
