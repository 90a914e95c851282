#include "msg/core/waiting.h"

enum { SEARCH_IN_ORDER_MAX = 16 };

void waiting_table_init(struct waiting_table *table)
{
	for (unsigned i = 0; i < WAITING_INDEXES; i++) {
		table->indexes[i].place = (uint8_t)i;
		buckets_init(&table->indexes[i].buckets);
	}
}

void waiting_table_free(struct waiting_table *table)
{
	for (unsigned i = 0; i < WAITING_INDEXES; i++) {
		table->indexes[i].last_used = 0;
		buckets_free(&table->indexes[i].buckets);
	}
	table->built = 0;
}

static uint64_t key_for(const struct waiting_index *index, adv_peer from, uint64_t tag)
{
	return key_of_pair(tag & ~index->ignore, index->names_peer ? from : ADV_ANY_PEER);
}

static uint64_t key_of(const struct waiting_index *index, const struct message *message)
{
	return key_for(index, message->event.body.peer, message->event.body.tag);
}

static struct message *message_at(const struct waiting_index *index, const struct list_node *node)
{
	return container_of(node - index->place, struct message, in_index);
}

static uint64_t key_of_node(const struct buckets *buckets, const struct list_node *node)
{
	const struct waiting_index *index = container_of(buckets, struct waiting_index, buckets);

	return key_of(index, message_at(index, node));
}

static void index_add(struct waiting_index *index, struct message *message)
{
	buckets_add(&index->buckets, key_of(index, message), &message->in_index[index->place],
		    key_of_node);
}

void waiting_add(struct waiting_table *table, struct message *message)
{
	list_append(&table->all, &message->in_waiting);
	for (uint32_t i = 0; i < table->built; i++)
		index_add(&table->indexes[i], message);
}

void waiting_remove(struct waiting_table *table, struct message *message)
{
	list_remove(&table->all, &message->in_waiting);
	for (uint32_t i = 0; i < table->built; i++)
		buckets_remove(&table->indexes[i].buckets, key_of(&table->indexes[i], message),
			       &message->in_index[i]);
}

/* In place of the one that was used least lately. */
COLD static struct waiting_index *build(struct waiting_table *table, bool names_peer,
					uint64_t ignore)
{
	struct waiting_index *index = &table->indexes[0];

	for (unsigned i = 1; i < WAITING_INDEXES; i++)
		if (table->indexes[i].last_used < index->last_used)
			index = &table->indexes[i];
	table->built += index->last_used == 0;
	buckets_free(&index->buckets);
	index->names_peer = names_peer;
	index->ignore = ignore;
	list_for_each(struct message, message, &table->all, in_waiting)
		index_add(index, message);
	return index;
}

static bool matches(const struct message *message, adv_peer from, uint64_t tag, uint64_t ignore)
{
	const struct adv_event *body = &message->event.body;

	return !((body->tag ^ tag) & ~ignore) && (from == ADV_ANY_PEER || body->peer == from);
}

static struct message *search_index(struct waiting_table *table, struct waiting_index *index,
				    adv_peer from, uint64_t tag)
{
	index->last_used = ++table->searches;
	for (const struct list_node *node =
		     bucket_of(&index->buckets, key_for(index, from, tag))->first;
	     node; node = node->next)
		if (matches(message_at(index, node), from, tag, index->ignore))
			return message_at(index, node);
	return NULL;
}

NOINLINE struct message *waiting_find(struct waiting_table *table, adv_peer from, uint64_t tag,
				      uint64_t ignore)
{
	const bool names_peer = from != ADV_ANY_PEER;
	unsigned steps = 0;

	for (uint32_t i = 0; i < table->built; i++)
		if (table->indexes[i].ignore == ignore &&
		    table->indexes[i].names_peer == names_peer)
			return search_index(table, &table->indexes[i], from, tag);
	list_for_each(struct message, message, &table->all, in_waiting) {
		if (matches(message, from, tag, ignore))
			return message;
		if (++steps == SEARCH_IN_ORDER_MAX)
			return search_index(table, build(table, names_peer, ignore), from, tag);
	}
	return NULL;
}
