/* A connection's reads, writes and atomics, in one queue. What a broken QP leaves is run again,
 * unless it is an atomic that may have run. */
#pragma once

#include "msg/bounce.h"

enum { BULK_SGES = 16, BULK_DEPTH = 31 };

struct bulk {
	struct list transfers;
	struct list_node *unposted; /* the first that is not wholly posted */
	uint32_t asked;		    /* atomics that went as packets and have no answer yet */
	struct ibv_mr *old_values;  /* a word for each place in the send queue; made on first use */
	struct stage stage, sink;   /* for our own transfers; for the peer to write */
	bool sink_is_wanted;
	bool reads_whole; /* whose turn it was last, in a stream of large messages */
	uint32_t grants_out;
};

/* Queues op->transfer and posts what it can. Fails only for lack of memory. */
int bulk_add(struct conn *conn, struct op *op, bool is_read, uint64_t offset,
	     const struct extent *extents, uint32_t extent_count);
/* Makes sure that atomics have somewhere to put their results. */
int bulk_prepare_atomics(struct conn *conn);
void bulk_free(struct conn *conn);
/* The transfer, if the operation has one, has no work in the device. */
void bulk_remove(struct conn *conn, struct op *op);
void bulk_push(struct conn *conn);
/* The work request at `position` has completed, and so have all before it. */
void bulk_take_completion(struct conn *conn, uint32_t position, enum ibv_wc_status status);
/* The QP is gone: ends what was being stopped, and readies the rest to run again. */
void bulk_rewind(struct conn *conn);
