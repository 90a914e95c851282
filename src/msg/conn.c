#include "msg/conn.h"

#include "msg/endpoint.h"
#include "msg/line.h"
#include "msg/rendezvous.h"
#include "msg/rma.h"
#include "msg/send.h"
#include "msg/witness.h"
#include "util/random.h"

#include <stdlib.h>

static struct event peer_event(enum adv_event_type type, adv_peer peer)
{
	return (struct event){ .body = { .type = (uint16_t)type, .peer = peer } };
}

static struct conn *make_at(struct adv_ep *ep, uint32_t index)
{
	struct conn *conn = calloc(1, sizeof(*conn));
	struct conn_slot *slot = &ep->conns[index];

	if (!conn)
		return fail_null(ENOMEM, "no memory for a connection");
	conn->earlier = slot->conn;
	slot->generation = slot->generation % UINT32_MAX + 1;
	ep->conn_limit = max_u32(ep->conn_limit, index + 1);
	ep->counters.peers++;

	conn->ep = ep;
	conn->handle = (uint64_t)slot->generation << 32 | index;
	conn->token = (uint32_t)random_u64() << TOKEN_INDEX_BITS | index;
	conn->small_max = ADV_SMALL;
	conn->depth = (uint32_t)min_u64(ep->tune.depth, OPENING_DEPTH);
	op_table_init(&conn->receives);
	op_table_init(&conn->serves);
	conn->ready = peer_event(ADV_EV_READY, conn->handle);
	conn->up = conn->resumed = peer_event(ADV_EV_PEER_UP, conn->handle);
	conn->stalled = peer_event(ADV_EV_PEER_STALLED, conn->handle);
	conn->down = peer_event(ADV_EV_PEER_DOWN, conn->handle);
	lane_init(&conn->lanes[LANE_CONTROL], conn, LANE_CONTROL);
	lane_init(&conn->lanes[LANE_BULK], conn, LANE_BULK);
	pthread_mutex_lock(&ep->slots_mutex);
	slot->conn = conn;
	pthread_mutex_unlock(&ep->slots_mutex);
	return conn;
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
	return make_at(ep, index);
}

struct conn *conn_new_after(struct conn *earlier)
{
	return make_at(earlier->ep, ADV_PEER_INDEX(earlier->handle));
}

static struct list *symmetric_conns(struct adv_ep *ep, uint64_t incarnation)
{
	return &ep->symmetric[incarnation % ep->max_peers];
}

void conn_make_symmetric(struct conn *conn)
{
	conn->symmetric = true;
	list_mark(symmetric_conns(conn->ep, conn->incarnation), &conn->by_incarnation);
}

struct conn *symmetric_conn(struct adv_ep *ep, uint64_t incarnation)
{
	list_for_each(struct conn, conn, symmetric_conns(ep, incarnation), by_incarnation.node)
		if (conn->incarnation == incarnation && conn->state < CONN_CLOSING)
			return conn;
	return NULL;
}

void conn_free(struct conn *conn)
{
	struct adv_ep *ep = conn->ep;
	uint32_t index = ADV_PEER_INDEX(conn->handle);
	struct conn **place = &ep->conns[index].conn;

	dial_forget(conn);
	op_table_free(&conn->receives);
	op_table_free(&conn->serves);
	list_unmark(symmetric_conns(ep, conn->incarnation), &conn->by_incarnation);
	list_unmark(&ep->departed, &conn->departed);
	list_unmark(&ep->attention, &conn->attention);
	list_unmark(&ep->ops.starved, &conn->starved);
	event_withdraw(&ep->events, &conn->ready);
	while (*place != conn)
		place = &(*place)->earlier;
	pthread_mutex_lock(&ep->slots_mutex);
	*place = conn->earlier;
	pthread_mutex_unlock(&ep->slots_mutex);
	ep->lowest_free_conn = min_u32(ep->lowest_free_conn, index);
	free(conn);
}

struct conn *conn_named(const struct adv_ep *ep, adv_peer peer)
{
	struct conn *conn = conn_at(ep, ADV_PEER_INDEX(peer));

	while (conn && conn->handle != peer)
		conn = conn->earlier;
	return conn;
}

struct conn *conn_find(struct adv_ep *ep, adv_peer peer)
{
	uint32_t index = ADV_PEER_INDEX(peer), generation = (uint32_t)(peer >> 32);
	struct conn *conn = conn_named(ep, peer);

	if (conn)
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

static const char *what_is_late(const struct conn *conn)
{
	if (conn->announced)
		return "a broken link was not replaced in time";
	if (conn->lanes[LANE_CONTROL].state == LANE_UP)
		return conn->nic->reach.flags & REACH_ROCE
			       ? "the peer answers over TCP but not over RoCEv2: is UDP port 4791 "
				 "blocked?"
			       : "the peer answers over TCP, but its device does not";
	if (conn->dial.retry.running && !conn->line && conn->dial.error == ECONNREFUSED)
		return "nobody was listening before the time ran out";
	return conn->reason[0] ? "no link came up in time"
			       : "the peer did not answer in time: it is not polling, or is out of "
				 "descriptors";
}

COLD void conn_time_out(struct conn *conn)
{
	error_describe(ETIMEDOUT, "%s%s%s", what_is_late(conn), conn->reason[0] ? ": " : "",
		       conn->reason);
	conn_end(conn, -ETIMEDOUT, FAREWELL_TIMEOUT, error_sentence());
}

static void timed_out(struct timer *timer)
{
	conn_time_out(container_of(timer, struct conn, timer));
}

int64_t conn_patience(const struct conn *conn, int64_t since)
{
	const int64_t span = conn->timeout ? conn->timeout : conn->ep->tune.peer_timeout;

	return span < 0 || span > NEVER - since ? NEVER : since + span;
}

void conn_start_timeout(struct conn *conn)
{
	const int64_t failing_since = conn->lanes[LANE_CONTROL].failing_since;

	timer_start(&conn->ep->timers, &conn->timer,
		    conn_patience(conn, failing_since ? failing_since : clock_now()), timed_out);
}

bool conn_has_line(const struct conn *conn)
{
	return conn->line && conn->line->greeted;
}

void conn_send_record(struct conn *conn, const struct record *record)
{
	if (conn_has_line(conn))
		line_send(conn->line, record);
}

int conn_survey_path(struct conn *conn, bool afresh)
{
	int ret = conn->nic->port_is_up && !afresh ? 0 : nic_survey_port(conn->nic);

	return ret || (conn->path.mtu && !afresh) ? ret : path_survey(conn->nic, &conn->path);
}

void conn_establish(struct conn *conn, const struct hello *peer, uint8_t nic_index,
		    uint8_t peer_nic_index, const struct path *path)
{
	struct adv_ep *ep = conn->ep;

	dial_stop(conn);
	conn->line->greeted = true;
	conn->incarnation = peer->incarnation;
	conn->is_neighbour = witness_look(peer->incarnation) == WITNESS_ALIVE;
	conn->peer_token = conn->packet_token = peer->token;
	conn->depth = (uint32_t)min_u64(ep->tune.depth, peer->depth);
	conn->small_max = (uint32_t)min_u64(ep->tune.eager, peer->eager);
	conn->fragments = (uint32_t)min_u64(ep->tune.fragments, peer->fragments);
	conn->checksum_agreed |= (peer->flags & HELLO_CHECKSUM) != 0;
	conn->checksum = conn->checksum_agreed || ep->tune.checksum;
	inbox_set_pace(conn);
	conn->inbox.credit_limit = max_u32(conn->depth, OPENING_DEPTH);
	conn->nic = &ep->nics.nics[nic_index];
	conn->nic_index = nic_index;
	conn->peer_nic_index = peer_nic_index;
	conn->path = *path;
	bundle_set_limit(conn);
	if (conn->nic->xrc.identity)
		conn->branch.peer_domain = peer->xrc_domains[peer_nic_index];

	int ret = quota_open(conn);

	if (ret) {
		conn_fail(conn, ret);
		return;
	}
	/* Bulk first: by the time a peer is up, it need not poll again to be a target. */
	lane_offer(&conn->lanes[LANE_BULK]);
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
	if (conn->lanes[LANE_CONTROL].state == LANE_UP)
		timer_stop(&conn->ep->timers, &conn->timer);
	report(conn, &conn->up);
}

void conn_link_up(struct conn *conn)
{
	conn_attend(conn);
	if (!conn->announced && conn->path.kind == PATH_SHARED_MEMORY &&
	    !conn->lanes[LANE_CONTROL].failing_since) {
		conn_link_works(conn);
		return;
	}
	/* It also repeats the last acknowledgement, which is not retained and may have been lost.
	 */
	outbox_probe(conn);
	if (conn->announced) /* the probe may have to wait for a peer that is not polling */
		timer_stop(&conn->ep->timers, &conn->timer);
}

void conn_link_works(struct conn *conn)
{
	if (conn->lanes[LANE_CONTROL].state != LANE_UP)
		return;
	if (!conn->announced)
		conn_announce(conn);
	else if (conn->state == CONN_STALLED)
		report(conn, &conn->resumed);
	if (conn->state < CONN_CLOSING) {
		conn->state = CONN_UP;
		conn_attend(conn);
	}
}

void conn_link_broke(struct conn *conn)
{
	struct lane *lane = &conn->lanes[LANE_CONTROL];

	conn->outbox.express = 0;
	if (!lane->failing_since) {
		lane->failing_since = clock_now();
		if (conn->state < CONN_ENDING && lane->state != LANE_DRAINING)
			conn->reason[0] = '\0';
	}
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
	if (unlikely(conn->bulk.sink_is_wanted))
		rendezvous_pass_sink_on(conn);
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
