/* Opens UDP sockets and sets their options, for the rest of net/ and for route look-ups. */
#pragma once

#include "link/interface/ip_info.h"

/* A blocking UDP socket, or a negative errno. */
int udp_open(int family);
/* Returns whether the kernel took the option. */
bool option_set(int socket, int level, int name, int value);
