/* Creating, querying and destroying QPs. */
#include "device/qp.h"

#include "device/memory.h"

#include <stdlib.h>

static int check_capacity(const char *name, uint32_t asked, uint32_t limit)
{
	return asked <= limit ? 0
			      : fail(EINVAL, "%s %u is over the limit of %u", name, asked, limit);
}

static int check_init(const struct ibv_pd *pd, const struct ibv_qp_init_attr *init)
{
	const struct ibv_qp_cap *cap = &init->cap;

	if (init->qp_type != IBV_QPT_RC)
		return fail(EOPNOTSUPP, "the device has no QPs of type %d", init->qp_type);
	if (!init->send_cq || !init->recv_cq)
		return fail(EINVAL, "a QP needs both a send CQ and a receive CQ");
	if (init->send_cq->context != pd->context || init->recv_cq->context != pd->context ||
	    (init->srq && init->srq->context != pd->context))
		return fail(EINVAL, "a QP's PD, CQs and SRQ must be of one context");
	if (check_capacity("max_send_wr", cap->max_send_wr, MAX_QP_WR) ||
	    check_capacity("max_send_sge", cap->max_send_sge, MAX_SGE) ||
	    check_capacity("max_inline_data", cap->max_inline_data, MAX_INLINE))
		return -EINVAL;
	if (!init->srq && (check_capacity("max_recv_wr", cap->max_recv_wr, MAX_QP_WR) ||
			   check_capacity("max_recv_sge", cap->max_recv_sge, MAX_SGE)))
		return -EINVAL;
	return 0;
}

static int make_queues(struct qp *qp, const struct ibv_qp_init_attr *init)
{
	struct ibv_qp_cap *cap = &qp->cap;
	struct flow *flow = &qp->flow;

	*cap = init->cap;
	cap->max_send_sge = max_u32(cap->max_send_sge, 1);
	cap->max_recv_sge = init->srq ? 0 : max_u32(cap->max_recv_sge, 1);
	cap->max_recv_wr = init->srq ? 0 : cap->max_recv_wr;
	/* Inline bytes take the place of the SGEs. */
	cap->max_inline_data = max_u32(round_up_u32(cap->max_inline_data, sizeof(struct ibv_sge)),
				       cap->max_send_sge * (uint32_t)sizeof(struct ibv_sge));

	flow->stride = (uint32_t)sizeof(struct work) + cap->max_inline_data;
	flow->mask = power_of_two_at_least(cap->max_send_wr) - 1;
	flow->works = malloc((size_t)(flow->mask + 1) * flow->stride);
	if (!flow->works)
		return fail(ENOMEM, "no memory for a queue of %u sends", cap->max_send_wr);

	qp->receives = init->srq ? &srq_of(init->srq)->queue : &qp->own_receives;
	if (!init->srq &&
	    receive_queue_init(qp->receives, flow->pd, cap->max_recv_wr, cap->max_recv_sge))
		return -ENOMEM;
	qp->arrival.receive = malloc(qp->receives->stride);
	return qp->arrival.receive ? 0 : fail(ENOMEM, "no memory for a QP");
}

static void free_qp(struct qp *qp)
{
	free(qp->arrival.receive);
	receive_queue_free(&qp->own_receives);
	free(qp->flow.works);
	free(qp);
}

/* `step` is 1 or -1. */
static void count_use(struct qp *qp, int step)
{
	pd_of(qp->ibv.pd)->users += (uint32_t)step;
	qp->send_cq->users += (uint32_t)step;
	qp->receive_cq->users += (uint32_t)step;
	if (qp->ibv.srq)
		srq_of(qp->ibv.srq)->users += (uint32_t)step;
}

static int add_qp(struct context *context, struct qp *qp)
{
	int ret = context_check_room(context, OBJECT_QP, context->block.count);

	if (ret == 0)
		ret = engine_start(context);
	if (ret)
		return ret;
	/* In rotation, so that requests for a destroyed QP do not find its successor. */
	do
		context->last_qp_index = (context->last_qp_index + 1) % context->block.count;
	while (context->qps[context->last_qp_index]);
	context->qps[context->last_qp_index] = qp;
	qp->ibv.handle = context->last_qp_index;
	qp->ibv.qp_num = qp->flow.qpn = context->block.first + context->last_qp_index;
	context_add(context, OBJECT_QP, &qp->object);
	count_use(qp, 1);
	return 0;
}

struct ibv_qp *qp_create(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	struct context *context = context_of(pd->context);

	if (check_init(pd, init))
		return NULL;

	struct qp *qp = calloc(1, sizeof(*qp));

	if (!qp)
		return fail_null(ENOMEM, "no memory for a QP");
	qp->ibv = (struct ibv_qp){ .context = pd->context,
				   .qp_context = init->qp_context,
				   .pd = pd,
				   .send_cq = init->send_cq,
				   .recv_cq = init->recv_cq,
				   .srq = init->srq,
				   .state = IBV_QPS_RESET,
				   .qp_type = init->qp_type };
	qp->context = context;
	qp->state = IBV_QPS_RESET;
	qp->send_cq = cq_of(init->send_cq);
	qp->receive_cq = cq_of(init->recv_cq);
	qp->forced_flags = init->sq_sig_all ? IBV_SEND_SIGNALED : 0;
	qp->flow.pd = pd->handle;
	qp->flow.rights = context->rights;
	qp->async_events.object = &qp->ibv;
	if (make_queues(qp, init) || !context_enter(context) ||
	    context_leave_with(context, add_qp(context, qp))) {
		free_qp(qp);
		return NULL;
	}
	init->cap = qp->cap;
	return &qp->ibv;
}

int qp_query(struct ibv_qp *ibv_qp, struct ibv_qp_attr *attr, int mask,
	     struct ibv_qp_init_attr *init)
{
	struct qp *qp = qp_of(ibv_qp);

	if (!context_enter(qp->context))
		return EIO;
	*attr = qp->attr;
	attr->qp_state = attr->cur_qp_state = qp->state;
	attr->cap = qp->cap;
	attr->sq_draining = qp->draining;
	*init = (struct ibv_qp_init_attr){ .qp_context = ibv_qp->qp_context,
					   .send_cq = ibv_qp->send_cq,
					   .recv_cq = ibv_qp->recv_cq,
					   .srq = ibv_qp->srq,
					   .cap = qp->cap,
					   .qp_type = ibv_qp->qp_type,
					   .sq_sig_all = qp->forced_flags != 0 };
	if (mask & IBV_QP_STATE)
		ibv_qp->state = qp->state;
	return context_leave_with(qp->context, 0);
}

int qp_destroy(struct ibv_qp *ibv_qp)
{
	struct qp *qp = qp_of(ibv_qp);
	struct context *context = qp->context;

	if (!context_enter(context))
		return EIO;
	qp_reset(qp);
	context->qps[qp->flow.qpn - context->block.first] = NULL;
	context_remove(context, OBJECT_QP, &qp->object);
	count_use(qp, -1);
	event_withdraw(&context->async_events, &qp->async_events);
	context_leave(context);

	event_await_acknowledgements(&context->async_events, &qp->async_events);
	free_qp(qp);
	return 0;
}
