/* The device itself: listing, opening and closing it, and its table of verbs. */
#include "adverb/device.h"

#include "device/address.h"
#include "device/async.h"
#include "device/builder.h"
#include "device/cq_reader.h"
#include "device/datagram.h"
#include "device/fork.h"
#include "device/memory.h"
#include "device/qp.h"
#include "device/query.h"
#include "device/window.h"
#include "device/xrc.h"
#include "util/fd.h"
#include "util/random.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

enum { COMPLETION_VECTORS = 4 };

static struct {
	struct ibv_device ibv;
	/* Vendor libraries recognise their devices by a pointer here, which must be NULL. */
	void *provider_fields[16];
} device = {
	.ibv = { .node_type = IBV_NODE_CA,
		 .transport_type = IBV_TRANSPORT_IB,
		 .name = "adverb0",
		 .dev_name = "adverb0",
		 .dev_path = "/sys/class/infiniband_verbs/adverb0",
		 .ibdev_path = "/sys/class/infiniband/adverb0" },
};

static struct ibv_device **get_device_list(int *count)
{
	struct ibv_device **list = calloc(2, sizeof(struct ibv_device *));

	if (count)
		*count = list ? 1 : 0;
	if (!list)
		return fail_null(ENOMEM, "no memory for a device list");
	list[0] = &device.ibv;
	return list;
}

static void free_device_list(struct ibv_device **list)
{
	free(list);
}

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
		context->engine.wake_fd = fd_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (context->engine.wake_fd < 0)
		return fail(errno, "cannot create the engine's descriptors: %m");

	const struct link_host host = { context, &context->reactor, &context->timers,
					context->engine.wake_fd };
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
	gids_read(&context->gids);
	return 0;
}

static void fill_in_verbs(struct context *context)
{
	context->verbs = (struct verbs_context){
		.query_port = query_port_sized,
		.query_device_ex = query_device_sized,
		.query_rt_values = query_clock,
		.create_cq_ex = cq_create_extended,
		.modify_cq = cq_modify,
		.create_qp_ex = qp_create_extended,
		.open_qp = qp_open,
		.create_srq_ex = srq_create_extended,
		.get_srq_num = srq_number,
		.open_xrcd = xrcd_open,
		.close_xrcd = xrcd_close,
		.sz = sizeof(struct verbs_context),
		.context = { .device = &device.ibv,
			     .ops = { .alloc_mw = window_alloc,
				      .bind_mw = window_post_bind,
				      .dealloc_mw = window_dealloc,
				      .poll_cq = cq_poll,
				      .req_notify_cq = cq_arm,
				      .post_srq_recv = srq_post,
				      .post_send = qp_post_send,
				      .post_recv = qp_post_receive },
			     /* It takes no commands, but programs dup() it to try an import. */
			     .cmd_fd = context->reactor.fd,
			     .async_fd = context->async_events.fd,
			     .num_comp_vectors = COMPLETION_VECTORS,
			     .abi_compat = __VERBS_ABI_IS_EXTENDED },
	};
}

static struct ibv_context *open_device(struct ibv_device *ibv_device)
{
	if (ibv_device != &device.ibv)
		return fail_null(ENODEV, "that is not the software device");

	struct context *context = calloc(1, sizeof(*context));

	if (!context)
		return fail_null(ENOMEM, "no memory for a context");
	fork_prepare_handlers();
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
	fork_track(context);
	return &context->verbs.context;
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

static int close_device(struct ibv_context *ibv_context)
{
	struct context *context = context_of(ibv_context);

	if (context->inherited) /* its descriptors and mappings went with the fork */
		return 0;
	fork_untrack(context);
	engine_stop(context);
	destroy_leftovers(context);
	free_context(context);
	return 0;
}

EXPORT const struct adv_verbs *adv_device_verbs(void)
{
	static const struct adv_verbs verbs = {
		.get_device_list = get_device_list,
		.free_device_list = free_device_list,
		.get_device_guid = query_guid,
		.open_device = open_device,
		.close_device = close_device,
		.query_device = query_device,
		.query_port = query_port,
		.query_gid_ex = query_gid,
		.query_pkey = query_pkey,
		.get_async_event = async_get,
		.ack_async_event = async_acknowledge,
		.alloc_pd = pd_alloc,
		.dealloc_pd = pd_dealloc,
		.reg_mr_iova2 = mr_register,
		.dereg_mr = mr_deregister,
		.create_comp_channel = channel_create,
		.destroy_comp_channel = channel_destroy,
		.create_cq = cq_create,
		.resize_cq = cq_resize,
		.destroy_cq = cq_destroy,
		.get_cq_event = channel_get_event,
		.ack_cq_events = cq_acknowledge,
		.create_srq = srq_create,
		.modify_srq = srq_modify,
		.query_srq = srq_query,
		.destroy_srq = srq_destroy,
		.create_qp = qp_create,
		.modify_qp = qp_modify,
		.query_qp = qp_query,
		.destroy_qp = qp_destroy,
		.create_ah = ah_create,
		.destroy_ah = ah_destroy,
		.init_ah_from_wc = ah_attr_from_completion,
		.attach_mcast = multicast_attach,
		.detach_mcast = multicast_detach,
		.rereg_mr = mr_reregister,
		.qp_to_qp_ex = builder_of,
		.query_qp_data_in_order = qp_data_in_order,
	};

	return &verbs;
}

EXPORT const char *adv_device_last_error(void)
{
	return error_sentence();
}

EXPORT bool adv_device_owns(const struct ibv_context *context)
{
	return context && context->device == &device.ibv;
}
