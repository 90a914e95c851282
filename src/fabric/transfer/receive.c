#include "fabric/transfer/message.h"

#include <assert.h>
#include <string.h>

#define MESSAGE_FLAGS (RX_OP_FLAGS | FI_MORE | COMPLETION_LEVELS)
#define TAGGED_FLAGS (MESSAGE_FLAGS | FI_PEEK | FI_CLAIM | FI_DISCARD)

static ALWAYS_INLINE void describe(struct endpoint *ep, struct operation *op,
				   const struct adv_event *event)
{
	op->entry.len = event->len;
	if (op->entry.flags & FI_TAGGED)
		op->entry.tag = event->tag;
	if (event->flags & ADV_HAS_IMM) {
		op->entry.flags |= FI_REMOTE_CQ_DATA;
		op->entry.data = event->imm;
	}
	op->addr = ep->caps & FI_SOURCE && event->peer ? peer_source(ep, event->peer)
						       : FI_ADDR_NOTAVAIL;
}

static HOT_PATH void received(struct endpoint *ep, struct operation *op,
			      const struct adv_event *event)
{
	describe(ep, op, event);
	if (likely(event->status != -EMSGSIZE)) {
		operation_done(ep, op, event);
		return;
	}
	op->overflow = event->full_len - event->len;
	operation_fail(ep, op, -FI_ETRUNC, adv_explain(ep->adv, event));
}

/*
 * A multi-receive buffer is one receive of the library's at a time, for what is left of it. The
 * untagged receives that were posted after one for any source wait until it is full.
 */
static void multi_received(struct endpoint *ep, struct operation *op,
			   const struct adv_event *event);

static adv_op post_multi(struct endpoint *ep, struct operation *op)
{
	const adv_op id = from_library(
		adv_recv(ep->adv, op->peer, UNTAGGED, op->entry.buf, op->room, op, NULL));

	ep->multi_posted |= id > 0 && op->peer == ADV_ANY_PEER;
	return id;
}

static void post_those_behind(struct endpoint *ep)
{
	struct operation *op;

	ep->multi_posted = false;
	while (!ep->multi_posted && (op = list_first(&ep->behind, struct operation, node))) {
		list_remove(&ep->behind, &op->node);
		if (op->flags & FI_MULTI_RECV)
			operation_continued(ep, op, post_multi(ep, op), multi_received);
		else
			operation_continued(ep, op,
					    adv_recvv(ep->adv, op->peer, UNTAGGED, op->bounce,
						      op->room, op, NULL),
					    received);
	}
}

/* The operation always has FI_MULTI_RECV among its completion's flags: it ends with the buffer. */
static void multi_received(struct endpoint *ep, struct operation *op, const struct adv_event *event)
{
	const size_t left = op->room - event->len;
	const bool holds_others = op->peer == ADV_ANY_PEER;
	struct operation *part = NULL;
	adv_op id = -1;

	if (event->status == 0 && left > 0 && left >= ep->min_multi_recv)
		part = operation_new(ep, RECEIVING, FI_MSG | FI_RECV, op->entry.op_context,
				     op->flags);
	if (part) {
		part->entry.buf = op->entry.buf;
		op->entry.buf = (char *)op->entry.buf + event->len;
		op->room = left;
		received(ep, part, event);
		id = post_multi(ep, op);
		operation_continued(ep, op, id, multi_received);
	} else {
		op->flags |= FI_COMPLETION;
		received(ep, op, event);
	}
	if (id < 0 && holds_others)
		post_those_behind(ep);
}

static NOINLINE int receive_in_turn(struct endpoint *ep, struct operation *op, adv_peer from,
				    const struct iovec *iov, size_t count)
{
	op->peer = from;
	if (op->flags & FI_MULTI_RECV) {
		if (count != 1)
			return operation_refused(
				ep, op, fail(FI_EINVAL, "a multi-receive buffer is one piece"));
		op->entry.flags |= FI_MULTI_RECV;
		op->room = iov->iov_len;
		if (!ep->multi_posted)
			return operation_posted(ep, op, post_multi(ep, op), multi_received);
	} else {
		if (operation_add_bounce(ep, op))
			return operation_refused(ep, op, -FI_ENOMEM);
		if (count > 0)
			memcpy(op->bounce, iov, count * sizeof(*iov));
		op->room = count;
	}
	list_append(&ep->behind, &op->node);
	return 0;
}

/* A claimed message. It is kept in the program's fi_context, as libfabric provides. */
struct claim {
	adv_msg message;
	uint64_t tag;
};

static_assert(sizeof(struct claim) <= sizeof(struct fi_context), "a claim fits in a context");

static NOINLINE int peek(struct endpoint *ep, struct operation *op, adv_peer from, uint64_t tag,
			 uint64_t ignore)
{
	const bool takes = op->flags & (FI_CLAIM | FI_DISCARD);
	const struct adv_op_opts opts = { .size = sizeof(opts),
					  .flags = takes ? ADV_CLAIM : 0,
					  .ignore = ignore };
	struct adv_event event;

	endpoint_progress(ep);

	int found = (int)from_library(adv_probe(ep->adv, from, tag, &opts, &event));

	if (found < 0)
		return operation_refused(ep, op, found);
	op->flags |= FI_COMPLETION; /* which is a peek's only result */
	if (!found) { /* this is no fault, and programs loop on it, so it has no sentence */
		op->error = FI_ENOMSG;
		op->overflow = 0;
		operation_report(ep, op);
		return 0;
	}
	adv_msg_imm(ep->adv, event.msg, &event.imm);
	describe(ep, op, &event);
	if (op->flags & FI_DISCARD)
		adv_msg_free(ep->adv, event.msg);
	else if (takes)
		memcpy(op->entry.op_context, &(struct claim){ event.msg, event.tag },
		       sizeof(struct claim));
	operation_report(ep, op);
	return 0;
}

static NOINLINE int take_claimed(struct endpoint *ep, struct operation *op, const struct iovec *iov,
				 size_t count)
{
	struct claim claim;

	memcpy(&claim, op->entry.op_context, sizeof(claim));
	op->entry.tag = claim.tag;
	return operation_posted(
		ep, op,
		from_library(op->flags & FI_DISCARD
				     ? adv_msg_free(ep->adv, claim.message)
				     : adv_msg_recv(ep->adv, claim.message, iov, count, op, NULL)),
		received);
}

static ALWAYS_INLINE int check_receive(const struct endpoint *ep, uint64_t kind,
				       const struct fi_msg_tagged *message, uint64_t flags)
{
	int ret = check_post(ep, message->iov_count, flags,
			     kind == FI_TAGGED ? TAGGED_FLAGS & ~FI_MULTI_RECV : MESSAGE_FLAGS);

	if (unlikely(ret))
		return ret;
	if (unlikely(flags & FI_CLAIM && !message->context))
		return fail(FI_EINVAL, "FI_CLAIM needs a struct fi_context");
	if (unlikely(flags & FI_DISCARD && !(flags & (FI_PEEK | FI_CLAIM))))
		return fail(FI_EBADFLAGS, "FI_DISCARD needs FI_PEEK or FI_CLAIM");
	return check_tag(kind, message->tag & ~message->ignore);
}

int message_receive(struct endpoint *ep, uint64_t kind, const struct fi_msg_tagged *message,
		    uint64_t flags)
{
	const struct iovec *iov = message->msg_iov;
	const size_t count = message->iov_count;
	const uint64_t tag = kind == FI_TAGGED ? message->tag & USER_TAG_BITS : UNTAGGED;
	const uint64_t ignore = message->ignore & USER_TAG_BITS;
	adv_peer from = ADV_ANY_PEER;
	int ret = check_receive(ep, kind, message, flags);

	if (unlikely(ret))
		return ret;

	struct operation *op = operation_new(ep, RECEIVING, kind | FI_RECV, message->context,
					     flags | ep->rx.always);

	if (unlikely(!op))
		return -FI_ENOMEM;
	op->entry.buf = count > 0 && !(flags & (FI_PEEK | FI_DISCARD)) ? iov->iov_base : NULL;
	if (unlikely((flags & (FI_CLAIM | FI_PEEK)) == FI_CLAIM))
		return take_claimed(ep, op, iov, count);
	if (ep->caps & FI_DIRECTED_RECV && message->addr != FI_ADDR_UNSPEC) {
		op->addr = message->addr;
		ret = endpoint_reach(ep, message->addr);
		if (unlikely(ret))
			return operation_refused(ep, op, ret);
		from = ep->peers.by_addr[message->addr].from;
	}
	if (unlikely(flags & FI_PEEK))
		return peek(ep, op, from, tag, ignore);
	if (unlikely(kind == FI_MSG && (flags & FI_MULTI_RECV || ep->multi_posted)))
		return receive_in_turn(ep, op, from, iov, count);

	const struct adv_op_opts opts = { .size = sizeof(opts), .ignore = ignore };
	const struct adv_op_opts *given = ignore ? &opts : NULL;
	const adv_op id =
		count == 1 ? adv_recv(ep->adv, from, tag, iov->iov_base, iov->iov_len, op, given)
			   : adv_recvv(ep->adv, from, tag, iov, count, op, given);

	return operation_posted(ep, op, from_library(id), received);
}
