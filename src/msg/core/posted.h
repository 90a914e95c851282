/*
 * Receives, or serves, that wait for a message. All are hashed, by peer and by the tag bits that
 * must match. So a message costs one look for each ignore mask in use, however many are posted.
 */
#pragma once

#include "msg/core/buckets.h"
#include "msg/core/op.h"

/* The operations that have one non-zero mask, and either name a peer or do not. */
struct mask_class {
	uint64_t ignore;
	uint32_t count;
	bool names_peer;
};

struct posted_table {
	uint32_t exact_counts[2]; /* of those with no mask, by whether they name a peer */
	uint32_t class_count, class_capacity;
	struct mask_class *classes;
	struct buckets buckets;
};

void posted_table_init(struct posted_table *table);
void posted_table_free(struct posted_table *table);

static inline bool posted_has_room(const struct posted_table *table)
{
	return table->class_count < table->class_capacity;
}

/* Comes before adding one with a mask. Fails only for lack of memory. */
int posted_make_room(struct posted_table *table);
void posted_add(struct posted_table *table, struct op *op);
void posted_remove(struct posted_table *table, struct op *op);
/* The oldest that matches, or NULL. */
struct op *posted_find(const struct posted_table *table, adv_peer from, uint64_t tag);
