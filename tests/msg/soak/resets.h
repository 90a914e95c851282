/* Resets this process's TCP sockets under the library, by standing in for send() and sendmsg(). */
#pragma once

#include "support/prng.h"

#include <adverb.h>

/* From now on a socket is reset after each random number of bytes, which is below 2^bits. */
void resets_start(struct prng prng, unsigned bits);
/* Resets one of the endpoint's sockets at once, since those of shm and verbs are mostly silent. */
void resets_strike(struct adv_ep *ep);
uint64_t resets_count(void);
