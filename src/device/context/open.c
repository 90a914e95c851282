#include "device/context/open.h"

#include "device/memory/dm.h"
#include "device/memory/mr.h"
#include "device/memory/window.h"
#include "device/port/address.h"
#include "device/process/contexts.h"
#include "device/process/control_thread.h"
#include "device/receive/datagram.h"
#include "device/receive/xrc.h"
#include "diagnose/fault/rules.h"
#include "util/random.h"
#include "util/sparse.h"

#include <stdlib.h>
#include <string.h>

enum { COMPLETION_VECTORS = 4 };

static void free_context(struct context *context)
{
	gids_close(&context->gids);
	sparse_free(context->keys, REGION_COUNT * sizeof(struct key_slot));
	sparse_free(context->xrc_srqs, QPN_BLOCK_MAX * sizeof(struct srq *));
	for (uint32_t i = context->shard_count; i-- > 0;)
		shard_destroy(context->shards[i]);
	event_queue_close(&context->async_events);
	pthread_mutex_destroy(&context->reopen_mutex);
	pthread_mutex_destroy(&context->window_mutex);
	free(context);
}

static int set_up(struct context *context)
{
	context->shards[0] = shard_create(context, NULL);
	if (!context->shards[0])
		return negative_errno();
	context->shard_count = 1;
	context->keys = sparse_alloc(REGION_COUNT * sizeof(struct key_slot));
	context->xrc_srqs = sparse_alloc(QPN_BLOCK_MAX * sizeof(struct srq *));
	if (!context->keys || !context->xrc_srqs)
		return fail(ENOMEM, "no memory for a context's tables");
	context->key_salt = (uint32_t)random_u64() | 1;
	return gids_open(&context->gids);
}

static void fill_in_verbs(struct context *context)
{
	context->verbs = (struct verbs_context){
		.sz = sizeof(struct verbs_context),
		.context = { .device = &context->device->ibv,
			     /*
			      * This descriptor takes no commands, but programs dup() it to try an
			      * import.
			      */
			     .cmd_fd = context->shards[0]->reactor.fd,
			     .async_fd = context->async_events.fd,
			     .num_comp_vectors = COMPLETION_VECTORS,
			     .abi_compat = __VERBS_ABI_IS_EXTENDED },
	};
}

struct context *context_create(struct device *device)
{
	struct context *context = calloc(1, sizeof(*context));

	if (!context)
		return fail_null(ENOMEM, "no memory for a context");
	context->device = device;
	context->port_was_down = port_is_down(device->index);
	context->port_seems_down = context->port_was_down;
	context->device_events.object = context;
	contexts_prepare_for_fork();
	if (event_queue_open(&context->async_events)) {
		free(context);
		return NULL;
	}
	pthread_mutex_init(&context->window_mutex, NULL);
	pthread_mutex_init(&context->reopen_mutex, NULL);

	int ret = set_up(context);

	if (ret) {
		free_context(context);
		errno = -ret;
		return NULL;
	}
	fill_in_verbs(context);
	return context;
}

/* Like the kernel, this does not wait for acknowledgements that will never come. */
static void destroy_leftovers(struct context *context)
{
	struct object_set *sets = context->sets;

	multicast_detach_all(context);
	list_for_each(struct qp, qp, &sets[OBJECT_QP].objects, object.node) {
		event_acknowledge(&context->async_events, &qp->async_events, UINT32_MAX);
		qp_destroy(&qp->ibv);
	}
	list_for_each(struct srq, srq, &sets[OBJECT_SRQ].objects, object.node) {
		event_acknowledge(&context->async_events, &srq->async_events, UINT32_MAX);
		srq_destroy(&srq->ibv);
	}
	list_for_each(struct xrcd, xrcd, &sets[OBJECT_XRCD].objects, object.node)
		xrcd_close(&xrcd->ibv);
	list_for_each(struct cq, cq, &sets[OBJECT_CQ].objects, object.node) {
		event_acknowledge(&context->async_events, &cq->async_events, UINT32_MAX);
		cq_acknowledge(&cq->ibv, UINT32_MAX);
		cq_destroy(&cq->ibv);
	}
	list_for_each(struct channel, channel, &sets[OBJECT_CHANNEL].objects, object.node)
		channel_destroy(&channel->ibv);
	list_for_each(struct ah, ah, &sets[OBJECT_AH].objects, object.node)
		ah_destroy(&ah->ibv);
	list_for_each(struct key_slot, slot, &sets[OBJECT_WINDOW].objects, object.node)
		window_dealloc(&slot->window);
	list_for_each(struct key_slot, slot, &sets[OBJECT_MR].objects, object.node)
		mr_deregister(&slot->mr);
	list_for_each(struct dm, dm, &sets[OBJECT_DM].objects, object.node)
		dm_free(&dm->ibv);
	while (sets[OBJECT_PD].count > 0) /* a parent domain is younger than its PD */
		pd_dealloc(
			&container_of(sets[OBJECT_PD].objects.last, struct pd, object.node)->ibv);
	list_for_each(struct td, td, &sets[OBJECT_TD].objects, object.node)
		td_dealloc(&td->ibv);
}

void context_destroy(struct context *context)
{
	for_each_shard(shard, context)
		engine_stop(shard);
	destroy_leftovers(context);
	free_context(context);
}

bool context_is_bare(const struct context *context)
{
	for (enum object_kind kind = 0; kind < OBJECT_KINDS; kind++)
		if (kind != OBJECT_PD && context->sets[kind].count > 0)
			return false;
	return !context->death;
}

/* Rebuilds all that the fork has left with the parent, or changes nothing. */
static int reopen(struct context *context)
{
	struct gid_table gids = { 0 };
	struct shard *shard = NULL;

	if (event_queue_open(&context->async_events))
		return negative_errno();
	if (gids_open(&gids) == 0)
		shard = shard_create(context, NULL);
	if (!shard || control_thread_hold()) {
		const int ret = negative_errno();

		if (shard)
			shard_destroy(shard);
		gids_close(&gids);
		event_queue_close(&context->async_events);
		return ret;
	}
	for_each_shard(parents, context)
		shard_abandon(parents);
	memset(context->shards, 0, sizeof(context->shards));
	context->shards[0] = shard;
	context->shard_count = 1;
	context->gids = gids;
	context->device_events = (struct event_source){ .object = context };
	context->verbs.context.cmd_fd = shard->reactor.fd;
	context->verbs.context.async_fd = context->async_events.fd;
	context->inherited = false;
	contexts_add(context);
	return 0;
}

COLD bool context_reopen(struct context *context)
{
	int cancel_state, ret = 0;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&context->reopen_mutex);
	if (context->inherited)
		ret = context_is_bare(context) ? reopen(context) : context_refuse_inherited();
	pthread_mutex_unlock(&context->reopen_mutex);
	pthread_setcancelstate(cancel_state, &cancel_state);
	errno = ret ? -ret : errno;
	return ret == 0;
}
