/*
 * The sockets of the RoCEv2 port, for port.c. There is one for each slot of QP numbers, and a
 * filter steers every packet to its slot's socket. The kernel renumbers such sockets when one
 * closes. So all are parked in a Unix socket, the port group, and last until its last holder goes.
 */
#pragma once

#include "link/common/names.h"
#include "link/common/settings.h"

/* These return a descriptor, or a negative errno. */

/* Binds the port and parks `listener` beside its sockets. -EADDRINUSE if the port is taken. */
int reuseport_group_create(const struct link_settings *settings, int listener);
/* A copy of the socket that gets that QP's packets, and of the listener. */
int reuseport_group_socket_for(int port_group, uint32_t qpn, int *listener);
/* Copies the port group from a process that has it, with pidfd_getfd(). Fails with no sentence. */
int reuseport_group_seize(const struct link_settings *settings);
