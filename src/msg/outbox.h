/*
 * A connection's numbered packets, retained back to back in chunks until the peer acknowledges
 * them, so that a new QP can carry on where a broken one stopped.
 *
 * A message needs a credit to get in. A reply needs none, so returning credit never waits for it.
 */
#pragma once

#include "msg/verbs/chunks.h"

struct conn;

enum { OUTBOX_SIGNAL_EVERY = 64 };

/* The counts wrap. */
struct outbox {
	uint32_t express; /* messages that may go at once, with none of the other checks */
	uint32_t next_sequence, acknowledged;
	uint32_t messages, credit; /* sent, and those whose credit is back */
	uint32_t unposted;
	uint8_t *write_at, *write_end; /* in the last chunk */
	struct ibv_sge sge;
	struct ibv_send_wr wr;

	struct list chunks;
	uint32_t chunk_count;
	struct chunk *post_chunk; /* the first unposted packet, if there is one */
	uint8_t *post_at;
	uint32_t signalled_at;
	bool wants_completion;
};

uint32_t outbox_free_credits(const struct conn *conn);
/* Whether a packet added now could be posted at once, as it is. */
bool outbox_is_clear(const struct conn *conn);
/* Whether a message with this body can go in now. */
bool outbox_has_room(const struct conn *conn, uint32_t length);
/* Adds a packet, and returns where its body goes. NULL, with the failure described. */
uint8_t *outbox_add(struct conn *conn, enum packet_type type, uint8_t flags, uint64_t tag,
		    uint32_t length);
/* Adds a reply with no body and posts it, if the connection is still open. */
void outbox_reply(struct conn *conn, enum packet_type type, uint8_t flags, uint64_t id);
/* Posts what it can, and an acknowledgement if one is due. */
void outbox_push(struct conn *conn);
/* Has something posted soon whose completion shows that all before it has arrived. */
void outbox_probe(struct conn *conn);
/*
 * For a bundle, if the outbox is clear: adds a packet of up to `length` bytes that counts as
 * posted, and fills in the work that will post it. It is settled before any other call here.
 */
uint8_t *outbox_reserve(struct conn *conn, uint32_t length, struct ibv_send_wr *work,
			struct ibv_sge *sge);
void outbox_settle(struct conn *conn, uint32_t reserved, uint32_t length, uint32_t messages);
/* Sends a plain message if nothing stands in its way. */
bool outbox_try_express(struct conn *conn, uint64_t tag, const void *bytes, uint32_t length);

/* These return false if the peer's counts are impossible. */
bool outbox_take_progress(struct conn *conn, uint16_t ack, uint16_t credit);
bool outbox_rewind(struct conn *conn, uint32_t received);

/* Whether the peer's device is known to have every packet. */
bool outbox_has_arrived(const struct conn *conn);
/* Gives back its memory if nothing is retained, or in any case. */
void outbox_rest(struct conn *conn);
void outbox_free(struct conn *conn);
