#include "msg/core/posted.h"

#include "util/error.h"

#include <stdlib.h>

void posted_table_init(struct posted_table *table)
{
	buckets_init(&table->buckets);
}

void posted_table_free(struct posted_table *table)
{
	buckets_free(&table->buckets);
	free(table->classes);
}

int posted_make_room(struct posted_table *table)
{
	if (likely(posted_has_room(table)))
		return 0;

	const uint32_t capacity = 2 * table->class_capacity + 4;
	struct mask_class *grown = reallocarray(table->classes, capacity, sizeof(*grown));

	if (!grown)
		return fail(ENOMEM, "no memory for another ignore mask");
	table->classes = grown;
	table->class_capacity = capacity;
	return 0;
}

static uint64_t key_for(adv_peer from, uint64_t tag, uint64_t ignore)
{
	return key_of_pair(tag & ~ignore, from - ignore);
}

static uint64_t key_of(const struct op *op)
{
	return key_for(op->event.body.peer, op->event.body.tag, op->ignore);
}

static uint64_t key_of_node(const struct buckets *buckets, const struct list_node *node)
{
	(void)buckets;
	return key_of(container_of(node, struct op, in_queue));
}

/* Adds an empty one if there is none. */
static struct mask_class *class_of(struct posted_table *table, const struct op *op)
{
	const struct mask_class wanted = { op->ignore, 0, op->peer != NULL };
	struct mask_class *class = table->classes;

	for (; class < table->classes + table->class_count; class ++)
		if (class->ignore == wanted.ignore && class->names_peer == wanted.names_peer)
			return class;
	table->class_count++;
	*class = wanted;
	return class;
}

void posted_add(struct posted_table *table, struct op *op)
{
	op->state = OP_POSTED;
	if (likely(op->ignore == 0))
		table->exact_counts[op->peer != NULL]++;
	else
		class_of(table, op)->count++;
	buckets_add(&table->buckets, key_of(op), &op->in_queue, key_of_node);
}

HOT_PATH NOINLINE static void leave_class(struct posted_table *table, const struct op *op)
{
	struct mask_class *class = class_of(table, op);

	/* Copying the last onto itself would wait for the store to its count. */
	if (--class->count == 0 && class != &table->classes[--table->class_count])
		*class = table->classes[table->class_count];
}

void posted_remove(struct posted_table *table, struct op *op)
{
	if (likely(op->ignore == 0))
		table->exact_counts[op->peer != NULL]--;
	else
		leave_class(table, op);
	/* A stream matches the next one next; unlinking touches only its first line. */
	if (op->in_queue.next)
		__builtin_prefetch(&container_of(op->in_queue.next, struct op, in_queue)->event);
	buckets_remove(&table->buckets, key_of(op), &op->in_queue);
}

static struct op *find_in_class(const struct posted_table *table, adv_peer from, uint64_t tag,
				uint64_t ignore)
{
	list_for_each(struct op, op, bucket_of(&table->buckets, key_for(from, tag, ignore)),
		      in_queue)
		if (likely(op->ignore == ignore && op->event.body.peer == from &&
			   !((op->event.body.tag ^ tag) & ~ignore)))
			return op;
	return NULL;
}

static struct op *older(struct op *a, struct op *b)
{
	return b && (!a || b->order < a->order) ? b : a;
}

HOT_PATH NOINLINE static struct op *find_masked(const struct posted_table *table, adv_peer from,
						uint64_t tag, struct op *best)
{
	for (uint32_t i = 0; i < table->class_count; i++) {
		const struct mask_class *class = &table->classes[i];

		best = older(best, find_in_class(table, class->names_peer ? from : ADV_ANY_PEER,
						 tag, class->ignore));
	}
	return best;
}

struct op *posted_find(const struct posted_table *table, adv_peer from, uint64_t tag)
{
	struct op *best = table->exact_counts[true] ? find_in_class(table, from, tag, 0) : NULL;

	if (table->exact_counts[false])
		best = older(best, find_in_class(table, ADV_ANY_PEER, tag, 0));
	return likely(table->class_count == 0) ? best : find_masked(table, from, tag, best);
}
