/*
 * Messages that arrived before a receive. They are copied out, so that no pipe waits for the
 * program. Past max_held they keep their sender's credit, which holds it back.
 */
#pragma once

#include "msg/core/buckets.h"
#include "msg/core/message.h"
#include "util/timer.h"

struct core;
struct op;

enum { HELD_SIZE_CLASSES = 80 };

struct held_store {
	uint64_t limit;		 /* max_held */
	uint64_t bytes;		 /* of messages whose credit has gone back */
	uint64_t withheld_bytes; /* and of those in this list, whose credit has not */
	struct list withheld;
	uint64_t scaling;	/* what peers' scaled windows could add: see credit.h */
	struct buckets by_send; /* those that want an answer, by peer and the send's id */

	struct message **by_handle; /* by its low half */
	uint32_t *free_handles;
	uint32_t count, handles_used, handle_capacity;
	uint32_t generation;

	/* Memory is kept for the next messages, and given back once the load has gone. */
	struct list spares[HELD_SIZE_CLASSES];
	uint64_t spare_bytes;
	uint64_t peak, recent_peak; /* since memory was last given back; in this period */
	struct timer trim;
};

void held_store_init(struct held_store *store, uint64_t limit);
/* Every message has been released. */
void held_store_free(struct held_store *store);
/* Whether ended peers have left so much that no more should be let in. */
bool held_is_clogged(const struct core *core, size_t peer_size);

/* Copies it out, then offers it to a serve or leaves it waiting. */
void held_add(struct peer *peer, const struct arrival *arrival);
/* Takes a waiting message out of matching. The program answers it. */
void held_claim(struct message *message);
/* Hands a waiting message to a serve. Returns false if that ended the serve. */
bool held_offer(struct message *message, struct op *serve);
/* Frees it, with no word to its sender but the credit. */
void held_release(struct message *message);
/* The message with this handle, or NULL with the failure described. */
struct message *held_find(const struct held_store *store, adv_msg handle, bool offered_only);

/* The sender has cancelled this send. Returns whether it was held. */
bool held_withdraw(struct peer *peer, uint64_t send_id);
void held_discard_waiting(struct peer *peer);
/* The connection has ended, and large messages with it. Returns how many still wait. */
uint64_t held_orphan(struct peer *peer);
