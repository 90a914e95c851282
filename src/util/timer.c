#include "util/timer.h"

#include "util/compiler.h"

static struct timer *meld(struct timer *a, struct timer *b)
{
	if (!a || !b)
		return a ? a : b;

	struct timer *root = b->due < a->due ? b : a;
	struct timer *child = root == a ? b : a;

	child->sibling = root->child;
	child->before = root;
	if (root->child)
		root->child->before = child;
	root->child = child;
	return root;
}

/* Melds in pairs from the left, then the pairs from the right, which keeps the heap shallow. */
static struct timer *meld_siblings(struct timer *first)
{
	struct timer *pairs = NULL, *root = NULL;

	while (first) {
		struct timer *second = first->sibling;
		struct timer *rest = second ? second->sibling : NULL;
		struct timer *pair = meld(first, second);

		pair->sibling = pairs;
		pairs = pair;
		first = rest;
	}
	while (pairs) {
		struct timer *rest = pairs->sibling;

		root = meld(root, pairs);
		pairs = rest;
	}
	return root;
}

NOINLINE void timer_unlink(struct timers *timers, struct timer *timer)
{
	struct timer *orphans = meld_siblings(timer->child);

	timer->running = false;
	if (timer == timers->earliest) {
		timers->earliest = orphans;
		return;
	}
	if (timer->before->child == timer)
		timer->before->child = timer->sibling;
	else
		timer->before->sibling = timer->sibling;
	if (timer->sibling)
		timer->sibling->before = timer->before;
	timers->earliest = meld(timers->earliest, orphans);
}

NOINLINE void timer_start(struct timers *timers, struct timer *timer, int64_t due,
			  void (*fire)(struct timer *timer))
{
	timer_stop(timers, timer);
	if (due == NEVER)
		return;
	*timer = (struct timer){ .running = true, .due = due, .fire = fire };
	timers->earliest = meld(timers->earliest, timer);
}

NOINLINE bool timers_run(struct timers *timers, int64_t now)
{
	bool fired = false;

	while (timers->earliest && timers->earliest->due <= now) {
		struct timer *timer = timers->earliest;

		timer_unlink(timers, timer);
		timer->fire(timer);
		fired = true;
	}
	return fired;
}
