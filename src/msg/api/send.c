/* The calls of adverb.h that send messages. */
#include "msg/core/send.h"

#include "msg/api/post.h"

enum { SEND_FLAGS = ADV_MORE | ADV_QUEUE | ADV_SYNC | ADV_FENCE | ADV_IMM | ADV_DELIVERED };

static ALWAYS_INLINE adv_op send_iovec(struct adv_ep *ep, adv_peer to, uint64_t tag,
				       const struct iovec *iov, size_t count, void *user,
				       const struct adv_op_opts *opts)
{
	struct call call = call_begin_post(ep);
	struct post post;
	uint64_t length;
	int ret = post_begin(ep, opts, SEND_FLAGS, user, &post);

	if (likely(ret == 0))
		ret = post_measure(&post, iov, count, &length);
	if (likely(ret == 0))
		ret = post_address(&call, to, &post);
	return post_end(&call, ret ? ret : send_post(&post, tag, iov, count, length));
}

EXPORT adv_op adv_sendv(struct adv_ep *ep, adv_peer to, uint64_t tag, const struct iovec *iov,
			size_t n, void *user, const struct adv_op_opts *opts)
{
	return send_iovec(ep, to, tag, iov, n, user, opts);
}

HOT_PATH NOINLINE static adv_op send_buffer(struct adv_ep *ep, adv_peer to, uint64_t tag,
					    const void *buf, size_t len, void *user,
					    const struct adv_op_opts *opts)
{
	return send_iovec(ep, to, tag, &(struct iovec){ (void *)buf, len }, 1, user, opts);
}

/* Every message of an MPI library has ADV_IMM, for its rank. */
HOT_PATH NOINLINE static adv_op send_with_options(struct adv_ep *ep, adv_peer to, uint64_t tag,
						  const void *buf, size_t len, void *user,
						  const struct adv_op_opts *opts)
{
	if (!buf || !post_has_only(opts, ADV_IMM | ADV_QUEUE))
		return send_buffer(ep, to, tag, buf, len, user, opts);

	const struct call call = call_begin_quick(ep);
	struct peer *peer = peer_at(&ep->core.peers, ADV_PEER_INDEX(to));

	if (likely(peer && peer->handle == to &&
		   (opts->flags & ADV_IMM ? send_with_imm_at_once(peer, tag, opts->imm, buf, len)
					  : send_at_once(peer, tag, buf, len))))
		return call_end(&call, 0);
	call_end(&call, 0);
	return send_buffer(ep, to, tag, buf, len, user, opts);
}

HOT_PATH EXPORT adv_op adv_send(struct adv_ep *ep, adv_peer to, uint64_t tag, const void *buf,
				size_t len, void *user, const struct adv_op_opts *opts)
{
	if (unlikely(opts))
		return send_with_options(ep, to, tag, buf, len, user, opts);
	if (unlikely(!buf))
		return send_buffer(ep, to, tag, buf, len, user, NULL);

	const struct call call = call_begin_quick(ep);
	struct peer *peer = peer_at(&ep->core.peers, ADV_PEER_INDEX(to));

	if (likely(peer && peer->handle == to && send_at_once(peer, tag, buf, len)))
		return call_end(&call, 0);
	call_end(&call, 0);
	return send_buffer(ep, to, tag, buf, len, user, NULL);
}

EXPORT adv_op adv_flush(struct adv_ep *ep, adv_peer peer, void *user,
			const struct adv_op_opts *opts)
{
	struct call call = call_begin_post(ep);
	struct post post;
	int ret = post_begin(ep, opts, 0, user, &post);

	if (ret == 0)
		ret = post_address(&call, peer, &post);
	return post_end(&call, ret ? ret : flush_post(&post));
}
