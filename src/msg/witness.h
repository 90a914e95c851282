/*
 * An endpoint holds an abstract socket named after its incarnation. So peers in its network
 * namespace can tell at once whether a lost TCP connection means that it has died.
 */
#pragma once

#include <stdint.h>

enum witness { WITNESS_ALIVE, WITNESS_ABSENT, WITNESS_UNKNOWN };

/* A descriptor, or -1: peers then treat the endpoint as they do those on other hosts. */
int witness_open(uint64_t incarnation);
enum witness witness_look(uint64_t incarnation);
