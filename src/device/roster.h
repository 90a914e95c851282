/* The open contexts, and what becomes of them at exit and in a forked child. */
#pragma once

#include "device/context.h"

/* Call before making any descriptor, so that the child's handler runs while they are open. */
void roster_prepare_for_fork(void);
void roster_add(struct context *context);
void roster_remove(struct context *context);
/* Calls `visit` for each, under its lock. Returns whether any returned true. */
bool roster_visit(bool (*visit)(struct context *context, void *argument), void *argument);
