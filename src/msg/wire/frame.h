/*
 * Frames: packets as they travel over TCP and verbs, numbered so that they can be sent again on a
 * new link. Little-endian; docs/protocol.md has the layout.
 */
#pragma once

#include "msg/wire/packet.h"

enum {
	FRAME_MAGIC = 0xad,
	FRAME_HEADER = 32,
	FRAME_OVERHEAD = FRAME_HEADER + PACKET_PREFIX_MAX,
	/* A type beside the packets': it has no body, no number, and is not sent again. */
	FRAME_ACK = 63,
	/* Flags beside the packets'. */
	FRAME_ACK_NOW = 1 << 6,
	FRAME_LENT = 1 << 7, /* only the sender cares: see replay_lend() */
};

struct frame {
	struct packet packet;
	uint32_t token;	   /* verbs: the receiver's name for the connection */
	uint32_t checksum; /* 0 for none */
	uint32_t sequence;
	uint32_t ack; /* frames received, cumulative */
};

static inline void frame_set_token(uint8_t *bytes, uint32_t token)
{
	put_le32(bytes + 8, token);
}

static inline void frame_encode(uint8_t *bytes, const struct frame *frame)
{
	const struct packet *packet = &frame->packet;

	put_le64(bytes, FRAME_MAGIC | WIRE_VERSION << 8 | (uint64_t)packet->type << 16 |
				(uint64_t)packet->flags << 24 | (uint64_t)packet->length << 32);
	put_le64(bytes + 8, frame->token | (uint64_t)frame->checksum << 32);
	put_le64(bytes + 16, frame->sequence | (uint64_t)frame->ack << 32);
	put_le64(bytes + 24, packet->tag);
}

/* Reads a header that is known to be there, with no checks. */
static inline struct frame frame_peek(const uint8_t *bytes)
{
	return (struct frame){ .packet = { .tag = get_le64(bytes + 24),
					   .length = get_le32(bytes + 4),
					   .type = bytes[2],
					   .flags = bytes[3] },
			       .token = get_le32(bytes + 8),
			       .checksum = get_le32(bytes + 12),
			       .sequence = get_le32(bytes + 16),
			       .ack = get_le32(bytes + 20) };
}

/* Returns NULL, or what is wrong with a header. The core checks the packet's own fields. */
static inline const char *frame_check(const uint8_t *bytes)
{
	if (unlikely(bytes[0] != FRAME_MAGIC))
		return "a frame has the wrong magic number";
	if (unlikely(bytes[1] != WIRE_VERSION))
		return "a frame is of another protocol version";
	if (unlikely(get_le32(bytes + 4) > (bytes[2] == FRAME_ACK ? 0 : PACKET_BODY_MAX)))
		return "a frame is longer than any can be";
	return NULL;
}

/* These two take a whole frame. */
void frame_seal(uint8_t *bytes);
bool frame_is_intact(const uint8_t *bytes);
