/* Takes the library's events, and hands each to the part of the provider that waits for it. */
#pragma once

#include "fabric/endpoint.h"

/* One poll. No handler of an event may call these. */
void endpoint_progress(struct endpoint *ep);
/* Polls until no event is left. */
void endpoint_drain(struct endpoint *ep);

COLD ssize_t endpoint_refused(struct endpoint *ep, int error);

/* Ends a call that posts. A program that only retries after -FI_EAGAIN makes progress too. */
static ALWAYS_INLINE ssize_t endpoint_result(struct endpoint *ep, int result)
{
	return likely(result == 0) ? 0 : endpoint_refused(ep, result);
}
