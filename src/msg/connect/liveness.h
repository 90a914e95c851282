/*
 * An endpoint holds an abstract socket named after its incarnation. So peers in its network
 * namespace can tell at once whether a lost TCP connection means that it has died.
 */
#pragma once

#include <stdint.h>

enum liveness { LIVENESS_ALIVE, LIVENESS_ABSENT, LIVENESS_UNKNOWN };

/* A descriptor, or -1: peers then treat the endpoint as they do those on other hosts. */
int liveness_open(uint64_t incarnation);
enum liveness liveness_look(uint64_t incarnation);
