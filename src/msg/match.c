#include "msg/match.h"

#include "msg/conn.h"
#include "util/number.h"

#include <stdlib.h>

enum { GROWTH_BITS = 2, BUCKET_BITS_MAX = 24, LEAST_LIMIT = 8 };

static struct list *bucket_of(const struct buckets *buckets, uint64_t key)
{
	const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);

	return &buckets->lists[(key * golden_ratio) >> buckets->shift];
}

static uint32_t bucket_count(const struct buckets *buckets)
{
	return UINT32_C(1) << (64 - buckets->shift);
}

static void buckets_init(struct buckets *buckets)
{
	*buckets = (struct buckets){ buckets->first, 64 - FIRST_BUCKET_BITS, .limit = LEAST_LIMIT };
}

static void buckets_free(struct buckets *buckets)
{
	if (buckets->lists != buckets->first)
		free(buckets->lists);
	buckets_init(buckets);
}

/* Entries of one key keep their order. With no memory, the chains only get longer. */
COLD static void grow(struct buckets *buckets,
		      void (*place)(struct buckets *buckets, struct list_node *node))
{
	const uint32_t old_count = bucket_count(buckets), count = old_count << GROWTH_BITS;
	struct list *old = buckets->lists;
	struct list *lists = count >> BUCKET_BITS_MAX ? NULL : calloc(count, sizeof(*lists));

	buckets->limit = lists ? max_u32(count, 2 * buckets->count) : 2 * buckets->count;
	if (!lists)
		return;
	buckets->lists = lists;
	buckets->shift -= GROWTH_BITS;
	for (uint32_t i = 0; i < old_count; i++) {
		for (struct list_node *node = old[i].first, *next; node; node = next) {
			next = node->next;
			place(buckets, node);
		}
	}
	if (old != buckets->first)
		free(old);
}

void op_table_init(struct op_table *table)
{
	buckets_init(&table->exact);
}

void op_table_free(struct op_table *table)
{
	buckets_free(&table->exact);
}

static void place_op(struct buckets *buckets, struct list_node *node)
{
	struct op *op = container_of(node, struct op, in_queue);

	op->match_list = bucket_of(buckets, op->event.body.tag);
	list_append(op->match_list, node);
}

void op_table_add(struct op_table *table, struct op *op, uint64_t order)
{
	op->match_count = &table->exact.count;
	op->state = OP_POSTED;
	op->order = order;
	if (!op->plain && op->ignore) {
		op->match_list = &table->masked;
		list_append(&table->masked, &op->in_queue);
	} else {
		place_op(&table->exact, &op->in_queue);
	}
	if (unlikely(++table->exact.count > table->exact.limit))
		grow(&table->exact, place_op);
}

void op_table_remove(struct op *op)
{
	--*op->match_count;
	/* A stream matches the next one next; unlinking touches only its first line. */
	if (op->in_queue.next)
		__builtin_prefetch(&container_of(op->in_queue.next, struct op, in_queue)->event);
	list_remove(op->match_list, &op->in_queue);
}

struct op *op_table_next(struct op_table *table, uint32_t *bucket)
{
	for (; table->exact.count > 0 && *bucket < bucket_count(&table->exact); ++*bucket)
		if (!list_empty(&table->exact.lists[*bucket]))
			return list_first(&table->exact.lists[*bucket], struct op, in_queue);
	return NULL;
}

static struct op *find_exact(struct op_table *table, uint64_t tag)
{
	list_for_each(struct op, op, bucket_of(&table->exact, tag), in_queue)
		if (likely(op->event.body.tag == tag))
			return op;
	return NULL;
}

/* Returns `best` unless an older one matches. */
NOINLINE static struct op *find_masked(struct op_table *table, uint64_t tag, struct op *best)
{
	list_for_each(struct op, op, &table->masked, in_queue) {
		if (best && best->order < op->order)
			break;
		if (!((op->event.body.tag ^ tag) & ~op->ignore))
			return op;
	}
	return best;
}

static struct op *find_in(struct op_table *table, uint64_t tag)
{
	if (table->exact.count == 0)
		return NULL;

	struct op *exact = find_exact(table, tag);

	return likely(list_empty(&table->masked)) ? exact : find_masked(table, tag, exact);
}

struct op *op_tables_find(struct op_table *of_peer, struct op_table *of_anyone, uint64_t tag)
{
	struct op *named = find_in(of_peer, tag), *open = find_in(of_anyone, tag);

	return open && (!named || open->order < named->order) ? open : named;
}

void message_table_init(struct message_table *table)
{
	buckets_init(&table->by_peer_and_tag);
	buckets_init(&table->by_tag);
}

void message_table_free(struct message_table *table)
{
	buckets_free(&table->by_peer_and_tag);
	buckets_free(&table->by_tag);
}

static struct list *exact_bucket(const struct buckets *buckets, adv_peer peer, uint64_t tag)
{
	return bucket_of(buckets, tag + (peer << 32));
}

static void place_by_peer_and_tag(struct buckets *buckets, struct list_node *node)
{
	const struct adv_event *body =
		&container_of(node, struct message, by_peer_and_tag)->event.body;

	list_append(exact_bucket(buckets, body->peer, body->tag), node);
}

static void place_by_tag(struct buckets *buckets, struct list_node *node)
{
	list_append(bucket_of(buckets, container_of(node, struct message, by_tag)->event.body.tag),
		    node);
}

bool message_table_may_have(struct message_table *table, uint64_t tag)
{
	return !list_empty(&table->all) && !list_empty(bucket_of(&table->by_tag, tag));
}

void message_table_add(struct message_table *table, struct message *message)
{
	list_append(&table->all, &message->in_all);
	list_append(&message->conn->waiting, &message->by_peer);
	place_by_peer_and_tag(&table->by_peer_and_tag, &message->by_peer_and_tag);
	place_by_tag(&table->by_tag, &message->by_tag);
	if (unlikely(++table->by_peer_and_tag.count > table->by_peer_and_tag.limit))
		grow(&table->by_peer_and_tag, place_by_peer_and_tag);
	if (unlikely(++table->by_tag.count > table->by_tag.limit))
		grow(&table->by_tag, place_by_tag);
}

void message_table_remove(struct message_table *table, struct message *message)
{
	const struct adv_event *body = &message->event.body;

	list_remove(&table->all, &message->in_all);
	list_remove(&message->conn->waiting, &message->by_peer);
	list_remove(exact_bucket(&table->by_peer_and_tag, body->peer, body->tag),
		    &message->by_peer_and_tag);
	list_remove(bucket_of(&table->by_tag, body->tag), &message->by_tag);
	table->by_peer_and_tag.count--;
	table->by_tag.count--;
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
		return search(exact_bucket(&table->by_peer_and_tag, from->handle, tag),
			      offsetof(struct message, by_peer_and_tag), from, tag, 0);
	return search(bucket_of(&table->by_tag, tag), offsetof(struct message, by_tag), from, tag,
		      0);
}
