/*
 * Schedules injected events, such as `event=port-down`. process.c adds them, and the control thread
 * runs them. Call these with no lock held.
 */
#pragma once

#include "diagnose/fault/spec.h"

/* An event that is due at once has happened when this returns. */
int events_add(const struct fault *fault);
/* Forgets the events to come, plugs every device in, and brings its port up. */
int events_clear(void);
/* Makes the due events happen, and returns when the next is due. */
int64_t events_run(void);
