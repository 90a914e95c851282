/* Asks running processes, all at once, for `adverb status` and `adverb fault`. */
#pragma once

#include "diagnose/control.h"

/* As control_ask(), but a failure ends the command. */
struct processes processes_ask(const char *request, pid_t pid);
