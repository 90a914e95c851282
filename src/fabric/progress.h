/* Takes the library's events, and hands each to the part of the provider that waits for it. */
#pragma once

#include "fabric/endpoint.h"

/* A peer may be waiting for an answer from an endpoint that the program does not poll. */
enum { POLLS_PER_SWEEP = 1024 };

/* One poll, and now and then a sweep. No handler of an event may call these. */
void endpoint_progress(struct endpoint *ep);
/* Polls each endpoint until it has no event left. */
void domain_sweep(struct domain *domain);

COLD ssize_t endpoint_refused(struct endpoint *ep, int error);

/* Ends a call that posts. A program that only retries after -FI_EAGAIN makes progress too. */
static ALWAYS_INLINE ssize_t endpoint_result(struct endpoint *ep, int result)
{
	return likely(result == 0) ? 0 : endpoint_refused(ep, result);
}
