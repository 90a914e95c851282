/* Shared receive queues, plain and XRC. */
#include "adverb/device.h"
#include "device/context/placement.h"
#include "device/memory/mr.h"
#include "device/receive/xrc.h"

#include <stdlib.h>

static int check_size(uint32_t max_wr)
{
	if (max_wr >= 1 && max_wr <= MAX_SRQ_WR)
		return 0;
	return fail(EINVAL, "an SRQ holds 1 to %d receives, not %u", MAX_SRQ_WR, max_wr);
}

static int check_init(struct ibv_context *context, const struct ibv_srq_init_attr_ex *init,
		      bool is_xrc)
{
	const uint32_t for_xrc = IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;

	if (init->comp_mask >= IBV_SRQ_INIT_ATTR_TM ||
	    (init->comp_mask & IBV_SRQ_INIT_ATTR_TYPE && init->srq_type != IBV_SRQT_BASIC &&
	     !is_xrc))
		return fail(EOPNOTSUPP, "the device has only plain and XRC SRQs");
	if (!(init->comp_mask & IBV_SRQ_INIT_ATTR_PD) || !init->pd || init->pd->context != context)
		return fail(EINVAL, "an SRQ needs a PD of its context");
	if (is_xrc && ((init->comp_mask & for_xrc) != for_xrc || !init->xrcd || !init->cq ||
		       init->xrcd->context != context || init->cq->context != context))
		return fail(EINVAL, "an XRC SRQ needs an XRC domain and a CQ of its context");
	if (init->attr.max_sge > MAX_SGE)
		return fail(EINVAL, "max_sge %u is over the limit of %d", init->attr.max_sge,
			    MAX_SGE);
	return check_size(init->attr.max_wr);
}

/* An XRC SRQ's number is from the first shard's block, and so leads requesters here. */
static int add_srq(struct context *context, struct srq *srq)
{
	int ret =
		context_check_room(context, OBJECT_SRQ, min_u32(MAX_SRQ, context_max_qp(context)));

	if (ret)
		return ret;
	srq->ref.leader = context->shards[0];
	context_add(context, OBJECT_SRQ, &srq->object);
	pd_of(srq->ibv.pd)->users++;
	if (!srq->xrcd)
		return 0;
	do
		context->last_srq_index = (context->last_srq_index + 1) % context_max_qp(context);
	while (context->xrc_srqs[context->last_srq_index]);
	srq->ibv.handle = context->last_srq_index;
	context->xrc_srqs[srq->ibv.handle] = srq;
	srq->xrcd->users++;
	placement_for_xrc(srq->cq);
	srq->cq->users++;
	return 0;
}

struct ibv_srq *srq_create_extended(struct ibv_context *ibv_context,
				    struct ibv_srq_init_attr_ex *init)
{
	struct context *context = context_of(ibv_context);
	bool is_xrc = init->comp_mask & IBV_SRQ_INIT_ATTR_TYPE && init->srq_type == IBV_SRQT_XRC;

	if (check_init(ibv_context, init, is_xrc))
		return NULL;

	struct srq *srq = calloc(1, sizeof(*srq));

	if (!srq)
		return fail_null(ENOMEM, "no memory for an SRQ");
	srq->ibv = (struct ibv_srq){ .context = ibv_context,
				     .srq_context = init->srq_context,
				     .pd = init->pd };
	srq->context = context;
	srq->xrcd = is_xrc ? xrcd_of(init->xrcd) : NULL;
	srq->cq = is_xrc ? cq_of(init->cq) : NULL;
	srq->async_events.object = &srq->ibv;
	if (receive_queue_init(&srq->queue, init->pd->handle, init->attr.max_wr,
			       max_u32(init->attr.max_sge, 1)) ||
	    !context_enter(context) || context_leave_with(context, add_srq(context, srq))) {
		receive_queue_free(&srq->queue);
		free(srq);
		return NULL;
	}
	init->attr.max_sge = srq->queue.max_sge;
	return &srq->ibv;
}

struct ibv_srq *srq_create(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	struct ibv_srq_init_attr_ex extended = { .srq_context = init->srq_context,
						 .attr = init->attr,
						 .comp_mask = IBV_SRQ_INIT_ATTR_PD,
						 .pd = pd };
	struct ibv_srq *srq = srq_create_extended(pd->context, &extended);

	init->attr = extended.attr;
	return srq;
}

int srq_number(struct ibv_srq *ibv_srq, uint32_t *number)
{
	const struct srq *srq = srq_of(ibv_srq);

	if (!srq->xrcd)
		return verbs_status(fail(EOPNOTSUPP, "only an XRC SRQ has a number"));
	*number = srq->context->shards[0]->block.first + ibv_srq->handle;
	return 0;
}

static int modify(struct srq *srq, const struct ibv_srq_attr *attr, int mask)
{
	uint32_t size = mask & IBV_SRQ_MAX_WR ? attr->max_wr : srq->queue.max_wr;
	uint32_t limit = mask & IBV_SRQ_LIMIT ? attr->srq_limit : srq->queue.limit;

	if (mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT))
		return fail(EINVAL, "unknown SRQ attributes %#x", mask);
	if (check_size(size))
		return -EINVAL;
	if (limit > size)
		return fail(EINVAL, "SRQ limit %u is over its size of %u", limit, size);

	int ret = size == srq->queue.max_wr ? 0 : receive_queue_resize(&srq->queue, size);

	if (ret == 0)
		srq->queue.limit = limit;
	return ret;
}

int srq_modify(struct ibv_srq *ibv_srq, struct ibv_srq_attr *attr, int mask)
{
	struct srq *srq = srq_of(ibv_srq);
	struct shard *leader = shard_enter(&srq->ref);

	if (!leader)
		return EIO;
	return shard_leave_with(leader, modify(srq, attr, mask));
}

EXPORT int adv_device_reuse_receives(struct ibv_srq *ibv_srq)
{
	struct srq *srq = srq_of(ibv_srq);

	if (!adv_device_owns(ibv_srq->context))
		return verbs_status(fail(EOPNOTSUPP, "the SRQ is another device's"));
	if (!context_enter(srq->context))
		return EIO;
	srq->queue.newest_first = true;
	return context_leave_with(srq->context, 0);
}

int srq_query(struct ibv_srq *ibv_srq, struct ibv_srq_attr *attr)
{
	struct srq *srq = srq_of(ibv_srq);
	struct shard *leader = shard_enter(&srq->ref);

	if (!leader)
		return EIO;
	*attr = (struct ibv_srq_attr){ .max_wr = srq->queue.max_wr,
				       .max_sge = srq->queue.max_sge,
				       .srq_limit = srq->queue.limit };
	return shard_leave_with(leader, 0);
}

int srq_destroy(struct ibv_srq *ibv_srq)
{
	struct srq *srq = srq_of(ibv_srq);
	struct context *context = srq->context;

	if (!context_enter(context))
		return EIO;
	if (srq->users > 0)
		return context_leave_with(context,
					  fail(EBUSY, "the SRQ still feeds %u QPs", srq->users));
	pd_of(ibv_srq->pd)->users--;
	if (srq->xrcd) {
		context->xrc_srqs[ibv_srq->handle] = NULL;
		srq->xrcd->users--;
		srq->cq->users--;
		xrc_free_proxies(srq);
	}
	context_remove(context, OBJECT_SRQ, &srq->object);
	event_withdraw(&context->async_events, &srq->async_events);
	context_leave(context);

	receive_queue_free(&srq->queue);
	if (event_await_acknowledgements(&context->async_events, &srq->async_events,
					 "ibv_destroy_srq", "ibv_ack_async_event"))
		free(srq);
	return 0;
}

HOT_PATH int srq_post(struct ibv_srq *ibv_srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct srq *srq = srq_of(ibv_srq);
	const struct shard_hold hold = shard_lock(&srq->ref);
	int ret = receive_queue_post(&srq->queue, wr, bad_wr);

	shard_unlock(hold);
	return -ret;
}

COLD void srq_limit_reached(struct srq *srq)
{
	srq->queue.limit = 0;
	event_raise(&srq->context->async_events, &srq->async_events, IBV_EVENT_SRQ_LIMIT_REACHED);
}
