/*
 * The way of packets into a peer's pipe. A packet that finds no room waits in the backlog, so a
 * reply never blocks and two full pipes cannot deadlock. Pieces of transfers wait for room instead.
 */
#pragma once

#include "msg/core/core.h"

static inline bool backlog_is_empty(const struct backlog *backlog)
{
	return backlog->end == 0;
}

/* Room in the pipe itself, behind all that is in the backlog; else NULL. */
static inline uint8_t *output_try(struct peer *peer, uint32_t length)
{
	return likely(peer->pipe && backlog_is_empty(&peer->backlog))
		       ? peer->pipe->ops->reserve(peer->pipe, length)
		       : NULL;
}

/* Where the next packet's body goes. NULL only for lack of memory, which is described. */
uint8_t *output_begin(struct peer *peer, uint32_t length);
/* Follows output_begin(), or an output_try() that has found room. Then flush, or schedule. */
void output_end(struct peer *peer, const struct packet *packet);

/* The same for a packet that leaves by the end of the turn. NULL if the connection is ending. */
uint8_t *output_begin_reply(struct peer *peer, uint32_t length);
void output_end_reply(struct peer *peer, const struct packet *packet);
/* Or for one that can wait for the next turn, and so share a system call with an answer. */
void output_end_at_leisure(struct peer *peer, const struct packet *packet);
/* Sends a reply that has no body. */
void output_reply(struct peer *peer, enum packet_type type, unsigned flags, uint64_t tag);

/* Has the pipe send what it has gathered. */
static inline void output_flush(struct peer *peer)
{
	if (peer->pipe && peer->pipe->ops->flush)
		peer->pipe->ops->flush(peer->pipe);
}

static inline void output_flush_unless_more(struct peer *peer, uint32_t op_flags)
{
	if (op_flags & ADV_MORE)
		peer_schedule(peer);
	else
		output_flush(peer);
}

/* After a small post: flushes, unless it is part of a dense stream. */
void output_flush_or_bundle(struct peer *peer, uint32_t length);
/* Flushes at the end of a turn. */
void output_end_bundle(struct peer *peer, bool unattended);
void output_drain_backlog(struct peer *peer);
void output_free(struct peer *peer);
