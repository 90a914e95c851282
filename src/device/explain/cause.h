/*
 * Finds out why a key or a request is refused, and puts that into words for explain.h and for
 * failed window binds.
 */
#pragma once

#include "link/interface/sge.h"

struct phrase {
	char text[256];
};

COLD PRINTF_LIKE(1, 2) struct phrase phrase_of(const char *format, ...);

/* What region_resolve() or, with a `qpn`, region_resolve_remote() objects to, if anything. */
struct refusal cause_in_key(const struct rights *rights, uint32_t qpn, uint32_t pd, uint32_t access,
			    struct keyed_range range);
/*
 * Why the first bad entry within `length` bytes is bad. If none is, the memory has been unmapped.
 */
struct refusal cause_in_list(struct sge_list list, uint32_t access, uint32_t length,
			     uint32_t *index);
/* What follows the request's description: "ends 96 bytes past region 0x5d21 (4000 bytes)". */
struct phrase cause_phrase(const struct refusal *refusal);
