/*
 * Logs the result of a call, for the entry points of the device and the connection manager: a line
 * for the trace, or one that says why the call failed. These keep errno.
 */
#pragma once

#include "diagnose/calls.h"
#include "util/compiler.h"

/* Returns `error`, which is 0 or an errno. Its cause is this thread's last error. */
PRINTF_LIKE(3, 4) int outcome_status(enum call call, int error, const char *arguments, ...);
/* NULL is a failure, with errno set. */
PRINTF_LIKE(3, 4) void *outcome_object(enum call call, void *object, const char *arguments, ...);
/* For a call that has no enum call, and `cause` in place of the last error. */
void outcome_refusal(const char *name, int error, const char *cause);
