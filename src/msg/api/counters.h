/* An endpoint's counters, for adv_counter() and status. */
#pragma once

#include "adverb.h"

#include <stdbool.h>

/* Under the lock. False past the last. */
bool counters_read(const struct adv_ep *ep, unsigned i, const char **name, uint64_t *value);
