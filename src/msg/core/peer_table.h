/* From handles to peers. A handle is a generation above a small index. */
#pragma once

#include "msg/core/peer.h"

struct peer_slot {
	struct peer *peer;
	uint32_t generation;
};

struct peer_table {
	struct peer_slot *slots;
	uint32_t used;	   /* no peer has had this index, or a higher one */
	uint32_t capacity; /* max_peers */
	uint32_t lowest_free;
	struct list all;
	/* Ended peers that have given up their slot and still have messages, by handle. */
	void *former;
	uint32_t former_count;
};

int peer_table_init(struct peer_table *table, uint32_t capacity);
void peer_table_free(struct peer_table *table);

/* Gives it a handle: with a free index, or else with that of `earlier`, which has ended. */
int peer_table_add(struct peer_table *table, struct peer *peer, struct peer *earlier);
/* An ended peer's index may be used again, while its handle still works. False without memory. */
bool peer_table_vacate(struct peer_table *table, struct peer *peer);
void peer_table_remove(struct peer_table *table, struct peer *peer);

/* Whichever peer has the index now, or NULL. */
static inline struct peer *peer_at(const struct peer_table *table, uint32_t index)
{
	return likely(index < table->used) ? table->slots[index].peer : NULL;
}

/* The peer behind a handle, in any state, or NULL. */
struct peer *peer_named(const struct peer_table *table, adv_peer handle);
/* The same, with the failure described. */
struct peer *peer_find(const struct peer_table *table, adv_peer handle);
