/*
 * The sockets of the RoCEv2 port: one for each slot of QP numbers, with a filter that steers every
 * packet to its slot's. The kernel renumbers such sockets when one closes, so all are parked in a
 * Unix socket, the port group, and last until its last holder goes.
 */
#pragma once

#include "link/common/names.h"
#include "link/common/settings.h"

/* These return a descriptor, or a negative errno. */

/* Binds the port and parks `listener` beside its sockets. -EADDRINUSE if the port is taken. */
int reuseport_group_create(const struct link_settings *settings, int listener);
/* A copy of the socket that gets that QP's packets, and of the listener. */
int reuseport_group_socket_for(int port_group, uint32_t qpn, int *listener);
/* Takes the port group out of a process that has it, as a debugger could. No sentence. */
int reuseport_group_seize(const struct link_settings *settings);
