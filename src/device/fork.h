/* What becomes of open contexts at exit, and in a forked child, where they stay the parent's. */
#pragma once

#include "device/context.h"

/* Call before making any descriptor, so that the child's handler runs while they are open. */
void fork_prepare_handlers(void);
void fork_track(struct context *context);
void fork_untrack(struct context *context);
