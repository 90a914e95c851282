#include "msg/match.h"

#include "msg/conn.h"

static uint32_t bucket_of(adv_peer peer, uint64_t tag)
{
	const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);

	return (uint32_t)(((tag + (peer << 32)) * golden_ratio) >> (64 - MATCH_BUCKET_BITS));
}

void op_table_add(struct op_table *table, struct op *op)
{
	const struct adv_event *wish = &op->event.body;

	if (!op->plain && op->ignore) {
		op->match_list = &table->masked;
		op->match_count = &table->counts[MATCH_MASKED];
	} else {
		op->match_list = &table->buckets[bucket_of(wish->peer, wish->tag)];
		op->match_count = &table->counts[wish->peer == ADV_ANY_PEER ? MATCH_FROM_ANYONE
									    : MATCH_FROM_PEER];
	}
	op->state = OP_POSTED;
	op->order = table->next_order++;
	++*op->match_count;
	list_append(op->match_list, &op->in_queue);
}

void op_table_remove(struct op *op)
{
	--*op->match_count;
	/* A stream matches the next one next; unlinking touches only its first line. */
	if (op->in_queue.next)
		__builtin_prefetch(&container_of(op->in_queue.next, struct op, in_queue)->event);
	list_remove(op->match_list, &op->in_queue);
}

bool op_table_next_from(struct op_table *table, adv_peer peer, struct op_search *search)
{
	for (; search->bucket < MATCH_BUCKETS && table->counts[MATCH_FROM_PEER] > 0;
	     search->bucket++) {
		list_for_each(struct op, op, &table->buckets[search->bucket], in_queue) {
			if (op->event.body.peer == peer) {
				search->found = op;
				return true;
			}
		}
	}
	return false;
}

static struct op *find_exact(struct op_table *table, adv_peer peer, uint64_t tag)
{
	list_for_each(struct op, op, &table->buckets[bucket_of(peer, tag)], in_queue)
		if (likely(op->event.body.tag == tag && op->event.body.peer == peer))
			return op;
	return NULL;
}

/* Returns `best` unless an older one matches. */
NOINLINE static struct op *find_masked(struct op_table *table, adv_peer peer, uint64_t tag,
				       struct op *best)
{
	list_for_each(struct op, op, &table->masked, in_queue) {
		const struct adv_event *wish = &op->event.body;

		if (best && best->order < op->order)
			break;
		if (!((wish->tag ^ tag) & ~op->ignore) &&
		    (wish->peer == peer || wish->peer == ADV_ANY_PEER))
			return op;
	}
	return best;
}

struct op *op_table_find(struct op_table *table, adv_peer peer, uint64_t tag)
{
	struct op *best = table->counts[MATCH_FROM_PEER] ? find_exact(table, peer, tag) : NULL;

	if (table->counts[MATCH_FROM_ANYONE]) {
		struct op *op = find_exact(table, ADV_ANY_PEER, tag);

		if (op && (!best || op->order < best->order))
			best = op;
	}
	return likely(list_empty(&table->masked)) ? best : find_masked(table, peer, tag, best);
}

static struct list *exact_bucket(struct message_table *table, const struct message *message)
{
	return &table->by_peer_and_tag[bucket_of(message->event.body.peer,
						 message->event.body.tag)];
}

static struct list *tag_bucket(struct message_table *table, uint64_t tag)
{
	return &table->by_tag[bucket_of(ADV_ANY_PEER, tag)];
}

bool message_table_may_have(struct message_table *table, uint64_t tag)
{
	return !list_empty(&table->all) && !list_empty(tag_bucket(table, tag));
}

void message_table_add(struct message_table *table, struct message *message)
{
	list_append(&table->all, &message->in_all);
	list_append(&message->conn->waiting, &message->by_peer);
	list_append(exact_bucket(table, message), &message->by_peer_and_tag);
	list_append(tag_bucket(table, message->event.body.tag), &message->by_tag);
}

void message_table_remove(struct message_table *table, struct message *message)
{
	list_remove(&table->all, &message->in_all);
	list_remove(&message->conn->waiting, &message->by_peer);
	list_remove(exact_bucket(table, message), &message->by_peer_and_tag);
	list_remove(tag_bucket(table, message->event.body.tag), &message->by_tag);
}

/* `member` is the offset of the list's node in a message. */
static struct message *search(const struct list *list, size_t member, const struct conn *from,
			      uint64_t tag, uint64_t ignore)
{
	for (struct list_node *node = list->first; node; node = node->next) {
		struct message *message = list_owner(node, member);

		if (!((message->event.body.tag ^ tag) & ~ignore) &&
		    (!from || message->conn == from))
			return message;
	}
	return NULL;
}

NOINLINE struct message *message_table_find(struct message_table *table, struct conn *from,
					    uint64_t tag, uint64_t ignore)
{
	if (ignore && from)
		return search(&from->waiting, offsetof(struct message, by_peer), from, tag, ignore);
	if (ignore)
		return search(&table->all, offsetof(struct message, in_all), from, tag, ignore);
	if (from)
		return search(&table->by_peer_and_tag[bucket_of(from->handle, tag)],
			      offsetof(struct message, by_peer_and_tag), from, tag, 0);
	return search(tag_bucket(table, tag), offsetof(struct message, by_tag), from, tag, 0);
}
