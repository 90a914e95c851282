/*
 * The list of open contexts, and what becomes of them at exit and in a forked child. Opening and
 * closing change the list; status, counters and injected events walk it.
 */
#pragma once

#include "device/context/context.h"

/* Call before making any descriptor, so that the child's handler runs while they are open. */
void contexts_prepare_for_fork(void);
void contexts_add(struct context *context);
void contexts_remove(struct context *context);
/* Calls `visit` for each context, under its locks. Returns whether any call returned true. */
bool contexts_visit(bool (*visit)(struct context *context, void *argument), void *argument);
