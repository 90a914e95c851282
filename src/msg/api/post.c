#include "msg/api/post.h"

#include "msg/connect/dial.h"

#include <stdlib.h>

struct poster *poster_find(const struct adv_ep *ep)
{
	list_for_each(struct poster, poster, &ep->posters, node)
		if (poster->thread == __builtin_thread_pointer())
			return poster;
	return NULL;
}

NOINLINE void poster_note(struct adv_ep *ep, adv_op op)
{
	struct poster *poster = poster_find(ep);

	if (poster)
		list_remove(&ep->posters, &poster->node);
	else if (!(poster = malloc(sizeof(*poster))))
		return;
	list_insert_after(&ep->posters, NULL, &poster->node);
	poster->thread = __builtin_thread_pointer();
	poster->op = op;
	poster->has_event = false;
	op_find(&ep->core, op)->poster = poster;
}

void posters_free(struct adv_ep *ep)
{
	list_for_each(struct poster, poster, &ep->posters, node)
		free(poster);
}

NOINLINE int post_check_options(const struct adv_ep *ep, const struct adv_op_opts *options)
{
	if (options->mem && options->mem->core != &ep->core)
		return fail(EINVAL, "the memory in the options is another endpoint's");
	if (options->deadline < ADV_FOREVER)
		return fail(EINVAL, "a deadline is a time from adv_now(), and cannot be negative");
	return 0;
}

int post_check_memory(const struct post *post, const void *base, size_t length)
{
	return region_holds(post->options.mem, base, length)
		       ? 0
		       : fail(EINVAL, "a buffer lies outside the memory in the options");
}

COLD int post_refuse(struct peer *peer)
{
	return fail(ENOTCONN, "the connection to %s has ended: %s", conn_of(peer)->address,
		    peer->state == PEER_CLOSING ? "it was disconnected" : peer->reason);
}

NOINLINE struct peer *post_find_or_dial(struct call *call, adv_peer handle)
{
	struct peer *peer = peer_find(&call->ep->core.peers, handle);

	if (peer && peer->state == PEER_OPEN && conn_of(peer)->dial.is_lazy) {
		call_disable_cancellation(call);
		dial_begin(conn_of(peer));
	}
	return peer;
}
