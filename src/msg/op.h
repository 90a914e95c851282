/* Operations: everything that ends with one ADV_EV_DONE. */
#pragma once

#include "msg/buffer.h"
#include "msg/event.h"
#include "msg/wire/ticket.h"
#include "util/timer.h"

#include <stdalign.h>

struct conn;

enum op_kind { OP_RECEIVE, OP_SERVE, OP_SEND, OP_PUT, OP_GET, OP_ATOMIC, OP_FLUSH };

enum op_state {
	OP_FREE,
	OP_POSTED,   /* a receive or a serve, in its match table */
	OP_QUEUED,   /* a send in conn->queued; a put, get, atomic or flush that has not begun */
	OP_STARTED,  /* the peer or the device may be acting on it */
	OP_STOPPING, /* it ends, with its event's status, once the device has let go */
	OP_DONE,     /* its event has not been taken */
};

/* Bytes [offset, offset + length) of an operation's buffer, to or from the peer's extents. */
struct transfer {
	struct list_mark in_bulk;
	uint64_t offset, length;
	uint64_t posted;       /* bytes; if not 0 the device may be using the buffer */
	uint32_t end_position; /* of its latest work request */
	bool is_read;
	bool never_ran; /* it is posted behind a request that the peer refused */
	bool asked;	/* an atomic that has left the queue as a packet */
	struct extent *extents;
	struct extent own_extent;
};

/*
 * A plain receive, one buffer and no options, lives in the first two cache lines. It becomes a
 * full operation, with op_promote(), only if it does not end in the simplest way. Until then
 * `conn`, `ignore` and `buffer` are what an earlier operation left.
 */
struct op {
	alignas(CACHE_LINE) struct list_node
		in_queue; /* a match table, conn->queued or the free ones */
	struct list *match_list;
	uint32_t *match_count;
	uint64_t order;
	struct iovec plain_buffer;
	uint8_t kind;  /* enum op_kind */
	uint8_t state; /* enum op_state */
	bool awaited;  /* by adv_wait(), so adv_poll() is not to have its event */
	bool plain;
	uint32_t flags;
	struct event event; /* its body also holds the id, and a receive's peer and tag */

	struct conn *conn; /* a receive may have none until a large message matches it */
	struct list_node in_conn;
	uint64_t ignore;
	struct buffer buffer;

	/* All of these are idle in a free operation. */
	struct adv_ep *ep;
	struct timer deadline;
	struct adv_mem *mem;
	struct list_mark outgoing;
	struct transfer transfer;
	bool awaits_written; /* a receive: a grant is out */
	bool has_served;

	union {
		struct {		     /* a large message */
			uint64_t peer_op;    /* the id at the other end */
			uint64_t granted_to; /* a receive: how far the sender has been asked to
						write */
		};
		struct remote_key key;	 /* one-sided work */
		uint32_t until_sequence; /* a flush */
	};
	struct atomic_request atomic;
	uint8_t padding[CACHE_LINE];
};

/* Or all first lines would fall in a few sets of the cache. */
_Static_assert(sizeof(struct op) / CACHE_LINE % 2 == 1 || sizeof(void *) < 8,
	       "an odd number of cache lines");

struct op_pool {
	struct op *ops;
	struct list_node *free;
	uint32_t capacity, touched;
	struct list starved; /* connections that are owed ADV_EV_READY */
	struct event ready;  /* and the one for ADV_ANY_PEER */
	bool any_starved, ready_owed;
};

int op_pool_init(struct op_pool *pool, uint32_t capacity);
void op_pool_free(struct op_pool *pool);

/* There is a free one. The caller sets the peer, the tag and the state. */
struct op *op_new_plain(struct adv_ep *ep, void *bytes, size_t length, void *user);
void op_promote(struct op *op);
/* Checks the options for a call that takes `allowed_flags`. */
int op_read_options(struct adv_ep *ep, const struct adv_op_opts *given, uint32_t allowed_flags,
		    struct adv_op_opts *options);
/* From a measured iovec and checked options. `conn` may be NULL. The caller sets the state. */
int op_create(struct adv_ep *ep, enum op_kind kind, struct conn *conn, const struct iovec *iov,
	      size_t count, void *user, const struct adv_op_opts *options, struct op **out);
void op_bind(struct op *op, struct conn *conn);

/* It is in no match table or send queue, and has no work in the device. */
void op_finish(struct adv_ep *ep, struct op *op, int status);
/* After its event has been taken. */
void op_free(struct adv_ep *ep, struct op *op);
/* Ends it early, whatever its state; the event may have to wait for the device. */
void op_stop(struct op *op, int status, bool tell_peer);

/* The operation with this id, in any state but free, or NULL. */
struct op *op_find(struct adv_ep *ep, adv_op id);
/* Whether this endpoint has ever given out the id. */
bool op_was_issued(const struct adv_ep *ep, adv_op id);

static inline bool op_is_one_sided(const struct op *op)
{
	return op->kind == OP_PUT || op->kind == OP_GET || op->kind == OP_ATOMIC;
}

static inline adv_op op_id(const struct op *op)
{
	return op->event.body.op;
}
