/* An endpoint's name, as programs carry it from fi_getname() or fi_getinfo() to fi_av_insert(). */
#pragma once

#include "fabric/provider.h"

#include <stdbool.h>

enum name_kind {
	NAME_NONE,
	NAME_BLOB = 'b',    /* from adv_address_blob(): one run of one endpoint */
	NAME_ADDRESS = 'a', /* "host:port": whoever listens there */
};

/* Open MPI and MPICH keep 64 bytes for a name, and expect all names to have one length. */
struct name {
	uint8_t kind;
	uint8_t length;
	char bytes[62]; /* zero after `length` */
};

int name_of_endpoint(struct adv_ep *adv, struct name *name);
/* Without `node`, a local name is on FI_ADVERB_IFACE or everywhere, and a remote one on loopback.
 */
int name_resolve(const char *node, const char *service, bool local, uint64_t flags,
		 struct name *name);
/* Checks a name that a program has passed in, and gives its "host:port". */
int name_address(const struct name *name, char address[ADV_ADDR_MAX]);
/* Copies out as much as fits in `*length`, and sets that to the whole length. */
void name_export(const struct name *name, void *buffer, size_t *length);
