#include "msg/connect/conn.h"

#include "util/error.h"
#include "util/random.h"

#include <stdlib.h>

#define FIRST_BACKOFF MILLISECOND

static struct event peer_event(enum adv_event_type type, adv_peer peer)
{
	return (struct event){ .body = { .type = (uint16_t)type, .peer = peer } };
}

struct conn *conn_new(struct connector *connector, struct conn *earlier)
{
	struct conn *conn = calloc(1, sizeof(*conn));

	if (!conn)
		return fail_null(ENOMEM, "no memory for a connection");
	if (peer_init(&conn->peer, connector->core, earlier ? &earlier->peer : NULL)) {
		free(conn);
		return NULL;
	}

	const adv_peer handle = conn->peer.handle;

	conn->connector = connector;
	conn->token = (uint32_t)random_u64() << TOKEN_INDEX_BITS | ADV_PEER_INDEX(handle);
	conn->socket.watch.fd = -1;
	conn->seen = socket_address_wildcard(AF_INET, 0);
	conn->up = conn->resumed = peer_event(ADV_EV_PEER_UP, handle);
	conn->stalled = peer_event(ADV_EV_PEER_STALLED, handle);
	conn->down = peer_event(ADV_EV_PEER_DOWN, handle);
	connector->open_count++;
	return conn;
}

void conn_forget_addresses(struct conn *conn)
{
	if (conn->dial.addresses)
		freeaddrinfo(conn->dial.addresses);
	conn->dial.addresses = conn->dial.current = NULL;
	conn->dial.is_persistent = false;
}

void conn_free(struct conn *conn)
{
	struct connector *connector = conn->connector;

	conn_forget_addresses(conn);
	if (conn->is_symmetric)
		buckets_remove(&connector->symmetric, conn->peer.incarnation,
			       &conn->by_incarnation);
	list_unmark(&connector->departed, &conn->departed);
	event_withdraw(&connector->core->events, &conn->up);
	event_withdraw(&connector->core->events, &conn->stalled);
	event_withdraw(&connector->core->events, &conn->resumed);
	event_withdraw(&connector->core->events, &conn->down);
	peer_retire(&conn->peer);
	free(conn);
}

static uint64_t incarnation_of(const struct buckets *buckets, const struct list_node *node)
{
	(void)buckets;
	return container_of(node, struct conn, by_incarnation)->peer.incarnation;
}

void conn_make_symmetric(struct conn *conn)
{
	if (!conn->is_symmetric)
		buckets_add(&conn->connector->symmetric, conn->peer.incarnation,
			    &conn->by_incarnation, incarnation_of);
	conn->is_symmetric = true;
}

struct conn *conn_find_symmetric(const struct connector *connector, uint64_t incarnation)
{
	list_for_each(struct conn, conn, bucket_of(&connector->symmetric, incarnation),
		      by_incarnation)
		if (conn->peer.incarnation == incarnation && conn->peer.state == PEER_OPEN)
			return conn;
	return NULL;
}

void conn_back_off(struct conn *conn, void (*fire)(struct timer *timer))
{
	struct dial *dial = &conn->dial;
	struct loop *loop = conn_loop(conn);

	timer_start(&loop->timers, &dial->retry, clock_after(dial->backoff), fire);
	dial->backoff =
		min_i64(dial->backoff ? 2 * dial->backoff : FIRST_BACKOFF, loop->tune.backoff);
}

void conn_stop_dialling(struct conn *conn)
{
	timer_stop(&conn_loop(conn)->timers, &conn->dial.retry);
	conn->dial.is_lazy = false;
	conn->dial.backoff = 0;
}
