/*
 * Matching by peer and tag, oldest first. Exact tags are hashed, so the cost does not grow with
 * what is posted or waiting; only receives with an ignore mask are searched in order.
 */
#pragma once

#include "msg/message.h"
#include "msg/op.h"

enum { MATCH_BUCKET_BITS = 12, MATCH_BUCKETS = 1 << MATCH_BUCKET_BITS };

enum match_kind { MATCH_FROM_PEER, MATCH_FROM_ANYONE, MATCH_MASKED, MATCH_KINDS };

/* Posted receives, or serves. */
struct op_table {
	uint64_t next_order;
	uint32_t counts[MATCH_KINDS];
	struct list masked;
	struct list buckets[MATCH_BUCKETS];
};

/* Messages that nothing has matched yet. */
struct message_table {
	struct list all;
	struct list by_peer_and_tag[MATCH_BUCKETS];
	struct list by_tag[MATCH_BUCKETS];
};

void op_table_add(struct op_table *table, struct op *op);
void op_table_remove(struct op *op);
struct op *op_table_find(struct op_table *table, adv_peer peer, uint64_t tag);

struct op_search {
	uint32_t bucket;
	struct op *found;
};

/* Steps through those with an exact tag that name this peer. Remove each before the next step. */
bool op_table_next_from(struct op_table *table, adv_peer peer, struct op_search *search);

void message_table_add(struct message_table *table, struct message *message);
/* False if it certainly has no message with this tag. */
bool message_table_may_have(struct message_table *table, uint64_t tag);
void message_table_remove(struct message_table *table, struct message *message);
/* `from` is NULL for anyone. */
struct message *message_table_find(struct message_table *table, struct conn *from, uint64_t tag,
				   uint64_t ignore);
