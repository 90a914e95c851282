#include "fabric/transfer/message.h"

static ALWAYS_INLINE adv_op post(struct endpoint *ep, const struct fi_msg_tagged *message,
				 const struct iovec *iov, size_t count, struct operation *op,
				 uint32_t how)
{
	const struct adv_op_opts opts = { .size = sizeof(opts),
					  .flags = how,
					  .imm = message->data };
	const struct adv_op_opts *given = how ? &opts : NULL;
	const adv_peer to = ep->peers.by_addr[message->addr].to;

	return from_library(count == 1
				    ? adv_send(ep->adv, to, message->tag, iov->iov_base,
					       iov->iov_len, op, given)
				    : adv_sendv(ep->adv, to, message->tag, iov, count, op, given));
}

static ALWAYS_INLINE uint32_t with_data(uint64_t flags)
{
	return flags & FI_REMOTE_CQ_DATA ? ADV_IMM : 0;
}

static ALWAYS_INLINE int inject(struct endpoint *ep, const struct fi_msg_tagged *message,
				uint64_t flags)
{
	int ret = endpoint_reach(ep, message->addr);

	if (likely(ret == 0))
		ret = (int)post(ep, message, message->msg_iov, 1, NULL, with_data(flags));
	if (likely(ret == 0))
		counter_count(ep->counters[SENDING], true);
	else if (ret == -ENOTCONN && peer_failure(ep, message->addr))
		ret = fail(FI_ECONNRESET, "%s", peer_failure(ep, message->addr));
	return ret;
}

/* For a send that must reach the peer before it completes. */
static NOINLINE adv_op post_confirmed(struct endpoint *ep, const struct fi_msg_tagged *message,
				      struct operation *op)
{
	const uint32_t how = with_data(op->flags) | ADV_QUEUE |
			     (op->flags & FI_MATCH_COMPLETE ? ADV_SYNC : ADV_DELIVERED);
	struct iovec copy;

	if (!(op->flags & FI_INJECT))
		return post(ep, message, message->msg_iov, message->iov_count, op, how);

	int ret = operation_copy_in(ep, op, message->msg_iov, message->iov_count, &copy);

	return ret ? ret : post(ep, message, &copy, 1, op, how);
}

int message_send(struct endpoint *ep, uint64_t kind, const struct fi_msg_tagged *message,
		 uint64_t flags)
{
	int ret = check_post(ep, message->iov_count, flags, TX_CALL_FLAGS);

	if (unlikely(ret || (ret = check_tag(kind, message->tag))))
		return ret;

	const size_t length = iov_length(message->msg_iov, message->iov_count);

	if (unlikely(flags & FI_INJECT && length > INJECT_MAX))
		return fail(FI_EINVAL, "%zu bytes are more than the inject_size of %d", length,
			    INJECT_MAX);
	if (flags & NO_CONTEXT)
		return inject(ep, message, flags);

	struct operation *op =
		operation_new(ep, SENDING, kind | FI_SEND, message->context, tx_flags(ep, flags));

	if (unlikely(!op))
		return -FI_ENOMEM;
	op->addr = message->addr;

	adv_op result = endpoint_reach(ep, message->addr);

	if (unlikely(result))
		return operation_refused(ep, op, (int)result);
	if (flags & COMPLETION_LEVELS & ~FI_INJECT_COMPLETE)
		result = post_confirmed(ep, message, op);
	else
		result = post(ep, message, message->msg_iov, message->iov_count, op,
			      with_data(flags) | (flags & FI_INJECT ? 0 : ADV_QUEUE));
	return operation_posted(ep, op, result, operation_done);
}
