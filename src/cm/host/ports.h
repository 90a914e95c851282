/* Claims ports for the ids of this host, for bind.c. */
#pragma once

#include "cm/host/names.h"

enum {
	/* Ports that bind picks; those above are source ports. */
	FIRST_PICKED_PORT = 32768,
	FIRST_SOURCE_PORT = 49152,
};

enum sharing {
	SHARE_NEVER,
	SHARE_LATER, /* nobody may hold it now, but sharers may follow */
	SHARE_NOW,
};

/*
 * Returns a descriptor that holds the service until it is closed. A clash gives -EADDRNOTAVAIL
 * if either party has a wildcard, as in the kernel, and otherwise -EADDRINUSE.
 */
int port_claim(const struct service *service, enum sharing sharing);

/* Source ports are claimed in blocks, so that a connection costs no descriptor. Returns 0 if there
 * is none to be had. */
uint16_t source_port_take(void);
void source_port_return(uint16_t port);
