/*
 * Creates and frees a context, for ibv_open_device(), for the preload's inspections and after a
 * fork. The caller adds it to the process's list of contexts.
 */
#pragma once

#include "device/context/context.h"

/* The new context's table of verbs is still empty. */
struct context *context_create(struct device *device);
/* Also destroys the objects that the program has left. */
void context_destroy(struct context *context);

/* Whether the context has nothing but PDs. librdmacm keeps one such open from its first call. */
bool context_is_bare(const struct context *context);
/* Makes an inherited, bare context the child's own. For any other, EIO is described. */
bool context_reopen(struct context *context);
