/* The two ends of one ring. Nothing here makes a system call. */
#pragma once

#include "msg/transport/shm/layout.h"
#include "msg/wire/packet.h"
#include "util/ordering.h"

enum {
	/* How far ahead the writer takes lines from the reader's cache. */
	RING_PREFETCH_SLOTS = 8,
	RING_PREFETCH_BYTES = KIB,
	RING_PREFETCHED_BODY_MAX = 2 * KIB,
	LENGTH_BITS = 20,
};

/* Positions count from the start of the connection, and wrap. */
struct ring_position {
	uint32_t slots, bytes;
};

struct ring_writer {
	struct ring *ring;
	struct ring_control *control;
	struct ring_position at;
	struct ring_position limit; /* as far as the reader is known to have made room */
};

struct ring_reader {
	struct ring *ring;
	struct ring_control *control;
	struct ring_position at, told;
};

/* Never 0, which is what a slot holds before its first use and after its page was given back. */
static inline uint32_t ring_stamp(uint32_t slot_number)
{
	return slot_number << 1 | 1;
}

/* Moves `bytes` past a body, which is never split at the ring's end. Returns its offset. */
static inline uint32_t ring_place(uint32_t *bytes, uint32_t length)
{
	uint32_t offset = *bytes % RING_BYTES;

	if (unlikely(length > RING_BYTES - offset)) {
		*bytes += RING_BYTES - offset;
		offset = 0;
	}
	*bytes += round_up_u32(length, CACHE_LINE);
	return offset;
}

/* Where the next packet's body goes, or NULL if the room that is known of will not do. */
static inline uint8_t *ring_reserve(const struct ring_writer *writer, uint32_t length)
{
	if (unlikely(writer->at.slots == writer->limit.slots))
		return NULL;
	if (length <= SLOT_BYTES)
		return writer->ring->slots[writer->at.slots % RING_SLOTS].bytes;

	uint32_t end = writer->at.bytes;
	const uint32_t offset = ring_place(&end, length);

	return serial_before(writer->limit.bytes, end) ? NULL : writer->ring->bytes + offset;
}

/* The processor's own prefetching starts too late for a stream of short bodies. */
static inline void ring_prefetch_body(const struct ring_writer *writer, uint32_t length)
{
	const uint32_t start = writer->at.bytes + RING_PREFETCH_BYTES;

	for (uint32_t at = 0; at < length; at += CACHE_LINE)
		prefetch_for_write(writer->ring->bytes + (start + at) % RING_BYTES);
}

static inline void ring_publish(struct ring_writer *writer, const struct packet *packet)
{
	struct slot *slots = writer->ring->slots, *slot = &slots[writer->at.slots % RING_SLOTS];
	const uint64_t fields = packet->length | (uint32_t)packet->type << LENGTH_BITS |
				(uint32_t)packet->flags << (LENGTH_BITS + 8);

	if (packet->length > SLOT_BYTES)
		ring_place(&writer->at.bytes, packet->length);
	store_relaxed(&slot->tag, packet->tag);
	store_release(&slot->header, fields << 32 | ring_stamp(writer->at.slots++));
	prefetch_for_write(&slots[(writer->at.slots + RING_PREFETCH_SLOTS) % RING_SLOTS]);
	/* A reader that keeps up, as with puts and gets, has fetched the next slot back by now. */
	if (packet->type != PACKET_EAGER)
		prefetch_for_write(&slots[writer->at.slots % RING_SLOTS]);
	if (packet->length > SLOT_BYTES && packet->length <= RING_PREFETCHED_BODY_MAX)
		ring_prefetch_body(writer, packet->length);
}

/* Reads the reader's position. False if it is impossible. */
static inline bool ring_learn_room(struct ring_writer *writer)
{
	const uint64_t taken = load_acquire(&writer->control->taken);
	const struct ring_position reader = { (uint32_t)taken, (uint32_t)(taken >> 32) };

	if (writer->at.slots - reader.slots > RING_SLOTS ||
	    writer->at.bytes - reader.bytes > RING_BYTES)
		return false;
	writer->limit =
		(struct ring_position){ reader.slots + RING_SLOTS, reader.bytes + RING_BYTES };
	return true;
}

static inline uint64_t ring_next_header(const struct ring_reader *reader)
{
	return load_acquire(&reader->ring->slots[reader->at.slots % RING_SLOTS].header);
}

/* Whether the next slot is just as it was before the writer came to it. */
static inline bool ring_header_is_old(const struct ring_reader *reader, uint64_t header)
{
	return (uint32_t)header == ring_stamp(reader->at.slots - RING_SLOTS) || header == 0;
}

enum ring_read { RING_EMPTY, RING_PACKET, RING_DAMAGED };

/* The body lies within the ring, and stays the reader's until it next tells its position. */
static inline enum ring_read ring_read(struct ring_reader *reader, struct packet *packet,
				       const uint8_t **body)
{
	struct slot *slot = &reader->ring->slots[reader->at.slots % RING_SLOTS];
	const uint64_t header = ring_next_header(reader);
	const uint32_t fields = (uint32_t)(header >> 32);

	if ((uint32_t)header != ring_stamp(reader->at.slots))
		return likely(ring_header_is_old(reader, header)) ? RING_EMPTY : RING_DAMAGED;
	*packet = (struct packet){ .tag = load_relaxed(&slot->tag),
				   .length = fields & ((1 << LENGTH_BITS) - 1),
				   .type = (uint8_t)(fields >> LENGTH_BITS),
				   .flags = (uint8_t)(fields >> (LENGTH_BITS + 8)) };
	if (packet->length <= SLOT_BYTES)
		*body = slot->bytes;
	else if (likely(packet->length <= PACKET_BODY_MAX))
		*body = reader->ring->bytes + ring_place(&reader->at.bytes, packet->length);
	else
		return RING_DAMAGED;
	reader->at.slots++;
	return RING_PACKET;
}

/* A full ring holds more than a quarter, so a writer that waits is always told. */
static inline bool ring_should_tell(const struct ring_reader *reader)
{
	return reader->at.slots - reader->told.slots >= RING_SLOTS / 4 ||
	       reader->at.bytes - reader->told.bytes >= RING_BYTES / 4;
}

static inline void ring_tell(struct ring_reader *reader)
{
	reader->told = reader->at;
	store_release(&reader->control->taken, reader->at.slots | (uint64_t)reader->at.bytes << 32);
}
