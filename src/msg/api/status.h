/* An endpoint's part of `adverb status`. The process's control thread writes it, under the lock. */
#pragma once

#include "adverb.h"

/* Neither may be called under the lock. */
int status_start(struct adv_ep *ep);
void status_stop(struct adv_ep *ep);
