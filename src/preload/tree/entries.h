/* What is in the tree, and what its files say. */
#pragma once

#include "device/inspect.h"
#include "preload/tree/node.h"

#include <net/if.h>

/*
 * A part of a pattern may stand for several names, or for one that varies. All but the first only
 * come last.
 */
enum { EACH_DEVICE = '*', EACH_GID = '#', FIRST_INTERFACE = '@' };

#define DEVICE_PREFIX "adverb"

/* What a device says of itself. */
struct facts {
	int index;
	struct adv_device_facts of;
	char interface[IF_NAMESIZE]; /* of that GID */
};

struct entry {
	const char *pattern;
	mode_t type;
	const char *text; /* of a file that never changes */
	void (*describe)(const struct facts *facts, char text[NODE_TEXT_MAX]);
	unsigned major, minor; /* of the first device's */
};

/* Ends with a NULL pattern. */
extern const struct entry entries[];

/* Fails with ENOENT if the device has no such GID. */
int facts_read(int device, uint32_t gid_index, struct facts *facts);
