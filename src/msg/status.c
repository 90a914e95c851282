/*
 * An endpoint's part of `adverb status`. It is written by another thread, with no lock but the one
 * that keeps connections from being freed, so the figures of a busy one need not fit each other.
 */
#include "msg/dump.h"
#include "msg/endpoint.h"

#include <inttypes.h>

static const char *why_waiting(const struct conn *conn)
{
	if (conn->state == CONN_OPENING)
		return "it is not connected yet";
	if (conn->state == CONN_STALLED)
		return "the link has broken, and is being replaced";
	if (conn->state >= CONN_ENDING)
		return NULL;
	if (outbox_free_credits(conn) == 0)
		return "the peer gives no credit: it does not poll, or holds too many of our "
		       "messages";
	if (!list_empty(&conn->waiting) && conn->receives.exact.count > 0)
		return "messages have come whose tags match none of the receives";
	if (!list_empty(&conn->waiting))
		return "messages have come that no receive has asked for";
	if (!list_empty(&conn->outgoing))
		return "sends, puts or gets wait for the peer to poll, or to post a receive";
	return conn->receives.exact.count > 0 ? "receives wait for the peer to send" : NULL;
}

static void write_conn(struct json *json, const struct conn *conn)
{
	char details[2048];

	dump_conn(conn, details, sizeof(details));
	json_open(json, NULL, '{');
	json_count(json, "peer", ADV_PEER_INDEX(conn->handle));
	json_text(json, "address", conn->address);
	json_text(json, "state", dump_state(conn));
	json_count(json, "qp", conn->lanes[LANE_CONTROL].qpn);
	json_count(json, "packets_sent", conn->outbox.next_sequence);
	json_count(json, "packets_unacknowledged",
		   conn->outbox.next_sequence - conn->outbox.acknowledged);
	json_count(json, "packets_received", conn->inbox.received);
	json_count(json, "credits", outbox_free_credits(conn));
	json_count(json, "sends_queued", dump_length(&conn->queued));
	json_count(json, "receives_posted", conn->receives.exact.count);
	json_count(json, "messages_unmatched", dump_length(&conn->waiting));
	json_text(json, "waiting", why_waiting(conn));
	json_text(json, "failure", conn->reason);
	json_text(json, "details", details);
	json_close(json, '}');
}

static void write_endpoint(struct status_source *source, struct json *json)
{
	struct adv_ep *ep = container_of(source, struct adv_ep, status);
	char incarnation[2 * sizeof(ep->incarnation) + 1];

	snprintf(incarnation, sizeof(incarnation), "%016" PRIx64, ep->incarnation);
	json_text(json, "address", ep->address);
	json_text(json, "incarnation", incarnation);
	json_count(json, "idle_ms", (uint64_t)max_i64(clock_coarse() - ep->tick, 0) / MILLISECOND);
	json_open(json, "connections", '[');
	for (uint32_t i = 0; i < ep->conn_limit; i++) {
		struct conn copy;

		pthread_mutex_lock(&ep->slots_mutex);

		const bool is_there = ep->conns[i].conn != NULL;

		if (is_there)
			copy = *ep->conns[i].conn;
		pthread_mutex_unlock(&ep->slots_mutex);
		if (is_there)
			write_conn(json, &copy);
	}
	json_close(json, ']');
}

int status_start(struct adv_ep *ep)
{
	ep->tick = clock_coarse();
	ep->status = (struct status_source){ STATUS_ENDPOINTS, .write = write_endpoint };
	return adv_status_add(&ep->status) ? fail(errno, "%s", adv_device_last_error()) : 0;
}
