/* The verbs transport's table of operations, and its life. */
#include "msg/transport/verbs/verbs.h"

#include "msg/transport/verbs/completions.h"
#include "msg/transport/verbs/events.h"
#include "msg/transport/verbs/pins.h"
#include "msg/transport/verbs/tx.h"
#include "util/error.h"

#include <stdlib.h>

enum {
	PEERS_IN_FIRST_CQ = 4,
	FRAMES_PER_CHUNK = 2, /* of the largest size */
	CHUNK_SIZE_MIN = 16 * KIB,
};

/* An adapter that nobody has used hears of no change, and any device may hear of one late. */
static void refresh_port(struct verbs *verbs, const struct socket_ends *ends)
{
	struct nic *nic = &verbs->nic;

	if (!nic->is_gone && (!verbs->is_started || (nic->reach.flags & REACH_ROCE &&
						     !gid_list_find(&nic->gids, &ends->ours))))
		nic_survey_port(nic);
}

static struct reach advertise(struct transport *transport, int socket)
{
	struct verbs *verbs = verbs_of(transport);
	const struct socket_ends ends = gids_of_socket(socket);

	refresh_port(verbs, &ends);

	struct reach reach = path_advertise(&verbs->nic, &ends);

	/* An XRC domain is known only once it is open. */
	if (transport->loop->tune.sharing == SHARING_XRC && reach.flags && verbs_start(verbs) == 0)
		reach.xrc_domain = verbs->nic.xrc.identity;
	if (!verbs->is_started && !verbs->nic.port_is_up)
		reach.flags = 0;
	return reach;
}

static unsigned rate(struct transport *transport, int socket, const struct reach *theirs,
		     struct reach *ours, struct text *why_not)
{
	const struct nic *nic = &verbs_of(transport)->nic;
	const struct socket_ends ends = gids_of_socket(socket);
	const struct path path = path_find(nic, &ends, theirs);

	if (path.kind == PATH_NONE && ours->flags & theirs->flags & REACH_ROCE &&
	    ours->udp_port != theirs->udp_port)
		text_add(why_not,
			 "RoCEv2 needs one UDP port at both ends, not %u and %u (ADVERB_UDP_PORT)",
			 theirs->udp_port, ours->udp_port);
	else if (path.kind == PATH_NONE && ours->flags & theirs->flags & REACH_SOFTWARE)
		text_add(why_not, "the software devices have no link in common (ADVERB_LINK)");
	memcpy(ours->gid, path.gid.raw, GID_SIZE);
	return path.kind >= PATH_ADAPTERS ? MERIT_BEST : path.kind;
}

static bool post_pending(struct verbs *verbs)
{
	const bool any = !list_empty(&verbs->pending);
	struct verbs_pipe *pipe;

	while ((pipe = list_first(&verbs->pending, struct verbs_pipe, pending.node))) {
		list_unmark(&verbs->pending, &pipe->pending);
		tx_flush(&pipe->pipe);
		bulk_push(pipe);
	}
	return any;
}

static bool progress(struct transport *transport)
{
	struct verbs *verbs = verbs_of(transport);
	const bool completed = completions_take(verbs, &transport->loop->enough);

	return (unlikely(!list_empty(&verbs->pending)) && post_pending(verbs)) || completed;
}

/* Arming also tells the software device that we have stopped polling. */
static bool arm(struct transport *transport)
{
	const struct nic *nic = &verbs_of(transport)->nic;

	return (nic->is_gone || ibv_req_notify_cq(nic->cq, 0) == 0) && !progress(transport);
}

static void stop(struct verbs *verbs)
{
	events_forget(verbs);
	chunk_pool_free(&verbs->chunks);
	nic_stop(&verbs->nic);
	free(verbs->by_index);
	verbs->by_index = NULL;
}

static void close_transport(struct transport *transport)
{
	struct verbs *verbs = verbs_of(transport);

	stop(verbs);
	nic_close(&verbs->nic);
	free(verbs);
}

static bool counter(struct transport *transport, unsigned i, const char **name, uint64_t *value)
{
	return adv_device_counter(verbs_of(transport)->nic.context, i, name, value) == 0;
}

static const struct rdma_ops rdma_ops = {
	.pin = verbs_pin,
	.unpin = verbs_unpin,
	.pin_memfd = verbs_pin_memfd,
	.share_to_read = bulk_share_to_read,
	.start = bulk_start,
	.abort = bulk_abort,
	.fence = bulk_fence,
};

static const struct transport_ops transport_ops = {
	.name = "verbs",
	.advertise = advertise,
	.rate = rate,
	.connect = verbs_connect,
	.progress = progress,
	.arm = arm,
	.close = close_transport,
	.counter = counter,
	.rdma = &rdma_ops,
};

static bool register_chunk(struct chunk_pool *pool, struct chunk *chunk)
{
	struct nic *nic = &container_of(pool, struct verbs, chunks)->nic;

	chunk->registration = nic_register(nic, chunk->start, pool->chunk_size, 0);
	return chunk->registration != NULL;
}

static void deregister_chunk(struct chunk_pool *pool, struct chunk *chunk)
{
	container_of(pool, struct verbs, chunks)->nic.verbs->dereg_mr(chunk->registration);
}

struct verbs *verbs_open(const struct adv_verbs *calls, struct ibv_device *device,
			 const struct verbs_settings *settings)
{
	struct verbs *verbs = calloc(1, sizeof(*verbs));

	if (!verbs)
		return fail_null(ENOMEM, "no memory for a device");
	if (nic_open(&verbs->nic, calls, device, settings->loop)) {
		free(verbs);
		return NULL;
	}
	verbs->transport = (struct transport){ &transport_ops, settings->loop,
					       .device = nic_name(&verbs->nic) };
	verbs->max_peers = settings->max_peers;
	verbs->chunks = (struct chunk_pool){
		settings->loop,
		max_u32(FRAMES_PER_CHUNK * slot_size_for(verbs->nic.reach.eager), CHUNK_SIZE_MIN),
		.adopt = register_chunk,
		.abandon = deregister_chunk,
	};
	return verbs;
}

/* With one chunk made now, pipes can always go on, if only by turns. */
static int make_queues(struct verbs *verbs)
{
	const uint32_t depth = (uint32_t)verbs->transport.loop->tune.depth;
	const int ret = nic_start(&verbs->nic, PEERS_IN_FIRST_CQ * budget_widest(depth));
	struct chunk *chunk = ret ? NULL : chunk_take(&verbs->chunks);

	if (!chunk)
		return ret ? ret : negative_errno();
	chunk_give_back(&verbs->chunks, chunk);
	verbs->by_index = calloc(verbs->max_peers, sizeof(struct verbs_pipe *));
	return verbs->by_index ? events_watch(verbs) : fail(ENOMEM, "no memory for a device");
}

int verbs_start(struct verbs *verbs)
{
	while (!verbs->is_started) {
		const int ret = make_queues(verbs);

		verbs->is_started = verbs->transport.in_use = ret == 0;
		if (ret == 0)
			break;
		stop(verbs);
		if (ret != -ENOMEM || !caches_flush()) {
			errno = -ret;
			return ret;
		}
	}
	return 0;
}
