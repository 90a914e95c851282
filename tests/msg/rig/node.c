#include "rig/node.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum { NODES_MAX = 64, POLL_BATCH = 32, POLLS_BEFORE_SLEEP = 16 };

/* The nodes before `first_own` belong to the process that forked this one. */
static struct node *nodes[NODES_MAX];
static size_t first_own, node_count;

static struct node *node_of(struct adv_ep *ep)
{
	struct node *node = calloc(1, sizeof(*node));

	require(node && node_count < NODES_MAX, "too many nodes");
	node->ep = ep;
	return nodes[node_count++] = node;
}

struct node *node_listen(const char *address, const struct adv_ep_opts *opts)
{
	struct adv_ep *ep = NULL;

	must(adv_open(address, opts, &ep));
	return node_of(ep);
}

struct node *node_open(const struct adv_ep_opts *opts)
{
	return node_listen(LOOPBACK, opts);
}

struct node *node_try_open(const struct adv_ep_opts *opts)
{
	struct adv_ep *ep;

	return adv_open(LOOPBACK, opts, &ep) == 0 ? node_of(ep) : NULL;
}

const char *node_address(struct node *node)
{
	static char address[ADV_ADDR_MAX];

	must(adv_address(node->ep, address, sizeof(address)));
	return address;
}

void node_dial(struct node *node, const char *address, const struct adv_peer_opts *opts)
{
	must(adv_connect(node->ep, address, opts, &node->peer));
}

void node_connect(struct node *client, struct node *server)
{
	node_dial(client, node_address(server), NULL);
	expect_up(client);
	server->peer = await_event(server, ADV_EV_PEER_UP).peer;
}

struct node *node_join(struct node *server, const struct adv_ep_opts *opts)
{
	struct node *client = node_open(opts);

	node_connect(client, server);
	return client;
}

int node_close(struct node *node, int64_t linger)
{
	int ret = adv_close(node->ep, linger);

	for (size_t i = first_own; i < node_count; i++) {
		if (nodes[i] == node)
			nodes[i] = nodes[--node_count];
	}
	free(node->events);
	free(node);
	return ret;
}

void node_pause(struct node *node)
{
	must(adv_tune(node->ep, "progress=off"));
	node->paused = true;
}

void node_compute(struct node *node)
{
	node->paused = true;
}

void node_resume(struct node *node)
{
	must(adv_tune(node->ep, "progress=on"));
	node->paused = false;
}

uint64_t node_counter(struct node *node, const char *name)
{
	const char *found;
	uint64_t value;

	for (unsigned i = 0;; i++) {
		require(adv_counter(node->ep, i, &found, &value) == 0, "no counter %s", name);
		if (strcmp(found, name) == 0)
			return value;
	}
}

struct adv_peer_info node_peer_info(struct node *node)
{
	struct adv_peer_info info = { .size = sizeof(info) };

	must(adv_peer_query(node->ep, node->peer, &info));
	return info;
}

void nodes_close(void)
{
	nodes_poll();
	for (size_t i = first_own; i < node_count; i++) {
		struct adv_event event = { 0 };

		require(!node_claim(nodes[i], EVENT(.type = ADV_EV_DONE), &event) &&
				!node_claim(nodes[i], EVENT(.type = ADV_EV_MESSAGE), &event),
			"unclaimed event of type %u: status %d, tag %" PRIu64 ", length %" PRIu64,
			event.type, event.status, event.tag, event.len);
	}
	nodes_abandon();
}

void nodes_abandon(void)
{
	while (node_count > first_own)
		node_close(nodes[node_count - 1], 0);
}

void nodes_disown(void)
{
	first_own = node_count;
}

static void check_unused_fields(const struct adv_event *event)
{
	require(event->type >= ADV_EV_DONE && event->type <= ADV_EV_PEER_RESTARTED &&
			event->status <= 0,
		"an event of type %u has status %d", event->type, event->status);
	require(event->status < 0 || !(event->flags & ~ADV_HAS_IMM), "a success has flags");
	require(event->type == ADV_EV_MESSAGE || event->flags & ADV_HAS_IMM || !event->data,
		"type %u has data", event->type);
	if (event->type == ADV_EV_DONE || event->type == ADV_EV_MESSAGE) {
		require(event->op > 0, "type %u has no operation", event->type);
		return;
	}
	require(!event->op && !event->user && !event->tag &&
			(event->type == ADV_EV_PEER_RESTARTED || !event->next) &&
			(event->type >= ADV_EV_PEER_DOWN || !event->len),
		"an unused field of an event of type %u is set", event->type);
}

size_t node_poll(struct node *node)
{
	if (node->event_room - node->event_count < POLL_BATCH) {
		node->event_room = 2 * node->event_room + POLL_BATCH;
		node->events = reallocarray(node->events, node->event_room, sizeof(*node->events));
		require(node->events, "no memory for events");
	}

	size_t count =
		(size_t)must(adv_poll(node->ep, node->events + node->event_count, POLL_BATCH, 0));

	for (size_t i = 0; i < count; i++)
		check_unused_fields(&node->events[node->event_count++]);
	return count;
}

size_t nodes_poll(void)
{
	size_t count = 0;

	for (size_t i = first_own; i < node_count; i++)
		count += nodes[i]->paused ? 0 : node_poll(nodes[i]);
	return count;
}

void poll_by_turns(struct node *first, struct node *second, int steps)
{
	for (int step = 0; step < steps; step++)
		node_poll(step % 2 ? second : first);
}

/* False if nothing woke the nodes by `deadline`; so every wait also tests for lost wake-ups. */
static bool sleep_on_nodes(int64_t deadline)
{
	struct pollfd waits[NODES_MAX];
	nfds_t count = 0;

	for (size_t i = first_own; i < node_count; i++) {
		if (nodes[i]->paused)
			continue;

		int ret = adv_arm(nodes[i]->ep);

		if (ret == -EAGAIN)
			return true;
		must(ret);
		waits[count++] = (struct pollfd){ .fd = adv_fd(nodes[i]->ep), .events = POLLIN };
	}

	const struct timespec span = clock_timespec(deadline - clock_now());

	return ppoll(waits, count, &span, NULL) != 0;
}

bool nodes_wait(int64_t deadline)
{
	do {
		for (int i = 0; i < POLLS_BEFORE_SLEEP; i++) {
			if (nodes_poll() > 0)
				return true;
		}
	} while (clock_now() < deadline && sleep_on_nodes(deadline));
	return false;
}

void settle(void)
{
	/* A frame may wait 5 ms for its acknowledgement, and timers fire up to a tick late. */
	const int64_t longest_delay = 12 * MILLISECOND;

	while (nodes_wait(clock_after(longest_delay)))
		continue;
}

static size_t find_event(const struct node *node, struct event_filter filter)
{
	size_t at = 0;

	for (; at < node->event_count; at++) {
		const struct adv_event *event = &node->events[at];

		if ((!filter.type || filter.type == event->type) &&
		    (!filter.op || filter.op == event->op) &&
		    (!filter.peer || filter.peer == event->peer))
			break;
	}
	return at;
}

bool node_has(const struct node *node, struct event_filter filter)
{
	return find_event(node, filter) < node->event_count;
}

bool node_claim(struct node *node, struct event_filter filter, struct adv_event *event)
{
	size_t at = find_event(node, filter);

	if (at == node->event_count)
		return false;
	if (event)
		*event = node->events[at];
	node->event_count--;
	memmove(&node->events[at], &node->events[at + 1],
		(node->event_count - at) * sizeof(*node->events));
	return true;
}
