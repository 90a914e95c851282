/*
 * For tests of messaging beside a device that pins memory. soft-roce.sh runs them in the guest, as
 * an ordinary user who may lock 8 MiB.
 */
#pragma once

#include "rig/rig.h"

/* With few enough receive slots for several endpoints to fit the limit. */
#define ON_ADAPTER(settings) ADV_OPTS(ep, .device = "system", .tune = "slots=64," settings)

/* Checks those conditions, and leaves the choice of transport to the library. Call it first. */
void adapter_begin(void);
/* What the kernel has pinned for this process. */
uint64_t pinned_bytes(void);
/* Sends a new pattern from `source` to `target`, and checks it there. */
void pass_between(struct node *from, void *source, struct node *to, void *target, size_t length);
