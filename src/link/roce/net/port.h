/*
 * A share in the RoCEv2 port. Every sharer holds the lot (see lot.h) and listens on one Unix
 * socket, so whichever is running hands the lot to a newcomer.
 */
#pragma once

#include "link/settings.h"
#include "util/reactor.h"

struct port {
	struct reactor *reactor;
	int lot;
	struct watch listener;
	struct watch packets; /* the caller's to watch and to read */
	uint32_t buffer;      /* bytes that the kernel keeps for it */
};

enum port_need {
	PORT_WANTED, /* in case another host calls: not worth a long wait */
	PORT_NEEDED,
};

/* For the packets of the slot that `qpn` is in. `held_lot` is the lot if the caller has it already,
 * else -1: its holder may be waiting for the caller's lock. */
int port_join(struct port *port, const struct link_settings *settings, struct reactor *reactor,
	      uint32_t qpn, enum port_need need, int held_lot);
void port_leave(struct port *port);
