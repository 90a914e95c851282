#include "msg/match.h"

#include "msg/conn.h"

static uint32_t bucket_of(adv_peer peer, uint64_t tag)
{
	const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);

	return (uint32_t)(((tag + peer * UINT64_C(0x10001)) * golden_ratio) >>
			  (64 - MATCH_BUCKET_BITS));
}

static struct list *list_of(struct op_table *table, const struct op *op, uint32_t change)
{
	const struct adv_event *wish = &op->event.body;

	if (unlikely(op->ignore))
		return &table->masked;
	if (wish->peer == ADV_ANY_PEER)
		table->from_anyone_count += change;
	else
		table->from_peer_count += change;
	return &table->buckets[bucket_of(wish->peer, wish->tag)];
}

void op_table_add(struct op_table *table, struct op *op)
{
	op->state = OP_POSTED;
	op->order = table->next_order++;
	list_append(list_of(table, op, 1), &op->in_queue);
}

void op_table_remove(struct op_table *table, struct op *op)
{
	list_remove(list_of(table, op, UINT32_MAX), &op->in_queue);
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
	struct op *best = table->from_peer_count ? find_exact(table, peer, tag) : NULL;

	if (table->from_anyone_count) {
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
