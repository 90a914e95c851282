/* Joins an IP multicast group, so that the RoCEv2 link hears it. */
#pragma once

#include "link/interface/ip_info.h"

/*
 * A socket that gets a multicast group's packets to `port` from every interface, loopback only if
 * asked; or a negative errno. Closing it leaves the group.
 */
int membership_open(const union ibv_gid *group, uint16_t port, bool on_loopback);
