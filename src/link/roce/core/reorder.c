#include "link/roce/core/reorder.h"

#include <stdlib.h>
#include <string.h>

#define WINDOW_MARGIN (50 * MICROSECOND)
#define LONGEST_WINDOW (10 * MILLISECOND) /* well short of a silence that means a loss */

enum { HELD_PER_STREAM = 4096, HELD_BYTES_PER_CORE = 4 * MIB, DECAY = 8 };

static uint32_t size_for(const struct packet *packet)
{
	return (uint32_t)sizeof(struct held_packet) + packet->length;
}

/* An acknowledgement follows the response that has its PSN. */
static uint32_t rank_of(const struct packet *packet, uint32_t psn)
{
	return 2 * psn + (packet->operation == OP_ACKNOWLEDGE);
}

static uint32_t rank_at(struct list_node *node)
{
	const struct packet *packet = &container_of(node, struct held_packet, node)->packet;

	return rank_of(packet, packet->psn);
}

static void insert(struct reorder *reorder, struct list_node *before, struct held_packet *held)
{
	list_insert_after(&reorder->held, before, &held->node);
	reorder->count++;
	reorder->core->held_bytes += size_for(&held->packet);
}

static struct held_packet *extract(struct reorder *reorder, struct held_packet *held)
{
	list_remove(&reorder->held, &held->node);
	reorder->count--;
	reorder->core->held_bytes -= size_for(&held->packet);
	return held;
}

static void expire(struct timer *timer);

static void arm(struct reorder *reorder, int64_t delay)
{
	if (reorder->count > 0 && !reorder->paused && !reorder->timer.running)
		timer_start(&reorder->core->timers, &reorder->timer, reorder->core->now + delay,
			    expire);
}

static void expire(struct timer *timer)
{
	struct reorder *reorder = container_of(timer, struct reorder, timer);
	const int64_t window = reorder->path->reorder_window;
	int64_t since = NEVER;
	uint32_t highest = 0;

	list_for_each(struct held_packet, held, &reorder->held, node) {
		if (held->arrived + window > reorder->core->now)
			continue;
		if (held->arrived >= reorder->stragglers_until) {
			since = min_i64(since, held->arrived);
			highest = held->packet.psn;
		}
		reorder->core->counters.dropped_out_of_sequence++;
		free(extract(reorder, held));
	}
	arm(reorder, window / 2 + 1);
	if (since != NEVER)
		reorder->overdue(reorder, highest, since);
}

bool reorder_hold(struct reorder *reorder, const struct packet *packet, uint32_t psn)
{
	const uint32_t rank = rank_of(packet, psn);
	struct list_node *before = reorder->held.last;

	if (!reorder->path || (reorder->path->reorder_window == 0 && !reorder->paused) ||
	    reorder->count == HELD_PER_STREAM ||
	    reorder->core->held_bytes + size_for(packet) > HELD_BYTES_PER_CORE)
		return false;
	while (before && serial_before(rank, rank_at(before)))
		before = before->prev;
	if (before && rank_at(before) == rank) {
		reorder->core->counters.duplicates++;
		return true;
	}

	struct held_packet *held = malloc(size_for(packet));

	if (!held)
		return false;
	held->arrived = reorder->core->now;
	held->packet = *packet;
	held->packet.psn = psn;
	held->packet.payload = memcpy(held->payload, packet->payload, packet->length);
	insert(reorder, before, held);
	reorder->core->counters.packets_held++;
	arm(reorder, reorder->path->reorder_window);
	return true;
}

struct held_packet *reorder_take_first(struct reorder *reorder)
{
	return extract(reorder, list_first(&reorder->held, struct held_packet, node));
}

void reorder_put_back(struct reorder *reorder, struct held_packet *held)
{
	insert(reorder, NULL, held);
}

void reorder_pause(struct reorder *reorder, bool paused)
{
	reorder->paused = paused;
	timer_stop(&reorder->core->timers, &reorder->timer);
	arm(reorder, 1);
}

void reorder_clear(struct reorder *reorder)
{
	list_for_each(struct held_packet, held, &reorder->held, node)
		free(extract(reorder, held));
	timer_stop(&reorder->core->timers, &reorder->timer);
	reorder->open.valid = false;
}

void reorder_note_gap(struct reorder *reorder, uint32_t psn, uint32_t ahead, int64_t since)
{
	if (!reorder->path || reorder->open.valid)
		return;
	reorder->open = (struct gap){ .valid = true, .psn = psn, .ahead = ahead, .since = since };

	/*
	 * Waiting only delays the repair of a true loss. If the packet was just late, its duplicate
	 * will show that.
	 */
	int64_t *window = &reorder->path->reorder_window;

	*window = *window > WINDOW_MARGIN / 2 ? *window - *window / DECAY : 0;
}

/* The earlier gap is remembered until what was dropped behind it has come again. */
void reorder_note_filled(struct reorder *reorder)
{
	reorder->open.filled = reorder->core->now;
	if (!reorder->closed.valid ||
	    reorder->open.psn - reorder->closed.psn > reorder->closed.ahead - reorder->closed.psn)
		reorder->closed = reorder->open;
	reorder->open.valid = false;
	reorder->stragglers_until = reorder->core->now + reorder->path->reorder_window;
}

/* A packet that was asked for again has come twice, so the first was only late. */
void reorder_note_duplicate(struct reorder *reorder, uint32_t psn)
{
	struct gap *gap = &reorder->closed;

	if (!gap->valid || gap->probed || gap->psn != psn)
		return;
	gap->valid = false;

	const int64_t wanted = WINDOW_MARGIN + 2 * (gap->filled - gap->since);

	reorder->path->reorder_window =
		min_i64(max_i64(reorder->path->reorder_window, wanted), LONGEST_WINDOW);
}
