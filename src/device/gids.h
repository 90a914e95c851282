/* The port's GIDs: this network namespace's addresses, as RoCEv2. */
#pragma once

#include "link/ends.h"

enum { GID_TABLE_SIZE = 64 };

struct gid_table {
	uint32_t count; /* at least 1 */
	struct ibv_gid_entry entries[GID_TABLE_SIZE];
};

/* Addresses that reach furthest come first, so that index 0 always works. */
void gids_read(struct gid_table *table);
/* Its index, or -1. */
int gids_find(const struct gid_table *table, const union ibv_gid *gid);

/* Whether the GID is one of this host's, in the table or not. */
bool gid_is_local(const struct gid_table *table, const union ibv_gid *gid);
