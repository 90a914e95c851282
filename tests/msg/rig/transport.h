/* Which transport this run of a suite uses. $ADVERB_DEVICE chooses it. */
#pragma once

#include <stdbool.h>

/* "shm", "tcp", "system" or "adverb0". The last is the default, as the harness sets ADVERB_LINK. */
const char *run_device(void);
/* What adv_peer_query() calls its transport: "shm", "tcp" or "verbs". */
const char *run_transport(void);
bool on_shm(void);
bool on_tcp(void);
bool on_verbs(void);
/* For the option `device`: this run's device, twice. Only verbs then opens two. */
const char *two_devices(void);
