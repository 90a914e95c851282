/* Shared receive queues. */
#include "device/memory.h"
#include "device/receive_queue.h"

#include <stdlib.h>

static int add_srq(struct srq *srq)
{
	if (!context_enter(srq->context))
		return EIO;

	int ret = context_check_room(srq->context, OBJECT_SRQ, MAX_SRQ);

	if (ret == 0) {
		context_add(srq->context, OBJECT_SRQ, &srq->object);
		pd_of(srq->ibv.pd)->users++;
	}
	return context_leave_with(srq->context, ret);
}

struct ibv_srq *srq_create(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	struct ibv_srq_attr *attr = &init->attr;

	if (attr->max_wr < 1 || attr->max_wr > MAX_SRQ_WR)
		return fail_null(EINVAL, "an SRQ holds 1 to %d receives, not %u", MAX_SRQ_WR,
				 attr->max_wr);
	if (attr->max_sge > MAX_SGE)
		return fail_null(EINVAL, "max_sge %u is over the limit of %d", attr->max_sge,
				 MAX_SGE);

	struct srq *srq = calloc(1, sizeof(*srq));

	if (!srq)
		return fail_null(ENOMEM, "no memory for an SRQ");
	srq->ibv = (struct ibv_srq){ .context = pd->context,
				     .srq_context = init->srq_context,
				     .pd = pd };
	srq->context = context_of(pd->context);
	srq->async_events.object = &srq->ibv;
	if (receive_queue_init(&srq->queue, pd->handle, attr->max_wr, max_u32(attr->max_sge, 1)) ||
	    add_srq(srq)) {
		receive_queue_free(&srq->queue);
		free(srq);
		return NULL;
	}
	attr->max_sge = srq->queue.max_sge;
	return &srq->ibv;
}

static int modify(struct srq *srq, const struct ibv_srq_attr *attr, int mask)
{
	if (mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT))
		return fail(EINVAL, "unknown SRQ attributes %#x", mask);
	if (mask & IBV_SRQ_MAX_WR)
		return fail(EOPNOTSUPP, "the device cannot resize an SRQ");
	if (!(mask & IBV_SRQ_LIMIT))
		return 0;
	if (attr->srq_limit > srq->queue.max_wr)
		return fail(EINVAL, "SRQ limit %u is over its size of %u", attr->srq_limit,
			    srq->queue.max_wr);
	srq->queue.limit = attr->srq_limit;
	return 0;
}

int srq_modify(struct ibv_srq *ibv_srq, struct ibv_srq_attr *attr, int mask)
{
	struct srq *srq = srq_of(ibv_srq);

	if (!context_enter(srq->context))
		return EIO;
	return context_leave_with(srq->context, modify(srq, attr, mask));
}

int srq_query(struct ibv_srq *ibv_srq, struct ibv_srq_attr *attr)
{
	struct srq *srq = srq_of(ibv_srq);

	if (!context_enter(srq->context))
		return EIO;
	*attr = (struct ibv_srq_attr){ .max_wr = srq->queue.max_wr,
				       .max_sge = srq->queue.max_sge,
				       .srq_limit = srq->queue.limit };
	return context_leave_with(srq->context, 0);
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
	context_remove(context, OBJECT_SRQ, &srq->object);
	event_withdraw(&context->async_events, &srq->async_events);
	context_leave(context);

	event_await_acknowledgements(&context->async_events, &srq->async_events);
	receive_queue_free(&srq->queue);
	free(srq);
	return 0;
}

HOT_PATH int srq_post(struct ibv_srq *ibv_srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct srq *srq = srq_of(ibv_srq);
	struct biased_lock *lock = &srq->context->lock;
	struct lock_seat *seat = biased_lock_acquire(lock);
	int ret = receive_queue_post(&srq->queue, wr, bad_wr);

	biased_lock_release(lock, seat);
	return -ret;
}

COLD void srq_limit_reached(struct srq *srq)
{
	srq->queue.limit = 0;
	event_raise(&srq->context->async_events, &srq->async_events, IBV_EVENT_SRQ_LIMIT_REACHED);
}
