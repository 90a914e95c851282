/* Sending messages, and flushing. */
#pragma once

#include "msg/core/output.h"

/* Whether a small message may go now, ahead of nothing. */
static inline bool send_may_go(const struct peer *peer, uint64_t length)
{
	return list_empty(&peer->queued) && credit_allows(&peer->credit, length);
}

static inline bool send_may_go_at_once(const struct peer *peer, size_t length)
{
	return peer->send && peer->state == PEER_OPEN && length <= peer->small_max &&
	       send_may_go(peer, length) && backlog_is_empty(&peer->backlog);
}

/* The quickest way for a plain message. False if anything stands in it. */
static inline bool send_at_once(struct peer *peer, uint64_t tag, const void *bytes, size_t length)
{
	if (unlikely(!send_may_go_at_once(peer, length) ||
		     !peer->send(peer->pipe, tag, bytes, (uint32_t)length)))
		return false;
	amount_add(&peer->credit.sent, length);
	return true;
}

/* The same for one with ADV_IMM. A pipe that has send() needs no flush. */
static inline bool send_with_imm_at_once(struct peer *peer, uint64_t tag, uint64_t imm,
					 const void *bytes, size_t length)
{
	const struct packet packet = { tag, WORD_SIZE + (uint32_t)length, PACKET_EAGER,
				       PACKET_IMM };
	uint8_t *body = likely(send_may_go_at_once(peer, length))
				? peer->pipe->ops->reserve(peer->pipe, packet.length)
				: NULL;

	if (unlikely(!body))
		return false;
	put_le64(body, imm);
	copy_bytes(body + WORD_SIZE, bytes, length);
	peer->pipe->ops->commit(peer->pipe, &packet);
	amount_add(&peer->credit.sent, length);
	return true;
}

/* The peer is open, and the iovec has been measured. */
adv_op send_post(const struct post *post, uint64_t tag, const struct iovec *iov, size_t count,
		 uint64_t length);
adv_op flush_post(const struct post *post);

/* Starts the queued sends that can start, in order; raises READY; ends flushes. */
void sends_advance(struct peer *peer);
/* Ends the flushes, and the sends with ADV_DELIVERED, that the peer has confirmed. */
void flushes_advance(struct peer *peer);
