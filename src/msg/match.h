/*
 * Matching by peer and tag, oldest first. Exact tags are hashed, so the cost does not grow with
 * what is posted or waiting; only receives with an ignore mask are searched in order.
 */
#pragma once

#include "msg/message.h"
#include "msg/op.h"

enum { MATCH_BUCKET_BITS = 12, MATCH_BUCKETS = 1 << MATCH_BUCKET_BITS };

/* Posted receives, or serves. */
struct op_table {
	uint64_t next_order;
	uint32_t from_peer_count, from_anyone_count; /* of those in the buckets */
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
void op_table_remove(struct op_table *table, struct op *op);
struct op *op_table_find(struct op_table *table, adv_peer peer, uint64_t tag);

void message_table_add(struct message_table *table, struct message *message);
void message_table_remove(struct message_table *table, struct message *message);
/* `from` is NULL for anyone. */
struct message *message_table_find(struct message_table *table, struct conn *from, uint64_t tag,
				   uint64_t ignore);
