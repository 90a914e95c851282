/*
 * Exactly once over a link that can break, for TCP and verbs. Frames are numbered, and kept back
 * to back in chunks until the peer acknowledges them. A new link goes on from the peer's count.
 * Nothing here does I/O.
 */
#pragma once

#include "msg/base/text.h"
#include "msg/transport/chunks.h"
#include "msg/transport/transport.h"
#include "msg/wire/frame.h"

/* A place between two frames. The counts wrap. */
struct replay_cursor {
	struct chunk *chunk; /* NULL while no chunk is held */
	uint8_t *at;
	uint32_t sequence; /* of the next frame */
	uint32_t bytes;	   /* on the wire, before it */
};

struct replay {
	struct replay_cursor acknowledged, sent, written;
	struct chunk_pool *pool;
	struct list chunks;
	uint32_t limit;		    /* of retained bytes */
	uint32_t ack_every;	    /* bytes */
	uint32_t ack_asked_at;	    /* written.bytes then */
	uint32_t after_message;	    /* the sequence that follows the latest message */
	uint32_t after_work;	    /* the same for any packet that is not flow control */
	bool has_message, has_work; /* one is unacknowledged */
	bool checksum_agreed;	    /* both ends must seal their frames */

	uint32_t received, received_told;
	bool ack_is_urgent;
};

/* Where the next frame's body goes. NULL if the limit is reached, or there is no chunk. */
uint8_t *replay_reserve(struct replay *replay, uint32_t length);
void replay_commit(struct replay *replay, const struct packet *packet);
/* Adds a frame that only points to its body. False if that cannot be. */
bool replay_lend(struct replay *replay, const struct packet *packet, const void *body,
		 const void *lender);
/* Copies the lender's bodies, of which the latest is before `sequence`. False without memory. */
bool replay_recall(struct replay *replay, const void *lender, uint32_t sequence);

/* One frame, for the link. Its body follows its header, unless it was lent. */
struct replay_frame {
	uint8_t *header;
	const uint8_t *body;
	uint32_t length; /* of the body */
};

/* Moves the cursor past a frame that is there. */
struct replay_frame replay_step(struct replay_cursor *cursor);
/* A frame that only acknowledges. */
void replay_make_ack(struct replay *replay, uint8_t bytes[FRAME_HEADER]);

/*
 * Takes a frame with a checked header. `bytes` is the whole of it, or NULL if its body is
 * elsewhere and it needs no checksum. Returns NULL, or what the peer did wrong. Unless it is an
 * ACK, frame->packet is then the core's next.
 */
const char *replay_take(struct replay *replay, struct frame *frame, const uint8_t *bytes);
/* Goes back to the peer's count. False if that is impossible. */
bool replay_rewind(struct replay *replay, uint32_t received);

/* Gives back its memory if nothing is retained, or in any case. */
void replay_rest(struct replay *replay);
void replay_free(struct replay *replay);
void replay_describe(const struct replay *replay, struct text *text);

/* Whether replay_commit() adds a checksum, for which it reads the body. */
static inline bool replay_seals(const struct replay *replay)
{
	return replay->checksum_agreed || replay->pool->loop->tune.checksum;
}

static inline bool replay_has_unsent(const struct replay *replay)
{
	return replay->sent.sequence != replay->written.sequence;
}

static inline uint32_t replay_unsent_bytes(const struct replay *replay)
{
	return replay->written.bytes - replay->sent.bytes;
}

static inline bool replay_is_empty(const struct replay *replay)
{
	return replay->acknowledged.sequence == replay->written.sequence;
}

static inline bool replay_has_delivered(const struct replay *replay, enum packet_scope scope)
{
	if (scope == SCOPE_ALL)
		return replay_is_empty(replay);
	return scope == SCOPE_MESSAGES ? !replay->has_message : !replay->has_work;
}

static inline bool replay_owes_ack(const struct replay *replay)
{
	return replay->received != replay->received_told;
}
