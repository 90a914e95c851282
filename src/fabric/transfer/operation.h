/* An operation, from its post until the program has read its completion. */
#pragma once

#include "fabric/completion/counter.h"
#include "fabric/completion/cq.h"

enum { BOUNCE_SIZE = INJECT_MAX };

/* An operation's own flag, from the bits that libfabric leaves to providers. */
#define NO_CONTEXT (UINT64_C(1) << 60) /* an inject call: it has no completion to fail in */

struct operation;
typedef void done_function(struct endpoint *ep, struct operation *op,
			   const struct adv_event *event);

struct operation {
	struct list_node node;
	struct fi_cq_tagged_entry entry;
	uint64_t flags; /* as posted; FI_COMPLETION if success is reported */
	fi_addr_t addr;
	done_function *done; /* takes the library's event */
	adv_op id;
	void *bounce; /* BOUNCE_SIZE bytes, or NULL. After a failure, its sentence. */
	int error;
	enum direction direction;
	adv_peer peer;
	size_t overflow; /* of a truncated receive */
	size_t room;	 /* in a receive that the library does not have yet */
};

/* `kind` is the completion's flags. Returns NULL without memory. */
static ALWAYS_INLINE struct operation *operation_new(struct endpoint *ep, enum direction direction,
						     uint64_t kind, void *context, uint64_t flags)
{
	struct operation *op = pool_take(&ep->domain->operations, sizeof(*op));

	if (unlikely(!op))
		return fail_null(FI_ENOMEM, "no memory for an operation");
	op->entry = (struct fi_cq_tagged_entry){ .op_context = context, .flags = kind };
	op->flags = flags;
	op->addr = FI_ADDR_NOTAVAIL;
	op->bounce = NULL;
	op->error = 0;
	op->direction = direction;
	return op;
}

static ALWAYS_INLINE void operation_free(struct domain *domain, struct operation *op)
{
	if (unlikely(op->bounce))
		pool_return(&domain->bounces, op->bounce);
	pool_return(&domain->operations, op);
}

void operations_free(struct domain *domain, struct list *list);

int operation_add_bounce(struct endpoint *ep, struct operation *op);
/* For FI_INJECT: copies the pieces to the bounce buffer, which `copy` then describes. */
int operation_copy_in(struct endpoint *ep, struct operation *op, const struct iovec *iov,
		      size_t count, struct iovec *copy);

/* Queues the completion if it is wanted, and does not count it. */
static ALWAYS_INLINE void operation_report(struct endpoint *ep, struct operation *op)
{
	struct cq *cq = op->direction == RECEIVING ? ep->rx.cq : ep->tx.cq;

	if (likely(cq && op->flags & FI_COMPLETION)) {
		list_append(&cq->finished, &op->node);
		store_relaxed(&cq->just_emptied, false);
		waiter_changed(&cq->waiter);
	} else {
		operation_free(ep->domain, op);
	}
}

static ALWAYS_INLINE void operation_succeed(struct endpoint *ep, struct operation *op)
{
	counter_count(ep->counters[op->direction], true);
	operation_report(ep, op);
}

/* `error` is negative. Logs it, counts it and queues its entry. */
COLD void operation_fail(struct endpoint *ep, struct operation *op, int error,
			 const char *sentence);
/* A done_function for an operation whose event decides its result. */
void operation_done(struct endpoint *ep, struct operation *op, const struct adv_event *event);

/*
 * For a post that has failed. What is the peer's doing becomes an error entry, and gives 0.
 * Otherwise the operation is freed, and `error` returned.
 */
COLD int operation_refused(struct endpoint *ep, struct operation *op, int error);

static ALWAYS_INLINE void operation_await(struct endpoint *ep, struct operation *op, adv_op id,
					  done_function *done)
{
	op->id = id;
	op->done = done;
	list_append(&ep->pending, &op->node);
}

/* Takes what a post has returned, with its sentence. Returns what the program is told. */
static ALWAYS_INLINE int operation_posted(struct endpoint *ep, struct operation *op, adv_op result,
					  done_function *done)
{
	if (unlikely(result < 0))
		return operation_refused(ep, op, (int)result);
	if (result > 0)
		operation_await(ep, op, result, done);
	else
		operation_succeed(ep, op);
	return 0;
}

/* The same for a later step, when the program can no longer be refused. */
void operation_continued(struct endpoint *ep, struct operation *op, adv_op result,
			 done_function *done);

/* Only a receive that no message has matched is cancelled. */
void operation_cancel(struct endpoint *ep, void *context);

static inline size_t iov_length(const struct iovec *iov, size_t count)
{
	size_t length = 0;

	for (size_t i = 0; i < count; i++)
		length += iov[i].iov_len;
	return length;
}

/* What every post checks first. */
static ALWAYS_INLINE int check_post(const struct endpoint *ep, size_t count, uint64_t flags,
				    uint64_t known_flags)
{
	if (unlikely(!ep->enabled))
		return fail(FI_EOPBADSTATE, "the endpoint is not enabled");
	if (unlikely(count > IOV_LIMIT))
		return fail(FI_EINVAL, "%zu pieces are more than the iov_limit of %d", count,
			    IOV_LIMIT);
	if (unlikely(flags & ~known_flags))
		return fail(FI_EBADFLAGS, "the call does not support the flags %#llx",
			    (unsigned long long)(flags & ~known_flags));
	return 0;
}

#define TX_CALL_FLAGS (TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE | NO_CONTEXT)
#define INJECT_CALL (FI_INJECT | NO_CONTEXT)

static ALWAYS_INLINE uint64_t tx_flags(const struct endpoint *ep, uint64_t flags)
{
	return flags & NO_CONTEXT ? flags : flags | ep->tx.always;
}

/* The two arguments that pass one buffer as a vector. */
#define ONE_PIECE(buffer, length) &(const struct iovec){ (void *)(buffer), (length) }, 1
