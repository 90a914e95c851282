/* The intrusive doubly linked list that all parts use. All zeroes is an empty list. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct list_node {
	struct list_node *next, *prev;
};

struct list {
	struct list_node *first, *last;
};

static inline bool list_empty(const struct list *list)
{
	return !list->first;
}

static inline void list_append(struct list *list, struct list_node *node)
{
	node->next = NULL;
	node->prev = list->last;
	if (list->last)
		list->last->next = node;
	else
		list->first = node;
	list->last = node;
}

/* After `before`, or first if that is NULL. */
static inline void list_insert_after(struct list *list, struct list_node *before,
				     struct list_node *node)
{
	struct list_node **from_before = before ? &before->next : &list->first;

	*node = (struct list_node){ *from_before, before };
	*(node->next ? &node->next->prev : &list->last) = node;
	*from_before = node;
}

static inline void list_remove(struct list *list, struct list_node *node)
{
	struct list_node *next = node->next, *prev = node->prev;

	if (prev)
		prev->next = next;
	else
		list->first = next;
	if (next)
		next->prev = prev;
	else
		list->last = prev;
}

/* Removes the first node of a list that has one, and returns it. */
static inline struct list_node *list_shift(struct list *list)
{
	struct list_node *node = list->first;

	list->first = node->next;
	*(node->next ? &node->next->prev : &list->last) = NULL;
	return node;
}

static inline void *list_owner(struct list_node *node, size_t offset)
{
	return node ? (char *)node - offset : NULL;
}

#define list_entry(node, type, member) ((type *)list_owner(node, offsetof(type, member)))
#define list_first(list, type, member) list_entry((list)->first, type, member)

/* The body may remove or free `item`, but no other element. */
// NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` make a declaration
#define list_for_each(type, item, list, member) \
	for (type *item = list_first(list, type, member), *item##_next; \
	     item && (item##_next = list_entry(item->member.next, type, member), true); \
	     item = item##_next)
// NOLINTEND(bugprone-macro-parentheses)

/* A node that knows whether it is listed, for "add unless there already". */
struct list_mark {
	struct list_node node;
	bool listed;
};

static inline void list_mark(struct list *list, struct list_mark *mark)
{
	if (!mark->listed) {
		mark->listed = true;
		list_append(list, &mark->node);
	}
}

static inline void list_unmark(struct list *list, struct list_mark *mark)
{
	if (mark->listed) {
		mark->listed = false;
		list_remove(list, &mark->node);
	}
}
