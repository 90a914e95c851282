/*
 * A reaper (see reaper.h) in a thread of its own, for the launcher, which has no connections. It is
 * exported for that, and is no public interface.
 */
#pragma once

struct adv_cm_standby;

/* NULL if no other host can be reached, or if the reaper cannot start. */
struct adv_cm_standby *adv_cm_standby_start(void);
/* First disconnects the peers of all processes that have died. Takes NULL too. */
void adv_cm_standby_stop(struct adv_cm_standby *standby);
