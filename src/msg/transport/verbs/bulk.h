/*
 * A pipe's RDMA reads and writes. Transfers take turns, a bounded request at a time. After a broken
 * QP each goes on from its last confirmed byte; if QPs keep failing, the core gets them back.
 */
#pragma once

#include "msg/transport/transport.h"

#include <infiniband/verbs.h>

struct verbs_pipe;

enum { BULK_SGES = 16, BULK_DEPTH = 31 };

struct bulk_request {
	struct transfer *transfer;
	uint32_t length;
};

struct bulk {
	struct list waiting;	       /* transfers that have more to post */
	struct bulk_request *requests; /* by position in the send queue; made on first use */
	uint64_t bytes_posted;	       /* and not completed */
	uint32_t fruitless;	       /* QPs in a row that broke before any request completed */
	bool reads_whole;	       /* whose turn it was last, in a stream of large messages */
	struct timer timer; /* to give transfers back, or to take an aborted one from the device */
};

/* These are as in struct rdma_ops. */
uint64_t bulk_share_to_read(struct pipe *base, uint64_t length, bool in_stream);
void bulk_start(struct pipe *base, struct transfer *transfer);
bool bulk_abort(struct pipe *base, struct transfer *transfer);
void bulk_fence(struct pipe *base);

void bulk_push(struct verbs_pipe *pipe);
void bulk_take_completion(struct verbs_pipe *pipe, uint32_t position, enum ibv_wc_status status);
/* The QP is about to go, and the device has let go of its requests. */
void bulk_rewind(struct verbs_pipe *pipe);
void bulk_close(struct verbs_pipe *pipe);
