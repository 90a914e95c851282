/* Injected events, and when they are due. No lock may be held by the caller. */
#pragma once

#include "diagnose/fault/spec.h"

/* One that is due at once has happened when this returns. */
int events_add(const struct fault *fault);
/* Forgets those to come, plugs every device in, and brings its port up. */
int events_clear(void);
/* Returns when the next is due. */
int64_t events_run(void);
