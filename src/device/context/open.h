/* Making and freeing a context, with nothing of the process around it. */
#pragma once

#include "device/context/context.h"

/* Its verbs table is still empty. */
struct context *context_create(struct device *device);
/* Destroys what the program has left, too. */
void context_destroy(struct context *context);

/* Whether it has nothing but PDs. librdmacm keeps such a context open from its first call. */
bool context_is_bare(const struct context *context);
/* Makes an inherited context the child's own, if it is bare. If not, EIO is described. */
bool context_reopen(struct context *context);
