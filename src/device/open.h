/* Making and freeing a context, with nothing of the process around it. */
#pragma once

#include "device/context.h"

/* Its verbs table is still empty. */
struct context *context_create(struct device *device);
/* Destroys what the program has left, too. */
void context_destroy(struct context *context);
