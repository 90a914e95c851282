/* UDP sockets. */
#pragma once

#include "link/interface/ip_info.h"

/* A blocking UDP socket, or a negative errno. */
int udp_open(int family);
/* Returns whether the kernel took it. */
bool option_set(int socket, int level, int name, int value);
