#include "msg/api/status.h"

#include "diagnose/status.h"
#include "msg/api/counters.h"
#include "msg/api/dump.h"
#include "msg/api/endpoint.h"

#include <inttypes.h>

static const char *why_waiting(const struct conn *conn, const struct conn_figures *figures)
{
	if (conn_is_ending(conn))
		return NULL;
	if (conn->phase != PHASE_ESTABLISHED)
		return "it is not connected yet";
	if (conn->latest_event == ADV_EV_PEER_STALLED)
		return "the link has broken, and is being replaced";
	if (figures->credits == 0)
		return "the peer gives no credit: it is stopped, or holds too many of our messages";
	if (figures->unmatched > 0)
		return figures->receives_posted > 0
			       ? "messages have come whose tags match none of the receives"
			       : "messages have come that no receive has asked for";
	if (figures->outgoing > 0)
		return "sends, puts or gets wait for the peer to answer, or to post a receive";
	return figures->receives_posted > 0 ? "receives wait for the peer to send" : NULL;
}

static void write_conn(struct json *json, const struct conn *conn)
{
	char details[2048];
	const struct conn_figures figures =
		dump_conn(conn, &(struct text){ details, sizeof(details), 0 });
	const struct adv_peer_info info = dump_info(conn);

	json_open(json, NULL, '{');
	json_count(json, "peer", ADV_PEER_INDEX(conn->peer.handle));
	json_text(json, "address", info.address);
	json_text(json, "seen_address", info.seen_address);
	json_text(json, "state", dump_state(conn));
	json_text(json, "transport", info.transport);
	json_text(json, "device", info.device);
	json_text(json, "why", info.why);
	json_count(json, "qp", figures.pipe.qp);
	json_count(json, "packets_sent", figures.pipe.sent);
	json_count(json, "packets_unacknowledged", figures.pipe.unacknowledged);
	json_count(json, "packets_received", figures.pipe.received);
	json_count(json, "credits", figures.credits);
	json_count(json, "sends_queued", figures.sends_queued);
	json_count(json, "receives_posted", figures.receives_posted);
	json_count(json, "messages_unmatched", figures.unmatched);
	json_text(json, "waiting", why_waiting(conn, &figures));
	json_text(json, "failure", conn->peer.reason);
	json_text(json, "details", details);
	json_open(json, "counters", '{');
	for (enum peer_counter i = 0; i < PEER_COUNTERS; i++)
		json_count(json, peer_counter_names[i], peer_counter(&conn->peer, i));
	json_close(json, '}');
	json_close(json, '}');
}

static void write_refusals(struct json *json, const struct refusals *refusals)
{
	json_open(json, "refusals", '[');
	for (uint64_t n = refusals->total - min_u64(refusals->total, REFUSALS_KEPT);
	     n < refusals->total; n++) {
		const struct refusal *refusal = &refusals->latest[n % REFUSALS_KEPT];

		json_open(json, NULL, '{');
		json_count(json, "age_ms", (uint64_t)((clock_now() - refusal->at) / MILLISECOND));
		json_text(json, "address", refusal->address);
		json_text(json, "cause", refusal->sentence);
		json_close(json, '}');
	}
	json_close(json, ']');
}

static void write_endpoint(struct status_source *source, struct json *json)
{
	struct adv_ep *ep = container_of(source, struct adv_ep, status);
	const struct call call = call_begin(ep);
	const struct listener *listener = &ep->connector.listener;
	char incarnation[2 * sizeof(uint64_t) + 1];
	const char *name;
	uint64_t value;

	snprintf(incarnation, sizeof(incarnation), "%016" PRIx64, ep->core.incarnation);
	json_text(json, "address", listener->address.text);
	json_text(json, "incarnation", incarnation);
	json_count(json, "idle_ms",
		   (uint64_t)(max_i64(clock_coarse() - ep->polled_at, 0) / MILLISECOND));
	json_open(json, "counters", '{');
	for (unsigned i = 0; counters_read(ep, i, &name, &value); i++)
		json_count(json, name, value);
	json_close(json, '}');
	write_refusals(json, &listener->refusals);
	json_open(json, "connections", '[');
	for (uint32_t i = 0; i < ep->core.peers.used; i++)
		if (peer_at(&ep->core.peers, i))
			write_conn(json, conn_of(peer_at(&ep->core.peers, i)));
	json_close(json, ']');
	call_end(&call, 0);
}

int status_start(struct adv_ep *ep)
{
	ep->polled_at = clock_coarse();
	ep->status = (struct status_source){ STATUS_ENDPOINTS, .write = write_endpoint };

	const int ret = adv_status_add(&ep->status);

	return ret ? fail(-ret, "cannot open the socket for adverb status: %m") : 0;
}

void status_stop(struct adv_ep *ep)
{
	adv_status_remove(&ep->status);
}
