/* What is in the tree, and what its files say. */
#pragma once

#include "preload/tree/node.h"

#include <infiniband/verbs.h>
#include <net/if.h>

/* The last part of a pattern may stand for several names, or for one that varies. */
enum { EACH_GID = '#', FIRST_INTERFACE = '@' };

/* What the device says of itself. */
struct facts {
	struct ibv_device_attr device;
	struct ibv_port_attr port;
	struct ibv_gid_entry gid;
	char interface[IF_NAMESIZE]; /* of that GID */
};

struct entry {
	const char *pattern;
	mode_t type;
	const char *text; /* of a file that never changes */
	void (*describe)(const struct facts *facts, char text[NODE_TEXT_MAX]);
	unsigned major, minor;
};

/* Ends with a NULL pattern. */
extern const struct entry entries[];

/* Fails with ENOENT if the device has no such GID. */
int facts_read(uint32_t gid_index, struct facts *facts);
