/*
 * Messages that arrived before a receive. They are copied out, so that no receive slot waits for
 * the program. Past max_held they keep their sender's credit instead, which holds it back.
 */
#pragma once

#include "msg/event.h"
#include "msg/wire/packet.h"

struct conn;
struct op;

enum { MESSAGE_OWN_BYTES = 64, MESSAGE_SIZE_CLASSES = 17 };

/* A message as its packet gives it. */
struct arrival {
	enum packet_type type; /* EAGER, SYNC or REQUEST */
	uint64_t tag, length;
	const uint8_t *bytes;	      /* NULL for a request */
	struct large_request request; /* of a SYNC, only the send's id */
};

enum message_state { MESSAGE_FREE, MESSAGE_WAITING, MESSAGE_OFFERED };

struct message {
	struct event event; /* its body also holds the handle, peer and tag */
	enum message_state state;
	int lost; /* why a large one can no longer be fetched, or 0 */
	struct conn *conn;
	struct arrival arrival;
	struct list_node in_conn, in_all, by_peer, by_peer_and_tag, by_tag;
	struct list_mark withheld;
	_Alignas(16) uint8_t own_bytes[MESSAGE_OWN_BYTES];
};

struct message_store {
	struct message **messages; /* by the low half of a handle */
	uint32_t count, capacity;
	struct list free;
	void *spare_bytes[MESSAGE_SIZE_CLASSES]; /* each a chain of buffers of 2^class bytes */
	uint64_t spare_total;

	uint64_t limit;
	uint64_t held;		 /* of messages whose credit has gone back */
	uint64_t withheld_bytes; /* and of those in this list, whose credit has not */
	struct list withheld;
};

void message_store_free(struct message_store *store);

/* Copies it out, then offers it to a serve or leaves it waiting. */
void message_hold(struct conn *conn, const struct arrival *arrival);
/* Hands a waiting message to a serve. Returns false if that ended the serve. */
bool message_offer(struct message *message, struct op *serve);
/* Frees it, with no word to its sender but the credit. */
void message_release(struct message *message);
/* The offered message with this handle, or NULL with the failure described. */
struct message *message_find(struct adv_ep *ep, adv_msg handle);

/* The sender has cancelled this send, if it is held. */
bool messages_withdraw(struct conn *conn, uint64_t send_id);
void messages_discard_waiting(struct conn *conn);
/* The connection has ended, and large messages with it. Returns how many still wait. */
uint64_t messages_orphan(struct conn *conn);
