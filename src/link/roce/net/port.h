/*
 * A share in the RoCEv2 port, which each RoCEv2 link and each QP1 takes. All sharers hold the port
 * group (see reuseport_group.h) and listen on one Unix socket, so whichever is running hands the
 * port group to a newcomer.
 */
#pragma once

#include "link/common/settings.h"
#include "util/reactor.h"

struct port {
	struct reactor *reactor;
	int port_group;
	struct watch listener;
	struct watch packets; /* the caller's to watch and to read */
	uint32_t buffer;      /* bytes that the kernel keeps for it */
};

enum port_need {
	PORT_WANTED, /* in case another host calls: not worth a long wait */
	PORT_NEEDED,
};

/*
 * Gets the socket for the slot that `qpn` is in. If the caller has the port group already, it
 * passes it as `held_port_group`, since another holder may be waiting for the caller's lock.
 * Otherwise it passes -1.
 */
int port_join(struct port *port, const struct link_settings *settings, struct reactor *reactor,
	      uint32_t qpn, enum port_need need, int held_port_group);
void port_leave(struct port *port);
