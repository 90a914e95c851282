#include "msg/core/output.h"

#include "msg/transport/upcalls.h"
#include "util/error.h"

#include <stdlib.h>

enum {
	/* Replies are bounded by both ends' operations; so many mean that the peer never reads. */
	BACKLOG_PACKETS_MAX = 1 << 20,
	STREAK_TO_BUNDLE = 8,
	WORTHWHILE_BUNDLE = 4,
	/* A longer message takes the program longer to make, so it may come later. */
	BYTES_PER_GAP = 1024,
};

#define BACKLOG_REST (250 * MILLISECOND)

static size_t entry_size(uint32_t length)
{
	return sizeof(struct packet) + round_up_u32(length, WORD_SIZE);
}

COLD static uint8_t *backlog_reserve(struct backlog *backlog, uint32_t length)
{
	const size_t used = backlog->end - backlog->start, needed = used + entry_size(length);

	if (backlog->start + needed > backlog->capacity) {
		if (backlog->capacity < 2 * needed) {
			uint8_t *grown = realloc(backlog->bytes, 2 * needed);

			if (!grown)
				return fail_null(ENOMEM, "no memory to keep a packet");
			backlog->bytes = grown;
			backlog->capacity = 2 * needed;
		}
		memmove(backlog->bytes, backlog->bytes + backlog->start, used);
		backlog->start = 0;
	}
	backlog->end = backlog->start + needed;
	return backlog->bytes + backlog->start + used + sizeof(struct packet);
}

uint8_t *output_begin(struct peer *peer, uint32_t length)
{
	uint8_t *body = output_try(peer, length);

	return likely(body) ? body : backlog_reserve(&peer->backlog, length);
}

void output_end(struct peer *peer, const struct packet *packet)
{
	struct backlog *backlog = &peer->backlog;

	if (likely(backlog_is_empty(backlog))) {
		peer->pipe->ops->commit(peer->pipe, packet);
		return;
	}
	memcpy(backlog->bytes + backlog->end - entry_size(packet->length), packet, sizeof(*packet));
	backlog->packets++;
	backlog->messages += packet->type <= PACKET_REQUEST;
}

uint8_t *output_begin_reply(struct peer *peer, uint32_t length)
{
	if (unlikely(peer->state >= PEER_ENDING))
		return NULL;
	if (unlikely(peer->backlog.packets > BACKLOG_PACKETS_MAX + peer->core->ops.capacity)) {
		pipe_violated(peer, "it asks for replies and never takes them");
		return NULL;
	}

	uint8_t *body = output_begin(peer, length);

	if (unlikely(!body))
		peer_fail(peer, negative_errno());
	return body;
}

void output_end_reply(struct peer *peer, const struct packet *packet)
{
	output_end(peer, packet);
	if (!peer->send) /* such a pipe needs no flush */
		peer_schedule(peer);
}

/* Only the endpoint's thread can promise that there is a next turn. */
void output_end_at_leisure(struct peer *peer, const struct packet *packet)
{
	struct pipe *pipe = peer->pipe;

	if (!backlog_is_empty(&peer->backlog) || !pipe->ops->flush_soon ||
	    !peer->core->loop->tune.progress) {
		output_end_reply(peer, packet);
		return;
	}
	pipe->ops->commit(pipe, packet);
	pipe->ops->flush_soon(pipe);
}

void output_reply(struct peer *peer, enum packet_type type, unsigned flags, uint64_t tag)
{
	if (output_begin_reply(peer, 0))
		output_end_reply(peer, &(struct packet){ tag, 0, (uint8_t)type, (uint8_t)flags });
}

static void free_backlog(struct backlog *backlog)
{
	free(backlog->bytes);
	*backlog = (struct backlog){ 0 };
}

static void rest_backlog(struct timer *timer)
{
	struct backlog *backlog = container_of(timer, struct backlog, rest);

	if (backlog_is_empty(backlog))
		free_backlog(backlog);
}

NOINLINE void output_drain_backlog(struct peer *peer)
{
	struct backlog *backlog = &peer->backlog;
	struct pipe *pipe = peer->pipe;

	while (backlog->start < backlog->end) {
		const uint8_t *entry = backlog->bytes + backlog->start;
		struct packet packet;

		memcpy(&packet, entry, sizeof(packet));

		uint8_t *body = pipe ? pipe->ops->reserve(pipe, packet.length) : NULL;

		if (!body)
			return;
		memcpy(body, entry + sizeof(packet), packet.length);
		pipe->ops->commit(pipe, &packet);
		backlog->start += entry_size(packet.length);
		backlog->packets--;
		backlog->messages -= packet.type <= PACKET_REQUEST;
	}
	backlog->start = backlog->end = 0;
	if (!backlog->rest.running)
		loop_start_lazy_timer(peer->core->loop, &backlog->rest, BACKLOG_REST, rest_backlog);
}

void output_free(struct peer *peer)
{
	timer_stop(&peer->core->loop->lazy_timers, &peer->backlog.rest);
	free_backlog(&peer->backlog);
}

/* A ping-pong has one send in each turn, and is spared the clock. */
void output_flush_or_bundle(struct peer *peer, uint32_t length)
{
	struct bundling *bundling = &peer->bundling;
	const struct core *core = peer->core;
	const struct tune *tune = &core->loop->tune;

	if (!peer->pipe || !peer->pipe->ops->flush)
		return;
	if (bundling->is_on) {
		bundling->streak++;
		peer_schedule(peer);
		return;
	}
	if (bundling->turn != core->turns)
		bundling->streak = 0;
	else if (bundling->streak > 1 && (uint64_t)(clock_now() - bundling->sent_at) >=
						 tune->bundle * (1 + length / BYTES_PER_GAP))
		bundling->streak = 1;
	bundling->turn = core->turns;
	output_flush(peer);
	if (++bundling->streak > 1)
		bundling->sent_at = clock_now();
	/* Only the endpoint's thread can promise that a bundle leaves without another call. */
	bundling->is_on = bundling->streak >= STREAK_TO_BUNDLE && tune->progress;
}

void output_end_bundle(struct peer *peer, bool unattended)
{
	struct bundling *bundling = &peer->bundling;

	/* A stream that waits for credit, or has yet to hear that it has come, is still dense. */
	if (unattended || (bundling->streak < WORTHWHILE_BUNDLE && !peer->credit.lacking.since &&
			   !peer->ready_owed && !peer->ready.queued.listed))
		bundling->is_on = false;
	bundling->streak = 0;
	output_flush(peer);
}
