/*
 * Where a QP or an address handle leads, and by which links. The device resolves it, and link.c
 * follows it.
 */
#pragma once

#include "link/interface/ip_info.h"

struct route {
	struct ip_info ip;
	uint32_t mtu;
	uint8_t local, remote; /* both, for a multicast group */
};
