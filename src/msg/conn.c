#include "msg/conn.h"

#include "msg/endpoint.h"
#include "msg/line.h"
#include "msg/rma.h"
#include "msg/send.h"
#include "util/random.h"

#include <stdlib.h>

static struct event peer_event(enum adv_event_type type, adv_peer peer)
{
	return (struct event){ .body = { .type = (uint16_t)type, .peer = peer } };
}

struct conn *conn_new(struct adv_ep *ep)
{
	uint32_t index = ep->lowest_free_conn;

	while (index < ep->max_peers && ep->conns[index].conn)
		index++;
	ep->lowest_free_conn = index;
	if (index == ep->max_peers)
		return fail_null(EOVERFLOW, "the endpoint has its limit of %u peers (max_peers)",
				 ep->max_peers);

	struct conn *conn = calloc(1, sizeof(*conn));
	struct conn_slot *slot = &ep->conns[index];

	if (!conn)
		return fail_null(ENOMEM, "no memory for a connection");
	slot->conn = conn;
	slot->generation = slot->generation % UINT32_MAX + 1;
	ep->conn_limit = max_u32(ep->conn_limit, index + 1);
	ep->counters.peers++;

	conn->ep = ep;
	conn->handle = (uint64_t)slot->generation << 32 | index;
	conn->token = (uint32_t)random_u64() << TOKEN_INDEX_BITS | index;
	conn->small_max = ADV_SMALL;
	conn->depth = (uint32_t)min_u64(ep->tune.depth, OPENING_DEPTH);
	conn->timeout = ep->peer_timeout;
	conn->ready = peer_event(ADV_EV_READY, conn->handle);
	conn->up = conn->resumed = peer_event(ADV_EV_PEER_UP, conn->handle);
	conn->stalled = peer_event(ADV_EV_PEER_STALLED, conn->handle);
	conn->down = peer_event(ADV_EV_PEER_DOWN, conn->handle);
	lane_init(&conn->lanes[LANE_CONTROL], conn, LANE_CONTROL);
	lane_init(&conn->lanes[LANE_BULK], conn, LANE_BULK);
	return conn;
}

void conn_free(struct conn *conn)
{
	struct adv_ep *ep = conn->ep;
	uint32_t index = ADV_PEER_INDEX(conn->handle);

	list_unmark(&ep->departed, &conn->departed);
	list_unmark(&ep->attention, &conn->attention);
	list_unmark(&ep->ops.starved, &conn->starved);
	event_withdraw(&ep->events, &conn->ready);
	ep->conns[index].conn = NULL;
	ep->lowest_free_conn = min_u32(ep->lowest_free_conn, index);
	free(conn);
}

struct conn *conn_find(struct adv_ep *ep, adv_peer peer)
{
	uint32_t index = ADV_PEER_INDEX(peer), generation = (uint32_t)(peer >> 32);
	struct conn *conn = conn_at(ep, index);

	if (conn && conn->handle == peer)
		return conn;
	if (index < ep->conn_limit && generation > 0 && generation <= ep->conns[index].generation)
		return fail_null(ENOTCONN, "the connection to peer %u has ended", index);
	return fail_null(EINVAL, "%#llx is not a peer of this endpoint", (unsigned long long)peer);
}

int conn_refuse_post(const struct conn *conn)
{
	return fail(ENOTCONN, "the connection to %s has ended: %s", conn->address,
		    conn->state == CONN_CLOSING ? "it was disconnected" : conn->reason);
}

struct conn *conn_for_posting(struct adv_ep *ep, adv_peer peer)
{
	struct conn *conn = conn_find(ep, peer);

	if (conn)
		conn_close_bundle(conn);
	if (conn && conn->state >= CONN_CLOSING) {
		conn_refuse_post(conn);
		return NULL;
	}
	if (conn && conn->dial.lazy)
		dial_begin(conn);
	return conn;
}

static void timed_out(struct timer *timer)
{
	struct conn *conn = container_of(timer, struct conn, timer);
	const char *reason = "the peer did not answer in time: is it polling?";

	if (conn->announced)
		reason = "a broken link was not replaced in time";
	else if (conn->dial.retry.running)
		reason = "nobody was listening before the time ran out";
	conn_end(conn, -ETIMEDOUT, FAREWELL_TIMEOUT, reason);
}

void conn_start_timeout(struct conn *conn)
{
	timer_start(&conn->ep->timers, &conn->timer, clock_after(conn->timeout), timed_out);
}

void conn_send_record(struct conn *conn, const struct record *record)
{
	if (conn->line)
		line_send(conn->line, record);
}

void conn_establish(struct conn *conn, const struct hello *peer, uint8_t nic_index,
		    uint8_t peer_nic_index)
{
	struct adv_ep *ep = conn->ep;
	struct nic *nic = &ep->nics.nics[nic_index];

	dial_stop(conn);
	conn->incarnation = peer->incarnation;
	conn->peer_token = peer->token;
	conn->depth = (uint32_t)min_u64(ep->tune.depth, peer->depth);
	conn->small_max = (uint32_t)min_u64(ep->tune.eager, peer->eager);
	conn->fragments = (uint32_t)min_u64(ep->tune.fragments, peer->fragments);
	conn->checksum = ep->tune.checksum || peer->flags & HELLO_CHECKSUM;
	inbox_set_pace(conn);
	conn->inbox.credit_limit = max_u32(conn->depth, OPENING_DEPTH);

	int ret = nic_reserve_completions(nic, lanes_completions(conn->depth));

	if (ret) {
		conn_fail(conn, ret);
		return;
	}
	conn->nic = nic;
	conn->nic_index = nic_index;
	conn->peer_nic_index = peer_nic_index;
	/* Bulk first: by the time a peer is up, it need not poll again to be a target. */
	lane_offer(&conn->lanes[LANE_BULK]);
	if (conn->state < CONN_ENDING)
		lane_offer(&conn->lanes[LANE_CONTROL]);
	if (conn->state < CONN_CLOSING)
		rma_start_waiting(conn);
}

static void report(struct conn *conn, struct event *event)
{
	conn->latest_event = event->body.type;
	event_raise(&conn->ep->events, event);
}

void conn_announce(struct conn *conn)
{
	conn->known = conn->announced = true;
	report(conn, &conn->up);
}

void conn_link_up(struct conn *conn)
{
	/* Acknowledgements are not retained, and the last ones may have been lost. */
	conn->inbox.ack_due |= conn->announced;
	conn_attend(conn);
	if (!conn->announced)
		conn_announce(conn);
	else if (conn->state == CONN_STALLED)
		report(conn, &conn->resumed);
	timer_stop(&conn->ep->timers, &conn->timer);
	if (conn->state < CONN_CLOSING)
		conn->state = CONN_UP;
}

void conn_link_broke(struct conn *conn)
{
	conn->outbox.express = 0;
	if (conn->state < CONN_ENDING && !conn->timer.running)
		conn_start_timeout(conn);
	if (conn->state != CONN_UP)
		return;
	conn->state = CONN_STALLED;
	if (!conn->resumed.queued.listed) {
		report(conn, &conn->stalled);
		return;
	}
	/* The program has not heard that the last stall ended, so it sees one long one. */
	event_withdraw(&conn->ep->events, &conn->resumed);
	conn->latest_event = ADV_EV_PEER_STALLED;
}

NOINLINE void conn_attend(struct conn *conn)
{
	list_mark(&conn->ep->attention, &conn->attention);
}

void conn_acknowledge_soon(struct conn *conn)
{
	conn->inbox.ack_due = true;
	conn_attend(conn);
}

static void service_open(struct conn *conn)
{
	conn->hungry = false;
	sends_advance(conn);
	outbox_push(conn);
	bulk_push(conn);
	if (conn->ready_owed && conn->state < CONN_CLOSING && list_empty(&conn->queued) &&
	    outbox_has_room(conn, conn->small_max)) {
		conn->ready_owed = false;
		event_raise(&conn->ep->events, &conn->ready);
	}
	conn->hungry |= conn->ready_owed;
}

NOINLINE void conn_service(struct conn *conn)
{
	if (conn->state < CONN_CLOSING) {
		service_open(conn);
	} else if (conn->state == CONN_CLOSING) {
		outbox_push(conn);
		if (outbox_has_arrived(conn))
			conn_end(conn, 0, FAREWELL_ORDERLY, "it was disconnected");
	} else if (conn->state == CONN_ENDING && conn->lanes[LANE_CONTROL].state == LANE_EMPTY &&
		   conn->lanes[LANE_BULK].state == LANE_EMPTY) {
		conn_finalise(conn);
	}
}
