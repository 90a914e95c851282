#include "msg/transport/replay.h"

#include "util/number.h"

#include <stdlib.h>

/* What a lent frame has in place of its body. */
struct loan {
	const uint8_t *body;
	const void *lender; /* NULL once the body is our own copy */
};

static uint32_t retained(const struct replay *replay)
{
	return replay->written.bytes - replay->acknowledged.bytes;
}

static struct loan loan_of(const uint8_t *header)
{
	struct loan loan;

	memcpy(&loan, header + FRAME_HEADER, sizeof(loan));
	return loan;
}

static bool is_lent(const uint8_t *header)
{
	return frame_peek(header).packet.flags & FRAME_LENT;
}

/* A cursor may rest at the end of a chunk that is no longer the last. */
static void cross_chunks(struct replay_cursor *cursor)
{
	while (unlikely(cursor->at == cursor->chunk->used_to)) {
		cursor->chunk = container_of(cursor->chunk->node.next, struct chunk, node);
		cursor->at = cursor->chunk->start;
	}
}

struct replay_frame replay_step(struct replay_cursor *cursor)
{
	cross_chunks(cursor);

	struct replay_frame frame = { cursor->at, cursor->at + FRAME_HEADER,
				      frame_peek(cursor->at).packet.length };

	if (unlikely(is_lent(frame.header))) {
		frame.body = loan_of(frame.header).body;
		cursor->at += FRAME_HEADER + sizeof(struct loan);
	} else {
		cursor->at += FRAME_HEADER + frame.length;
	}
	cursor->sequence++;
	cursor->bytes += FRAME_HEADER + frame.length;
	return frame;
}

/* Nothing is retained. */
static void start_at(struct replay *replay, struct chunk *chunk)
{
	replay->written.chunk = chunk;
	replay->written.at = chunk ? chunk->start : NULL;
	replay->acknowledged = replay->sent = replay->written;
}

NOINLINE static bool add_chunk(struct replay *replay)
{
	struct chunk *chunk = chunk_take(replay->pool);
	struct replay_cursor *written = &replay->written;

	if (!chunk)
		return false;
	chunk->used_to = NULL;
	list_append(&replay->chunks, &chunk->node);
	if (!written->chunk) {
		start_at(replay, chunk);
		return true;
	}
	written->chunk->used_to = written->at;
	written->chunk = chunk;
	written->at = chunk->start;
	return true;
}

uint8_t *replay_reserve(struct replay *replay, uint32_t length)
{
	const struct replay_cursor *written = &replay->written;

	if (unlikely(retained(replay) >= replay->limit))
		return NULL;
	if (unlikely(!written->chunk ||
		     (size_t)(written->at - written->chunk->start) + FRAME_HEADER + length >
			     replay->pool->chunk_size) &&
	    !add_chunk(replay))
		return NULL;
	return written->at + FRAME_HEADER;
}

static uint32_t tell_received(struct replay *replay)
{
	replay->ack_is_urgent = false;
	return replay->received_told = replay->received;
}

/* Returns the header. */
static uint8_t *add_frame(struct replay *replay, struct packet packet, size_t stored)
{
	struct replay_cursor *written = &replay->written;
	uint8_t *header = written->at;

	written->bytes += FRAME_HEADER + packet.length;
	if (unlikely(retained(replay) >= replay->ack_every &&
		     written->bytes - replay->ack_asked_at >= replay->ack_every)) {
		packet.flags |= FRAME_ACK_NOW;
		replay->ack_asked_at = written->bytes;
	}
	frame_encode(header, &(struct frame){ packet, .sequence = written->sequence++,
					      .ack = tell_received(replay) });
	written->at += FRAME_HEADER + stored;
	if (packet.type < PACKET_CREDIT || packet.type > PACKET_SCALE) {
		replay->after_work = written->sequence;
		replay->has_work = true;
	}
	return header;
}

void replay_commit(struct replay *replay, const struct packet *packet)
{
	uint8_t *header = add_frame(replay, *packet, packet->length);

	if (packet->type <= PACKET_REQUEST) {
		replay->after_message = replay->written.sequence;
		replay->has_message = true;
	}
	if (unlikely(replay_seals(replay)))
		frame_seal(header);
}

bool replay_lend(struct replay *replay, const struct packet *packet, const void *body,
		 const void *lender)
{
	const struct loan loan = { body, lender };
	uint8_t *place = replay_seals(replay) ? NULL : replay_reserve(replay, sizeof(loan));
	struct packet lent = *packet;

	if (!place)
		return false;
	memcpy(place, &loan, sizeof(loan));
	lent.flags |= FRAME_LENT;
	add_frame(replay, lent, sizeof(loan));
	return true;
}

bool replay_recall(struct replay *replay, const void *lender, uint32_t sequence)
{
	struct replay_cursor cursor = replay->acknowledged;

	if (sequence - cursor.sequence > replay->written.sequence - cursor.sequence)
		return true; /* it was acknowledged long ago */
	while (cursor.sequence != sequence) {
		const struct replay_frame frame = replay_step(&cursor);

		if (!is_lent(frame.header) || loan_of(frame.header).lender != lender)
			continue;

		uint8_t *copy = malloc(frame.length);
		const struct loan own = { copy, NULL };

		if (!copy)
			return false;
		memcpy(copy, frame.body, frame.length);
		memcpy(frame.header + FRAME_HEADER, &own, sizeof(own));
	}
	return true;
}

void replay_make_ack(struct replay *replay, uint8_t bytes[FRAME_HEADER])
{
	frame_encode(bytes,
		     &(struct frame){ .packet.type = FRAME_ACK, .ack = tell_received(replay) });
	if (replay_seals(replay))
		frame_seal(bytes);
	replay->pool->loop->counters.acks_sent++;
}

static void drop_first_chunk(struct replay *replay)
{
	struct chunk *chunk = list_first(&replay->chunks, struct chunk, node);

	list_remove(&replay->chunks, &chunk->node);
	chunk_give_back(replay->pool, chunk);
}

NOINLINE static void acknowledge(struct replay *replay, uint32_t sequence)
{
	while (replay->acknowledged.sequence != sequence) {
		const struct replay_frame frame = replay_step(&replay->acknowledged);

		if (unlikely(is_lent(frame.header)) && !loan_of(frame.header).lender)
			free((void *)frame.body);
	}
	if (!serial_before(sequence, replay->after_message))
		replay->has_message = false;
	if (!serial_before(sequence, replay->after_work))
		replay->has_work = false;
	cross_chunks(&replay->sent);
	cross_chunks(&replay->acknowledged);
	while (replay->chunks.first != &replay->acknowledged.chunk->node)
		drop_first_chunk(replay);
	if (replay_is_empty(replay)) /* so that a ping-pong stays in the cache */
		start_at(replay, replay->written.chunk);
}

/* A frame that is sent again has an old count, which is harmless. */
static bool take_ack(struct replay *replay, uint32_t ack)
{
	if (!serial_before(replay->acknowledged.sequence, ack))
		return true;
	if (unlikely(ack - replay->acknowledged.sequence >
		     replay->sent.sequence - replay->acknowledged.sequence))
		return false;
	acknowledge(replay, ack);
	return true;
}

const char *replay_take(struct replay *replay, struct frame *frame, const uint8_t *bytes)
{
	if (unlikely(frame->checksum) && !frame_is_intact(bytes))
		return "a frame has the wrong checksum";
	if (unlikely(replay->checksum_agreed) && frame->checksum == 0)
		return "a frame lacks the agreed checksum";
	if (unlikely(!take_ack(replay, frame->ack)))
		return "it acknowledges frames that were never sent";
	if (unlikely(frame->packet.type == FRAME_ACK))
		return NULL;
	if (unlikely(frame->sequence != replay->received))
		return "a frame is out of sequence";
	replay->received++;
	replay->ack_is_urgent |= (frame->packet.flags & FRAME_ACK_NOW) != 0;
	frame->packet.flags &= (uint8_t) ~(FRAME_ACK_NOW | FRAME_LENT);
	return NULL;
}

bool replay_rewind(struct replay *replay, uint32_t received)
{
	if (!take_ack(replay, received) || replay->acknowledged.sequence != received)
		return false;
	replay->pool->loop->counters.packets_replayed += replay->sent.sequence - received;
	replay->sent = replay->acknowledged;
	return true;
}

void replay_rest(struct replay *replay)
{
	if (!replay_is_empty(replay))
		return;
	while (!list_empty(&replay->chunks))
		drop_first_chunk(replay);
	start_at(replay, NULL);
}

void replay_free(struct replay *replay)
{
	replay->sent = replay->written;
	if (!replay_is_empty(replay))
		acknowledge(replay, replay->written.sequence);
	replay_rest(replay);
}

void replay_describe(const struct replay *replay, struct text *text)
{
	const uint32_t written = replay->written.sequence;

	text_add(text, "packets: %u sent, %u unacknowledged, %u unposted, %u received\n", written,
		 written - replay->acknowledged.sequence, written - replay->sent.sequence,
		 replay->received);
	text_add(text, "checksums: %s\n", replay_seals(replay) ? "on" : "off");
}
