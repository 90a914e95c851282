/* Sentences about failed events, for adv_explain() and adv_wait(). */
#pragma once

#include "adverb.h"

/* Under the lock. The text is this thread's, until its next call. */
const char *explain(const struct adv_ep *ep, const struct adv_event *event);
