/* What a device says besides completions: wake-ups, failed QPs, changes of its port, its end. */
#pragma once

#include "msg/transport/verbs/pipe.h"

int events_watch(struct verbs *verbs);
void events_forget(struct verbs *verbs);
/* Ends the device's connections, and uses it no more. */
void events_give_up(struct verbs *verbs, const char *what);
