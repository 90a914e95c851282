#include "device/open.h"

#include "device/address.h"
#include "device/datagram.h"
#include "device/memory.h"
#include "device/roster.h"
#include "device/window.h"
#include "device/xrc.h"
#include "diagnose/fault/rules.h"
#include "util/fd.h"
#include "util/random.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { COMPLETION_VECTORS = 4 };

/* Zeroed, and resident only where it is used. */
static void *map_table(size_t size)
{
	void *table = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (table == MAP_FAILED)
		return NULL;
	madvise(table, size, MADV_NOHUGEPAGE);
	return table;
}

static void free_context(struct context *context)
{
	gids_close(&context->gids);
	if (context->keys)
		munmap(context->keys, REGION_COUNT * sizeof(struct key_slot));
	if (context->xrc_srqs)
		munmap(context->xrc_srqs, QPN_BLOCK_MAX * sizeof(struct srq *));
	if (context->qps)
		munmap(context->qps, QPN_BLOCK_MAX * sizeof(struct qp *));
	if (context->link)
		link_close(context->link);
	fd_close(&context->engine.wake_fd);
	reactor_close(&context->reactor);
	event_queue_close(&context->async_events);
	biased_lock_destroy(&context->lock);
	free(context);
}

static int set_up(struct context *context)
{
	if (reactor_open(&context->reactor) == 0)
		context->engine.wake_fd = eventfd_open();
	if (context->engine.wake_fd < 0)
		return fail(errno, "cannot create the engine's descriptors: %m");

	const struct link_host host = { context, &context->reactor, &context->timers,
					context->engine.wake_fd, context->device->index };
	int ret = link_open(&host, &context->link);

	if (ret)
		return ret;
	context->rights = link_rights(context->link);
	context->block = link_qpn_block(context->link);
	context->keys = map_table(REGION_COUNT * sizeof(struct key_slot));
	context->xrc_srqs = map_table(QPN_BLOCK_MAX * sizeof(struct srq *));
	context->qps = map_table(QPN_BLOCK_MAX * sizeof(struct qp *));
	if (!context->keys || !context->xrc_srqs || !context->qps)
		return fail(ENOMEM, "no memory for a context's tables");
	context->key_salt = (uint32_t)random_u64() | 1;
	context->last_qp_index = (uint32_t)(random_u64() % context->block.count);
	return gids_open(&context->gids);
}

static void fill_in_verbs(struct context *context)
{
	context->verbs = (struct verbs_context){
		.sz = sizeof(struct verbs_context),
		.context = { .device = &context->device->ibv,
			     /* It takes no commands, but programs dup() it to try an import. */
			     .cmd_fd = context->reactor.fd,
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
	roster_prepare_for_fork();
	if (event_queue_open(&context->async_events)) {
		free(context);
		return NULL;
	}
	biased_lock_init(&context->lock);
	context->engine.wake_fd = -1;

	int ret = set_up(context);

	if (ret) {
		free_context(context);
		errno = -ret;
		return NULL;
	}
	fill_in_verbs(context);
	return context;
}

/* As the kernel does, without waiting for acknowledgements that will never come. */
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
	list_for_each(struct pd, pd, &sets[OBJECT_PD].objects, object.node)
		pd_dealloc(&pd->ibv);
}

void context_destroy(struct context *context)
{
	engine_stop(context);
	destroy_leftovers(context);
	free_context(context);
}
