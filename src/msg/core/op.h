/* Operations: everything that ends with one ADV_EV_DONE. */
#pragma once

#include "msg/core/event.h"
#include "msg/transport/transport.h"
#include "msg/wire/blobs.h"

#include <stdalign.h>

struct core;

enum op_kind { OP_RECEIVE, OP_SERVE, OP_SEND, OP_FLUSH, OP_PUT, OP_GET, OP_ATOMIC };

enum op_state {
	OP_FREE,
	OP_POSTED,   /* a receive or a serve, in its table */
	OP_QUEUED,   /* any other that has not begun */
	OP_STARTED,  /* the peer or the device may be acting on it */
	OP_STOPPING, /* it ends, with its event's status, once the device has let go */
	OP_DONE,     /* its event has not been taken */
};

/* Bytes [at, end) of an operation's buffer. */
struct span_left {
	uint64_t at, end;
};

/* An operation's part in moving its buffer as pieces. */
struct stream {
	struct list_mark turn; /* in peer->streaming; for a get, in peer->requesting */
	struct span_left out;  /* to send; for a get, to ask for */
	struct span_left in;   /* to come, by DATA or by the peer's RDMA */
	uint64_t extent_start; /* in the buffer, of the extent that holds out.at */
	uint32_t extent;
	uint32_t lent_mark;
	bool has_lent;
};

struct large_message {
	uint64_t peer_op; /* the id at the other end */
	uint64_t unread;  /* a receive: so many bytes, from the first, that RDMA failed to read */
	bool is_granted;  /* a receive: the peer may be writing it by RDMA */
};

struct atomic_work {
	struct atomic_request request;
	const void *operand, *expect;
	void *old;
	uint64_t words[2]; /* operand and expected value, for the calls that take them as such */
};

/*
 * A plain receive, one buffer and no options but `ignore`, uses only the members up to `event`.
 * It becomes a full operation, with op_promote(), if it does not end in the simplest way.
 */
struct op {
	/* In a table of posted ones, peer->queued, peer->unstarted, core->receiving, or free. */
	alignas(CACHE_LINE) struct list_node in_queue;
	struct list_node in_peer;
	struct peer *peer; /* a receive may have none until a large message matches it */
	uint64_t order, ignore;
	uint8_t kind;  /* enum op_kind */
	uint8_t state; /* enum op_state */
	bool is_kept;  /* for adv_wait(), so adv_poll() is not to have its event */
	bool is_plain;
	uint32_t flags;
	struct iovec plain_buffer;
	struct event event; /* its body also holds the id, and a receive's peer and tag */

	/* All of these are idle in a free operation. */
	struct core *core;
	struct adv_mem *mem;
	struct transport *pinned_on; /* if its pieces have pins of their own */
	void *poster;		     /* the API's */
	bool has_served, has_waiter, has_transfer;
	struct timer deadline;
	struct list_mark outgoing, one_sided, unconfirmed;
	struct buffer buffer;
	struct stream stream;
	struct extent *extents; /* of a region, by offset; or of the peer's half of a message */
	struct extent own_extent;

	struct transfer transfer;
	uint64_t imm;
	union {
		struct large_message large;
		struct remote_key key;
		uint64_t until_confirmed; /* messages; for a flush, or ADV_DELIVERED */
	};
	struct atomic_work atomic;
};

struct op_pool {
	struct op *ops;
	struct list_node *free;
	uint32_t capacity, touched;
	bool any_starved, ready_owed;
	struct list starved; /* peers that are owed ADV_EV_READY */
	struct event ready;  /* and the one for ADV_ANY_PEER */
};

int op_pool_init(struct op_pool *pool, uint32_t capacity);
void op_pool_free(struct op_pool *pool);

/* What every post gives. The options have been checked. */
struct post {
	struct peer *peer; /* NULL for anyone */
	void *user;
	struct adv_op_opts options;
};

/* There is a free one. The caller sets the tag and the state. */
struct op *op_new_plain(struct core *core, struct peer *peer, void *bytes, size_t length,
			void *user);
void op_promote(struct op *op);
/*
 * With room for `pieces` calls of buffer_append(). The caller sets the state. NULL, with the
 * failure described.
 */
struct op *op_create(struct core *core, enum op_kind kind, const struct post *post, size_t pieces);
/* The same, from a measured iovec. */
struct op *op_create_from(struct core *core, enum op_kind kind, const struct post *post,
			  const struct iovec *iov, size_t count);
void op_bind(struct op *op, struct peer *peer);
/* Gives it room for `count` extents. False without memory, which is described. */
bool op_make_extents(struct op *op, size_t count);

/* Raises the event. The operation must be in no table or queue, and have no work in a device. */
void op_finish(struct op *op, int status);
/* After its event has been taken. */
void op_free(struct core *core, struct op *op);

/* The operation with this id, in any state but free, or NULL. */
struct op *op_find(const struct core *core, adv_op id);
/*
 * The started operation that a peer's packet names. NULL if that has been stopped meanwhile, or
 * else with *fault set.
 */
struct op *op_find_for_peer(const struct peer *peer, uint64_t id, const char **fault);

static inline adv_op op_id(const struct op *op)
{
	return op->event.body.op;
}
