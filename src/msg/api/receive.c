/* The calls of adverb.h that receive, serve and probe messages. */
#include "msg/core/receive.h"

#include "msg/api/post.h"

/* Sets post->peer, and gives the oldest waiting message that matches. */
static int look_for_message(struct call *call, adv_peer from, uint64_t tag, struct post *post,
			    struct message **waiting)
{
	struct waiting_table *table = &call->ep->core.waiting;
	struct peer *peer = NULL;

	if (from != ADV_ANY_PEER && !(peer = post_find_quickly(call->ep, from)) &&
	    !(peer = post_find_slowly(call, from)))
		return negative_errno();
	post->peer = peer;
	*waiting = list_empty(&table->all) ? NULL
					   : waiting_find(table, from, tag, post->options.ignore);
	/* While its pipe closes, messages that were sent in time may still come in. */
	if (peer && !*waiting && unlikely(peer->state >= PEER_ENDED || peer->discards))
		return post_refuse(peer);
	return 0;
}

static ALWAYS_INLINE adv_op receive_iovec(struct adv_ep *ep, adv_peer from, uint64_t tag,
					  const struct iovec *iov, size_t count, void *user,
					  const struct adv_op_opts *opts)
{
	struct call call = call_begin_post(ep);
	struct message *waiting = NULL;
	struct post post;
	uint64_t length;
	int ret = post_begin(ep, opts, 0, user, &post);

	if (likely(ret == 0))
		ret = post_measure(&post, iov, count, &length);
	if (likely(ret == 0))
		ret = look_for_message(&call, from, tag, &post, &waiting);
	return post_end(&call,
			ret ? ret : receive_post(&ep->core, &post, tag, iov, count, waiting));
}

EXPORT adv_op adv_recvv(struct adv_ep *ep, adv_peer from, uint64_t tag, const struct iovec *iov,
			size_t n, void *user, const struct adv_op_opts *opts)
{
	return receive_iovec(ep, from, tag, iov, n, user, opts);
}

HOT_PATH NOINLINE static adv_op receive_buffer(struct adv_ep *ep, adv_peer from, uint64_t tag,
					       void *buf, size_t len, void *user,
					       const struct adv_op_opts *opts)
{
	return receive_iovec(ep, from, tag, &(struct iovec){ buf, len }, 1, user, opts);
}

/* The options, if any, have nothing but `ignore`. */
static ALWAYS_INLINE adv_op receive_plainly(struct adv_ep *ep, adv_peer from, uint64_t tag,
					    void *buf, size_t len, void *user,
					    const struct adv_op_opts *opts)
{
	if (unlikely(!buf || len > INT64_MAX || ep->is_locked))
		return receive_buffer(ep, from, tag, buf, len, user, opts);

	const struct call call = call_begin_quick(ep);
	struct core *core = &ep->core;
	struct peer *peer = from == ADV_ANY_PEER ? NULL : post_find_quickly(ep, from);

	if (likely((peer || from == ADV_ANY_PEER) && core->ops.free &&
		   list_empty(&core->waiting.all) && (!opts || posted_has_room(&core->receives))))
		return call_end(&call, receive_post_plain(core, peer, tag, opts ? opts->ignore : 0,
							  buf, len, user));
	call_end(&call, 0);
	return receive_buffer(ep, from, tag, buf, len, user, opts);
}

/* Every receive of an MPI library has an ignore mask. */
HOT_PATH NOINLINE static adv_op receive_with_options(struct adv_ep *ep, adv_peer from, uint64_t tag,
						     void *buf, size_t len, void *user,
						     const struct adv_op_opts *opts)
{
	return post_has_only(opts, 0) ? receive_plainly(ep, from, tag, buf, len, user, opts)
				      : receive_buffer(ep, from, tag, buf, len, user, opts);
}

HOT_PATH EXPORT adv_op adv_recv(struct adv_ep *ep, adv_peer from, uint64_t tag, void *buf,
				size_t len, void *user, const struct adv_op_opts *opts)
{
	return unlikely(opts) ? receive_with_options(ep, from, tag, buf, len, user, opts)
			      : receive_plainly(ep, from, tag, buf, len, user, NULL);
}

EXPORT adv_op adv_serve(struct adv_ep *ep, adv_peer from, uint64_t tag, void *user,
			const struct adv_op_opts *opts)
{
	struct call call = call_begin_post(ep);
	struct message *waiting = NULL;
	struct post post;
	int ret = post_begin(ep, opts, ADV_ONCE, user, &post);

	if (ret == 0)
		ret = look_for_message(&call, from, tag, &post, &waiting);
	return post_end(&call, ret ? ret : serve_post(&ep->core, &post, tag, waiting));
}

EXPORT adv_op adv_msg_recv(struct adv_ep *ep, adv_msg msg, const struct iovec *iov, size_t n,
			   void *user, const struct adv_op_opts *opts)
{
	const struct call call = call_begin_post(ep);
	struct message *message = held_find(&ep->core.held, msg, true);
	struct post post;
	uint64_t length;

	if (!message)
		return call_end(&call, negative_errno());

	int ret = post_begin(ep, opts, 0, user, &post);

	if (ret == 0)
		ret = post_measure(&post, iov, n, &length);
	post.peer = message->peer;
	return post_end(&call, ret ? ret : receive_post(&ep->core, &post, 0, iov, n, message));
}

EXPORT int adv_msg_free(struct adv_ep *ep, adv_msg msg)
{
	const struct call call = call_begin_post(ep);
	struct message *message = held_find(&ep->core.held, msg, true);

	if (message)
		receive_nothing(message);
	return (int)call_end(&call, message ? 0 : negative_errno());
}

static int read_imm(const struct message *message, uint64_t *imm)
{
	if (!message)
		return negative_errno();
	if (!imm)
		return fail(EINVAL, "the place for the word is NULL");
	if (!message->arrival.has_imm)
		return fail(ENODATA, "the message was not sent with ADV_IMM");
	*imm = message->arrival.request.imm;
	return 0;
}

EXPORT int adv_msg_imm(struct adv_ep *ep, adv_msg msg, uint64_t *imm)
{
	const struct call call = call_begin_quick(ep);

	return (int)call_end(&call, read_imm(held_find(&ep->core.held, msg, false), imm));
}

EXPORT int adv_probe(struct adv_ep *ep, adv_peer from, uint64_t tag, const struct adv_op_opts *opts,
		     struct adv_event *ev)
{
	struct message *waiting = NULL;
	struct post post;

	if (!ev)
		return fail(EINVAL, "probing needs a place for the event");
	if (options_read(opts, &post.options, sizeof(post.options), ADV_CLAIM))
		return negative_errno();

	struct call call = call_begin_quick(ep);
	const int ret = look_for_message(&call, from, tag, &post, &waiting);

	if (ret || !waiting)
		return (int)call_end(&call, ret);
	*ev = waiting->event.body;
	if (post.options.flags & ADV_CLAIM)
		held_claim(waiting);
	else
		ev->data = NULL;
	return (int)call_end(&call, 1);
}
