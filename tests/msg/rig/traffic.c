#include "rig/traffic.h"

#include "rig/rig.h"

enum { LEAST_READ_BACKS = 4 };
#define KEY_TAG UINT64_MAX

/* Spread evenly over the powers of two, and the same at both ends. */
static size_t length_of(const struct traffic *traffic, uint64_t number)
{
	struct prng prng = prng_seeded();

	prng.state ^= prng_scramble(number);

	const uint64_t bound = UINT64_C(2) << prng_below(&prng, 20);

	return prng_between(&prng, 0, min_u64(bound, traffic->plan.largest));
}

static void note_post(struct traffic *traffic, struct traffic_slot *slot, adv_op op)
{
	if (op == -ENOTCONN && traffic->plan.may_end)
		return;
	slot->op = must(op);
	traffic->pending += op > 0;
}

struct traffic *traffic_start(struct node *node, struct traffic_plan plan)
{
	static uint64_t started;
	struct traffic *traffic = buffer_blank(sizeof(*traffic));
	const struct region region = region_make(node, memory_kinds[started % 2],
						 TRAFFIC_LANES * plan.largest, READ_WRITE);

	*traffic = (struct traffic){ node, node->peer, plan, prng_seeded(),
				     .key_receive.job = SLOT_KEY };
	traffic->prng.state ^= prng_scramble(++started);
	for_each(slot, traffic->sends)
		*slot = (struct traffic_slot){ SLOT_SEND, .bytes = buffer_blank(plan.largest) };
	for_each(slot, traffic->receives)
		*slot = (struct traffic_slot){ SLOT_RECEIVE, .bytes = buffer_blank(plan.largest) };
	for_each(slot, traffic->lanes)
		*slot = (struct traffic_slot){ SLOT_PUT, .bytes = buffer_blank(plan.largest) };
	note_post(traffic, &traffic->key_receive,
		  adv_recv(node->ep, node->peer, KEY_TAG, &traffic->peer_key,
			   sizeof(traffic->peer_key), &traffic->key_receive, NULL));
	must(adv_send(node->ep, node->peer, KEY_TAG, &region.key, sizeof(region.key), NULL, NULL));
	return traffic;
}

static bool post_send(struct traffic *traffic, struct traffic_slot *slot)
{
	static const uint32_t flags[] = { 0, 0, 0, 0, ADV_MORE, ADV_QUEUE, ADV_SYNC, ADV_FENCE };

	if (slot->op || traffic->awaits_ready || traffic->sent == traffic->plan.messages)
		return false;
	slot->number = traffic->sent;
	slot->length = length_of(traffic, slot->number);
	pattern_fill(slot->bytes, slot->length, slot->number, 0);

	adv_op op =
		adv_send(traffic->node->ep, traffic->peer, slot->number, slot->bytes, slot->length,
			 slot, FLAGS(flags[prng_below(&traffic->prng, ARRAY_SIZE(flags))]));

	traffic->awaits_ready = op == -EAGAIN;
	if (traffic->awaits_ready)
		return false;
	note_post(traffic, slot, op);
	traffic->sent++;
	return op >= 0;
}

static bool post_receive(struct traffic *traffic, struct traffic_slot *slot)
{
	if (slot->op || traffic->receives_posted == traffic->plan.messages)
		return false;
	slot->number = traffic->receives_posted++;
	slot->length = length_of(traffic, slot->number);
	note_post(traffic, slot,
		  adv_recv(traffic->node->ep, traffic->peer, 0, slot->bytes, traffic->plan.largest,
			   slot, ADV_OPTS(op, .ignore = ADV_ANY_TAG)));
	return slot->op > 0;
}

static bool wants_more_puts(const struct traffic *traffic)
{
	return traffic->received < traffic->plan.messages || traffic->read_back < LEAST_READ_BACKS;
}

/* A lane puts and gets by turns, in its own part of the peer's region. A put that ran again after
 * its success would spoil the next turn. */
static bool post_lane(struct traffic *traffic, struct traffic_slot *slot)
{
	if (slot->op || !traffic->has_key || !wants_more_puts(traffic))
		return false;
	if (slot->job == SLOT_PUT) {
		slot->number = prng_next(&traffic->prng);
		slot->length = length_of(traffic, slot->number);
		pattern_fill(slot->bytes, slot->length, slot->number, 0);
	} else {
		memset(slot->bytes, BLANK, slot->length);
	}

	adv_op op = (slot->job == SLOT_PUT ? adv_put : adv_get)(
		traffic->node->ep, traffic->peer, &traffic->peer_key,
		(size_t)(slot - traffic->lanes) * traffic->plan.largest,
		IOV(slot->bytes, slot->length), 1, slot, NULL);

	note_post(traffic, slot, op);
	return slot->op > 0;
}

static void check_success(const struct traffic_slot *slot, const struct adv_event *event)
{
	if (slot->job == SLOT_KEY)
		return;
	require(slot->job != SLOT_RECEIVE || event->tag == slot->number,
		"message %" PRIu64 " came in place of %" PRIu64, event->tag, slot->number);
	require(event->len == slot->length, "job %d moved %" PRIu64 " bytes, not %zu", slot->job,
		event->len, slot->length);
	require(pattern_mismatch(slot->bytes, slot->length, slot->number, 0) == slot->length,
		"job %d of %zu bytes is wrong from byte %zu", slot->job, slot->length,
		pattern_mismatch(slot->bytes, slot->length, slot->number, 0));
}

static void finish(struct traffic *traffic, const struct adv_event *event)
{
	struct traffic_slot *slot = event->user;

	require(slot && slot->op == event->op, "an operation ended twice, or was never posted");
	slot->op = 0;
	traffic->pending--;
	if (event->status < 0) {
		require(traffic->plan.untrusted ||
				(traffic->plan.may_end && event->status == -ECONNRESET),
			"job %d of %zu bytes failed: %s", slot->job, slot->length,
			adv_explain(traffic->node->ep, event));
		traffic->failed++;
		return;
	}
	if (!traffic->plan.untrusted)
		check_success(slot, event);
	traffic->has_key |= slot->job == SLOT_KEY;
	traffic->received += slot->job == SLOT_RECEIVE;
	traffic->read_back += slot->job == SLOT_GET;
	if (slot->job == SLOT_PUT || slot->job == SLOT_GET)
		slot->job = slot->job == SLOT_PUT ? SLOT_GET : SLOT_PUT;
}

static void end(struct traffic *traffic, const struct adv_event *down)
{
	require(traffic->plan.may_end, "the connection ended: %s",
		adv_explain(traffic->node->ep, down));
	require(!traffic->ended, "DOWN came twice");
	traffic->ended = true;
	traffic->down_status = down->status;
}

bool traffic_step(struct traffic *traffic)
{
	struct node *node = traffic->node;
	struct adv_event event;
	bool changed = false;

	for (; node_claim(node, EVENT(.type = ADV_EV_DONE, .peer = traffic->peer), &event);
	     changed = true)
		finish(traffic, &event);
	for (; node_claim(node, EVENT(.type = ADV_EV_PEER_DOWN, .peer = traffic->peer), &event);
	     changed = true)
		end(traffic, &event);
	while (node_claim(node, EVENT(.type = ADV_EV_READY, .peer = traffic->peer), NULL))
		traffic->awaits_ready = false;
	if (traffic->ended)
		return changed;
	for_each(slot, traffic->sends)
		changed |= post_send(traffic, slot);
	for_each(slot, traffic->lanes)
		changed |= post_lane(traffic, slot);
	for_each(slot, traffic->receives)
		changed |= post_receive(traffic, slot);
	return changed;
}

bool traffic_finished(const struct traffic *traffic)
{
	return traffic->pending == 0 &&
	       (traffic->ended ||
		(traffic->sent == traffic->plan.messages && !wants_more_puts(traffic)));
}

static void print_progress(const struct traffic *traffic)
{
	if (!traffic)
		return;
	fprintf(stderr, "sent %" PRIu64 ", received %" PRIu64 ", read back %" PRIu64 "%s\n",
		traffic->sent, traffic->received, traffic->read_back,
		traffic->awaits_ready ? ", waiting for READY" : "");
}

void traffic_advance(struct traffic *first, struct traffic *second)
{
	bool changed = traffic_step(first);

	if (second)
		changed |= traffic_step(second);
	if (changed) {
		nodes_poll();
	} else if (!nodes_wait(clock_after(TEST_PATIENCE))) {
		print_progress(first);
		print_progress(second);
		require(false, "the traffic has stopped");
	}
}

void traffic_run(struct traffic *first, struct traffic *second)
{
	while (!traffic_finished(first) || (second && !traffic_finished(second)))
		traffic_advance(first, second);
}

void traffic_flood(struct node *a, struct node *b, struct traffic_plan plan)
{
	struct traffic *first = traffic_start(a, plan);

	traffic_run(first, traffic_start(b, plan));
}
