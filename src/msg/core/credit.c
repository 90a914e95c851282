#include "msg/core/credit.h"

#include "msg/core/core.h"
#include "msg/core/output.h"

enum {
	REPORTS_PER_WINDOW = 4,
	SCALE_MAX = 32,
	/* Of max_held: what all scaled windows together may add to it. */
	SCALING_SHARE = 4,
};

#define SCALE_IDLE_PERIOD SECOND

static void set_send_limit(struct credit *credit)
{
	credit->send_limit =
		(struct amount){ credit->returned.messages + credit->unit.messages * credit->scale,
				 credit->returned.bytes + credit->unit.bytes * credit->scale };
}

/* What is left to a sender whose credit is withheld may be less than a step. */
static void plan_report(struct credit *credit)
{
	const uint64_t scale = credit->withheld.messages > 0 ? 0 : credit->granted_scale;

	credit->report_at = (struct amount){
		credit->received.messages +
			max_u64(credit->unit.messages * scale / REPORTS_PER_WINDOW, 1),
		credit->received.bytes +
			max_u64(credit->unit.bytes * scale / REPORTS_PER_WINDOW, 1),
	};
}

static void set_unit(struct peer *peer, uint64_t depth, uint64_t window)
{
	struct credit *credit = &peer->credit;

	/* With room for two of the longest, a sender that waits is always owed a report. */
	credit->unit = (struct amount){ depth, max_u64(window, 2 * (uint64_t)peer->small_max) };
	set_send_limit(credit);
	plan_report(credit);
}

void credit_init(struct peer *peer)
{
	const struct tune *tune = &peer->core->loop->tune;

	peer->credit.scale = peer->credit.granted_scale = 1;
	set_unit(peer, min_u64(tune->depth, OPENING_DEPTH), tune->window);
}

void credit_agree(struct peer *peer, uint32_t depth, uint32_t window, bool may_scale)
{
	peer->credit.may_scale = may_scale;
	set_unit(peer, depth, window);
}

static uint64_t scaling_cost(const struct credit *credit, uint32_t scale)
{
	return (scale - 1) * (credit->unit.bytes + credit->unit.messages * sizeof(struct message));
}

void credit_end(struct peer *peer)
{
	struct credit *credit = &peer->credit;

	stopwatch_stop(&credit->lacking, &peer->counters[COUNT_NO_CREDIT_NS]);
	timer_stop(&peer->core->loop->lazy_timers, &credit->idle);
	peer->core->held.scaling -= scaling_cost(credit, credit->granted_scale);
	credit->granted_scale = 1;
}

static void ask_for_scale(struct peer *peer, uint32_t scale)
{
	peer->credit.is_asking = true;
	output_reply(peer, PACKET_ASK_SCALE, 0, scale);
}

static void look_for_idleness(struct timer *timer)
{
	struct peer *peer = container_of(timer, struct peer, credit.idle);
	struct credit *credit = &peer->credit;

	credit->may_scale = true;
	if (credit->scale == 1)
		return;
	if (!credit->is_asking && credit->sent.messages == credit->sent_at_last_look) {
		credit->scale = 1;
		set_send_limit(credit);
		ask_for_scale(peer, 1);
		return;
	}
	credit->sent_at_last_look = credit->sent.messages;
	loop_start_lazy_timer(peer->core->loop, timer, SCALE_IDLE_PERIOD, look_for_idleness);
}

NOINLINE void credit_note_lack(struct peer *peer)
{
	struct credit *credit = &peer->credit;

	stopwatch_start(&credit->lacking);
	if (credit->may_scale && !credit->is_asking && credit->scale < SCALE_MAX)
		ask_for_scale(peer, 2 * credit->scale);
}

static void report(struct peer *peer, void (*end)(struct peer *peer, const struct packet *packet))
{
	struct credit *credit = &peer->credit;
	uint8_t *body = output_begin_reply(peer, CREDIT_BODY);

	plan_report(credit);
	if (!body)
		return;
	credit_report_encode(body, &(struct credit_report){
					   credit->received.messages,
					   credit->received.messages - credit->withheld.messages,
					   credit->received.bytes - credit->withheld.bytes });
	end(peer, &(struct packet){ credit->latest_ping, CREDIT_BODY, PACKET_CREDIT, 0 });
	peer->core->loop->counters.acks_sent++;
}

NOINLINE void credit_report(struct peer *peer)
{
	report(peer, output_end_reply);
}

NOINLINE void credit_report_at_leisure(struct peer *peer)
{
	report(peer, output_end_at_leisure);
}

uint64_t credit_ping(struct peer *peer)
{
	output_reply(peer, PACKET_PING, 0, ++peer->credit.pings_sent);
	return peer->credit.pings_sent;
}

bool credit_withhold(struct peer *peer, uint64_t bytes)
{
	struct credit *credit = &peer->credit;

	amount_add(&credit->withheld, bytes);
	if (credit->withheld.messages == 1)
		credit_report(peer);
	credit->report_at.messages = credit->received.messages + 1;
	credit->report_at.bytes = credit->received.bytes + 1;
	return credit->withheld.messages <=
		       max_u64(credit->unit.messages * credit->granted_scale, OPENING_DEPTH) &&
	       credit->withheld.bytes <= max_u64(credit->unit.bytes * credit->granted_scale,
						 (uint64_t)OPENING_DEPTH * ADV_SMALL);
}

void credit_release(struct peer *peer, uint64_t bytes)
{
	peer->credit.withheld.messages--;
	peer->credit.withheld.bytes -= bytes;
	credit_report(peer);
}

static const char *take_report(struct peer *peer, uint64_t ping, const struct credit_report *report)
{
	struct credit *credit = &peer->credit;

	if (report->received > credit->sent.messages || report->received < credit->confirmed ||
	    report->messages > report->received || report->messages < credit->returned.messages ||
	    report->bytes > credit->sent.bytes || report->bytes < credit->returned.bytes ||
	    ping > credit->pings_sent)
		return "it returns credit for what was never sent";
	if (credit->lacking.since && report->messages > credit->returned.messages)
		stopwatch_stop(&credit->lacking, &peer->counters[COUNT_NO_CREDIT_NS]);
	credit->confirmed = report->received;
	credit->pings_answered = ping;
	credit->returned = (struct amount){ report->messages, report->bytes };
	set_send_limit(credit);
	return NULL;
}

static void grant_scale(struct peer *peer, uint32_t wanted)
{
	struct credit *credit = &peer->credit;
	struct held_store *held = &peer->core->held;
	const uint64_t others = held->scaling - scaling_cost(credit, credit->granted_scale);
	const uint64_t total = others + scaling_cost(credit, wanted);

	if (wanted < credit->granted_scale ||
	    (total <= held->limit / SCALING_SHARE && credit->withheld.messages == 0)) {
		held->scaling = total;
		credit->granted_scale = wanted;
	}
	credit_report(peer);
	output_reply(peer, PACKET_SCALE, 0, credit->granted_scale);
}

static void take_scale(struct peer *peer, uint32_t granted)
{
	struct credit *credit = &peer->credit;

	credit->is_asking = false;
	if (granted == credit->scale) /* refused, or given up: no asking until the timer fires */
		credit->may_scale = false;
	credit->scale = granted;
	set_send_limit(credit);
	if (!credit->idle.running)
		loop_start_lazy_timer(peer->core->loop, &credit->idle, SCALE_IDLE_PERIOD,
				      look_for_idleness);
}

const char *credit_take_packet(struct peer *peer, const struct packet *packet, const uint8_t *body)
{
	if (peer_waits_to_send(peer) || peer->state == PEER_CLOSING)
		peer_schedule(peer);
	if (packet->type == PACKET_CREDIT) {
		const struct credit_report report = credit_report_decode(body);

		return take_report(peer, packet->tag, &report);
	}
	if (packet->type == PACKET_PING) {
		peer->credit.latest_ping = packet->tag;
		credit_report(peer);
		return NULL;
	}
	if (packet->tag < 1 || packet->tag > SCALE_MAX ||
	    (packet->type == PACKET_SCALE && !peer->credit.is_asking))
		return "it scales a window in a way that was not agreed";
	if (packet->type == PACKET_ASK_SCALE)
		grant_scale(peer, (uint32_t)packet->tag);
	else
		take_scale(peer, (uint32_t)packet->tag);
	return NULL;
}
