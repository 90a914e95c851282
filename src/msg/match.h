/*
 * Matching by peer and tag, oldest first. Exact tags are hashed in tables that grow, so the cost
 * does not depend on what is posted or waiting; only an ignore mask makes a search in order.
 */
#pragma once

#include "msg/message.h"
#include "msg/op.h"

enum { FIRST_BUCKET_BITS = 1 };

/* It must not move once it has been initialised. */
struct buckets {
	struct list *lists;
	uint32_t shift;	       /* of a hash, to leave an index */
	uint32_t count, limit; /* entries, and how many before it grows */
	struct list first[1 << FIRST_BUCKET_BITS];
};

/* The receives, or the serves, that name one peer or ADV_ANY_PEER. */
struct op_table {
	struct buckets exact; /* its count includes the masked ones */
	struct list masked;
};

/* Messages that nothing has matched yet. */
struct message_table {
	struct list all;
	struct buckets by_peer_and_tag, by_tag;
};

void op_table_init(struct op_table *table);
void op_table_free(struct op_table *table);
void op_table_add(struct op_table *table, struct op *op, uint64_t order);
void op_table_remove(struct op *op);
/* The oldest that matches, in either table. */
struct op *op_tables_find(struct op_table *of_peer, struct op_table *of_anyone, uint64_t tag);
/* Steps through those with an exact tag, from *bucket = 0. Remove each before the next step. */
struct op *op_table_next(struct op_table *table, uint32_t *bucket);

void message_table_init(struct message_table *table);
void message_table_free(struct message_table *table);
void message_table_add(struct message_table *table, struct message *message);
/* False if it certainly has no message with this tag. */
bool message_table_may_have(struct message_table *table, uint64_t tag);
void message_table_remove(struct message_table *table, struct message *message);
/* `from` is NULL for anyone. */
struct message *message_table_find(struct message_table *table, struct conn *from, uint64_t tag,
				   uint64_t ignore);
