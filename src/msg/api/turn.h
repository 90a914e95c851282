/* One turn of an endpoint: transports, descriptors, timers, and the peers that they stirred. */
#pragma once

#include "msg/api/endpoint.h"

/* These reach no cancellation point. They return whether anything happened. */

/* For a call of the program's. */
bool turn_take(struct adv_ep *ep);
/* The same, and it looks at the descriptors however busy it is. */
void turn_take_thoroughly(struct adv_ep *ep);
/* For the progress thread. */
bool turn_take_unattended(struct adv_ep *ep);

/* Has any new work make the reactor readable. Returns false if there is work already. */
bool turn_arm(struct adv_ep *ep);

/* When the endpoint next needs a turn even if nothing arrives. */
static inline int64_t turn_due(const struct adv_ep *ep)
{
	return min_i64(timers_next(&ep->loop.timers), timers_next(&ep->loop.lazy_timers));
}

static inline bool turn_has_peers_to_serve(const struct adv_ep *ep)
{
	return !list_empty(&ep->core.pending) || !list_empty(&ep->core.changed);
}
