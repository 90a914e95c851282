#pragma once

#include "adverb.h"

/* adv_explain(), for a caller that has entered the endpoint. */
const char *explain(const struct adv_ep *ep, const struct adv_event *event);
