/* Taking a device's completions: frames that have arrived, and work that has ended. */
#pragma once

#include "msg/transport/verbs/pipe.h"

/* Takes one batch of completions, or fewer once *enough is set. Returns whether there was any. */
bool completions_take(struct verbs *verbs, const bool *enough);
/* All that are there now. */
void completions_drain(struct verbs *verbs);
