/*
 * Held messages that nothing has matched, oldest first. A search that gets long builds a hash index
 * for its kind of receive, so the cost does not grow with what is waiting.
 */
#pragma once

#include "msg/core/buckets.h"
#include "msg/core/message.h"

struct waiting_index {
	uint64_t last_used; /* 0 if it is not built */
	uint64_t ignore;
	bool names_peer;
	uint8_t place; /* among a message's nodes */
	struct buckets buckets;
};

struct waiting_table {
	struct list all;
	uint64_t searches;
	uint32_t built; /* indexes */
	struct waiting_index indexes[WAITING_INDEXES];
};

void waiting_table_init(struct waiting_table *table);
/* Drops the indexes. */
void waiting_table_free(struct waiting_table *table);
void waiting_add(struct waiting_table *table, struct message *message);
void waiting_remove(struct waiting_table *table, struct message *message);
/* The oldest that matches, or NULL. `from` may be ADV_ANY_PEER. */
struct message *waiting_find(struct waiting_table *table, adv_peer from, uint64_t tag,
			     uint64_t ignore);
