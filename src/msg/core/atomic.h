/* Carrying out atomics, always on a processor, so that all of them exclude each other. */
#pragma once

#include "msg/wire/packet.h"

/* On aligned elements at `target`. The arrays may be unaligned, or NULL if they are not needed. */
void atomic_apply(const struct atomic_request *request, void *target, const void *operand,
		  const void *expect, void *old);
/* Copies one array between the host's byte order and the wire's. */
void atomic_copy_for_wire(void *to, const void *from, const struct atomic_request *request);
