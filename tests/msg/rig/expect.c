/* The assertions of node.h. */
#include "rig/node.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char *status_name(int64_t status)
{
	return status >= 0 ? "success" : strerror((int)-status);
}

static void print_unclaimed(const struct node *node)
{
	for (size_t i = 0; i < node->event_count && i < 10; i++) {
		const struct adv_event *event = &node->events[i];

		fprintf(stderr, "unclaimed: type %u, %s, tag %" PRIu64 ", length %" PRIu64 "\n",
			event->type, status_name(event->status), event->tag, event->len);
	}
}

struct adv_event await_event_at(struct place at, struct node *node, struct event_filter filter)
{
	const int64_t deadline = clock_after(TEST_PATIENCE);
	struct adv_event event;

	while (!node_claim(node, filter, &event)) {
		if (nodes_wait(deadline) && clock_now() < deadline)
			continue;
		print_unclaimed(node);
		settle();
		harness_fail(at.file, at.line, "no event of type %d came%s", filter.type,
			     node_has(node, filter) ? " until polled: a lost wake-up" : "");
	}
	return event;
}

struct adv_event await_done_at(struct place at, struct node *node, adv_op op)
{
	if (must_at(at, op) == 0)
		return (struct adv_event){ .type = ADV_EV_DONE };
	require_at(at, (int)op > 0, "operation id %" PRId64 " does not survive narrowing", op);
	return await_event_at(at, node, EVENT(.type = ADV_EV_DONE, .op = op));
}

static void expect_status(struct place at, int64_t status, int expected)
{
	require_at(at, status == expected, "got %" PRId64 " (%s), not %s", status,
		   status_name(status), status_name(expected));
}

struct adv_event expect_done_at(struct place at, struct node *node, adv_op op, int status)
{
	const struct adv_event event = await_done_at(at, node, op);

	expect_status(at, event.status, status);
	return event;
}

void expect_no_event_at(struct place at, struct node *node, struct event_filter filter)
{
	struct adv_event event = { 0 };

	settle();
	require_at(at, !node_claim(node, filter, &event), "an event of type %u came, with %s",
		   event.type, status_name(event.status));
}

void expect_pending_at(struct place at, struct node *node, adv_op op)
{
	require_at(at, must_at(at, op) > 0, "the operation completed at once");
	expect_no_event_at(at, node, EVENT(.type = ADV_EV_DONE, .op = op));
}

struct adv_event expect_down_at(struct place at, struct node *node, int status)
{
	const struct event_filter down = { .type = ADV_EV_PEER_DOWN, .peer = node->peer };
	const struct adv_event event = await_event_at(at, node, down);

	expect_status(at, event.status, status);
	nodes_poll();
	require_at(at, !node_has(node, down), "DOWN came twice");
	return event;
}

struct adv_event expect_cancel_at(struct place at, struct node *node, adv_op op)
{
	must_at(at, adv_cancel(node->ep, op));
	return expect_done_at(at, node, op, -ECANCELED);
}

void expect_refusal_at(struct place at, int64_t status, int expected, const char *word)
{
	expect_status(at, status, expected);
	require_at(at, *adv_last_error() && strcasestr(adv_last_error(), word),
		   "the error \"%s\" does not mention \"%s\"", adv_last_error(), word);
}

int64_t must_at(struct place at, int64_t result)
{
	require_at(at, result >= 0, "%s: %s", status_name(result), adv_last_error());
	return result;
}
