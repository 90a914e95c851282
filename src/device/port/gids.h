/*
 * The port's GIDs: this network namespace's addresses, as RoCEv2. The contexts and the connection
 * manager share one table for each namespace, so they agree on the indices. An address keeps its
 * index while it lasts. Any thread may call these, under any lock.
 */
#pragma once

#include "link/interface/ip_info.h"
#include "util/list.h"

enum { GID_TABLE_SIZE = 256 }; /* an address vector's index has eight bits */

/* One user's hold on the table. */
struct gid_table {
	struct shared_gids *shared;
	struct list_node in_followers;
	void (*changed)(struct gid_table *table);
};

/* In a new table, addresses that reach furthest come first, so that index 0 works. */
int gids_open(struct gid_table *table);
/* From now on, any thread may call `changed`, which must not call this module. */
void gids_follow(struct gid_table *table, void (*changed)(struct gid_table *table));
/* Does nothing to a table that is all zeroes. */
void gids_close(struct gid_table *table);

/* Brings the table up to date, and returns the index after its last entry. */
uint32_t gids_end(const struct gid_table *table);
/* False, with an entry of zeroes, if there is none at that index. */
bool gids_get(const struct gid_table *table, uint32_t index, struct ibv_gid_entry *entry);
/* The GID's index, or -1. */
int gids_find(const struct gid_table *table, const union ibv_gid *gid);
/* Whether the GID is one of this host's, in the table or not. */
bool gid_is_local(const struct gid_table *table, const union ibv_gid *gid);
