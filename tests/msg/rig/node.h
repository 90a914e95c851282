/*
 * Endpoints that one thread polls in turn. Waiting for anything polls every node that is not
 * paused, and each node keeps its events until the test claims them.
 */
#pragma once

#include "rig/transport.h"
#include "support/harness.h"

#include <adverb.h>

#define LOOPBACK "127.0.0.1:0"
#define TUNE(text) ADV_OPTS(ep, .tune = (text))
/* For a node that must learn nothing between two calls. */
#define NO_THREAD TUNE("progress=off")
#define FLAGS(bits) ADV_OPTS(op, .flags = (bits))

/* The line of the test, which is what a failure should name. */
struct place {
	const char *file;
	int line;
};

#define HERE ((struct place){ __FILE__, __LINE__ })
#define require_at(at, condition, ...) \
	((condition) ? (void)0 : harness_fail((at).file, (at).line, __VA_ARGS__))

struct node {
	struct adv_ep *ep;
	adv_peer peer; /* the connection that helpers use: the latest made */
	bool paused;
	struct adv_event *events; /* polled and not claimed, oldest first */
	size_t event_count, event_room;
};

struct node *node_listen(const char *address, const struct adv_ep_opts *opts);
struct node *node_open(const struct adv_ep_opts *opts);
/* NULL if it does not open. */
struct node *node_try_open(const struct adv_ep_opts *opts);
/* Static text, valid until the next call. */
const char *node_address(struct node *node);
/* Only starts to connect. */
void node_dial(struct node *node, const char *address, const struct adv_peer_opts *opts);
/* Connects and claims UP at both ends. */
void node_connect(struct node *client, struct node *server);
/* Opens a node and connects it to `server`. */
struct node *node_join(struct node *server, const struct adv_ep_opts *opts);
/* Returns what adv_close() does. */
int node_close(struct node *node, int64_t linger);
/* Stops its polls and its progress thread, as if its process were stopped. */
void node_pause(struct node *node);
/* Stops its polls alone, as if its program were computing. */
void node_compute(struct node *node);
/* Ends either of those. */
void node_resume(struct node *node);
uint64_t node_counter(struct node *node, const char *name);
struct adv_peer_info node_peer_info(struct node *node);

/* Closes every node; fails if a DONE or MESSAGE event is unclaimed. */
void nodes_close(void);
/* Closes every node and checks nothing. */
void nodes_abandon(void);
/* For a forked child, which must leave its parent's endpoints alone. */
void nodes_disown(void);

/* One poll that does not block; returns the number of new events. */
size_t node_poll(struct node *node);
/* One such poll of each running node. */
size_t nodes_poll(void);
/* `steps` polls in all, of `first` and `second` alternately. */
void poll_by_turns(struct node *first, struct node *second, int steps);
/* Polls until there is a new event or `deadline` passes, sleeping on the nodes' descriptors. */
bool nodes_wait(int64_t deadline);
/* Polls until there has been no event for longer than the library puts anything off. */
void settle(void);

/* Polls until something that raises no event has happened. */
#define poll_until(condition) \
	for (const int64_t give_up = clock_after(TEST_PATIENCE); !(condition); \
	     nodes_wait(clock_after(100 * MICROSECOND))) \
	require(clock_now() < give_up, "still not true: %s", #condition)

/* Zero fields match anything. */
struct event_filter {
	enum adv_event_type type;
	adv_op op;
	adv_peer peer;
};

#define EVENT(...) ((struct event_filter){ __VA_ARGS__ })

/* Claims the oldest match among the events polled so far. `event` may be NULL. */
bool node_claim(struct node *node, struct event_filter filter, struct adv_event *event);
bool node_has(const struct node *node, struct event_filter filter);

#define await_event(node, kind) await_event_at(HERE, node, EVENT(.type = (kind)))
struct adv_event await_event_at(struct place at, struct node *node, struct event_filter filter);

/* These two take what a post returned: a refusal fails the test and 0 counts as success. */
#define await_done(node, op) await_done_at(HERE, node, op)
struct adv_event await_done_at(struct place at, struct node *node, adv_op op);
#define expect_done(node, op, status) expect_done_at(HERE, node, op, status)
struct adv_event expect_done_at(struct place at, struct node *node, adv_op op, int status);

#define expect_pending(node, op) expect_pending_at(HERE, node, op)
void expect_pending_at(struct place at, struct node *node, adv_op op);

#define expect_no_event(node, kind) expect_no_event_at(HERE, node, EVENT(.type = (kind)))
void expect_no_event_at(struct place at, struct node *node, struct event_filter filter);

/* These two are about node->peer. */
#define expect_up(node) \
	await_event_at(HERE, node, EVENT(.type = ADV_EV_PEER_UP, .peer = (node)->peer))
#define expect_down(node, status) expect_down_at(HERE, node, status)
struct adv_event expect_down_at(struct place at, struct node *node, int status);

/* Cancels an operation that cannot have finished, and claims its event. */
#define expect_cancel(node, op) expect_cancel_at(HERE, node, op)
struct adv_event expect_cancel_at(struct place at, struct node *node, adv_op op);

/* A call returned `status`, and adv_last_error() has a sentence that contains `word`. */
#define expect_refusal(result, status, word) expect_refusal_at(HERE, result, status, word)
void expect_refusal_at(struct place at, int64_t status, int expected, const char *word);

/* Returns the result of a call that must not fail. */
#define must(result) must_at(HERE, result)
int64_t must_at(struct place at, int64_t result);
