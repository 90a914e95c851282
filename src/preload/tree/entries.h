/* The table of made-up files in /sys and /dev, and what each says. find.c and node.c read it. */
#pragma once

#include "device/inspect.h"
#include "preload/tree/node.h"

#include <net/if.h>

/* In a pattern these stand for a device's number, a GID's index, and the interface of GID 0. */
enum { EACH_DEVICE = '*', EACH_GID = '#', FIRST_INTERFACE = '@' };

#define DEVICE_PREFIX "adverb"
#define VERBS_PREFIX "uverbs"

/* What a device says of itself. */
struct facts {
	int index;
	struct adv_device_facts of;
	char interface[IF_NAMESIZE]; /* of that GID */
};

struct entry {
	const char *pattern;
	mode_t type;
	const char *text; /* of a file that never changes, or the pattern of a link's target */
	void (*describe)(const struct facts *facts, char text[NODE_TEXT_MAX]);
	bool is_counter;
	enum port_counter counter;
	unsigned major, minor; /* of the first device's */
};

/* Ends with a NULL pattern. */
extern const struct entry entries[];

void pattern_expand(const char *pattern, int device, const char *interface,
		    char text[NODE_TEXT_MAX]);

/* Fails with ENOENT if the device has no such GID. */
int facts_read(int device, uint32_t gid_index, struct facts *facts);
