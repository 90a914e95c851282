/* What all posts share: checking options and finding the peer. */
#pragma once

#include "msg/api/endpoint.h"
#include "msg/api/options.h"

/*
 * One thread's latest post on a locked endpoint. If another thread's poll takes its event, a copy
 * is left here for the adv_wait() that may be about to come.
 */
struct poster {
	struct list_node node;
	const void *thread;
	adv_op op;
	bool has_event;
	struct adv_event event;
};

/* This thread's, or NULL if it has posted nothing. */
struct poster *poster_find(const struct adv_ep *ep);
void poster_note(struct adv_ep *ep, adv_op op);
void posters_free(struct adv_ep *ep);

int post_check_options(const struct adv_ep *ep, const struct adv_op_opts *options);
/* Whether the memory in the options, which is not NULL, holds this buffer. */
int post_check_memory(const struct post *post, const void *base, size_t length);
int post_refuse(struct peer *peer);
/* Any peer, for a call that names it: a lazy one is dialled. NULL, with the failure described. */
struct peer *post_find_or_dial(struct call *call, adv_peer handle);

/* The same, through a copy, so that `call` can stay in registers. */
static inline struct peer *post_find_slowly(struct call *call, adv_peer handle)
{
	struct call copy = *call;
	struct peer *peer = post_find_or_dial(&copy, handle);

	*call = copy;
	return peer;
}

/* Whether the options need no checking: they have no deadline, no memory and no other flags. */
static inline bool post_has_only(const struct adv_op_opts *given, uint32_t flags)
{
	return given->size == sizeof(*given) && !(given->flags & ~flags) && !given->deadline &&
	       !given->mem;
}

/* Fills in all but the peer. Every post takes ADV_WAITED. */
static inline int post_begin(const struct adv_ep *ep, const struct adv_op_opts *given,
			     uint32_t allowed_flags, void *user, struct post *post)
{
	struct adv_op_opts *options = &post->options;

	post->user = user;
	allowed_flags |= ADV_WAITED;
	if (!given)
		*options = (struct adv_op_opts){ 0 };
	else if (likely(given->size == sizeof(*given) && !(given->flags & ~allowed_flags)))
		*options = *given;
	else if (options_read(given, options, sizeof(*options), allowed_flags))
		return negative_errno();
	return unlikely(options->mem || options->deadline < ADV_FOREVER)
		       ? post_check_options(ep, options)
		       : 0;
}

static inline int post_measure(const struct post *post, const struct iovec *iov, size_t count,
			       uint64_t *length)
{
	int ret = iovec_measure(iov, count, length);

	for (size_t i = 0; unlikely(post->options.mem != NULL) && ret == 0 && i < count; i++)
		ret = post_check_memory(post, iov[i].iov_base, iov[i].iov_len);
	return ret;
}

/* The peer, if it is open and has been up; else NULL. */
static inline struct peer *post_find_quickly(const struct adv_ep *ep, adv_peer handle)
{
	struct peer *peer = peer_at(&ep->core.peers, ADV_PEER_INDEX(handle));

	return likely(peer && peer->handle == handle && peer->state == PEER_OPEN && peer->pipe)
		       ? peer
		       : NULL;
}

/* Sets post->peer to one that takes outgoing work. */
static inline int post_address(struct call *call, adv_peer handle, struct post *post)
{
	post->peer = post_find_quickly(call->ep, handle);
	if (likely(post->peer))
		return 0;
	post->peer = post_find_slowly(call, handle);
	if (!post->peer)
		return negative_errno();
	return post->peer->state == PEER_OPEN ? 0 : post_refuse(post->peer);
}

/* Ends the call, and returns `result`. */
static inline adv_op post_end(const struct call *call, adv_op result)
{
	if (unlikely(call->ep->is_locked) && result > 0)
		poster_note(call->ep, result);
	return call_end(call, result);
}
