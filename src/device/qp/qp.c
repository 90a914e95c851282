/* Creating, querying and destroying QPs. */
#include "device/qp/qp.h"

#include "adverb/device.h"
#include "device/check/check.h"
#include "device/context/placement.h"
#include "device/memory/mr.h"
#include "device/qp/state.h"
#include "device/receive/xrc.h"
#include "device/send/builder.h"
#include "diagnose/terms.h"

#include <stdlib.h>

static int check_capacity(const char *name, uint32_t asked, uint32_t limit)
{
	return asked <= limit ? 0
			      : fail(EINVAL, "%s %u is over the limit of %u", name, asked, limit);
}

static bool has_receive_queue(const struct ibv_qp_init_attr_ex *init)
{
	return !init->srq && init->qp_type != IBV_QPT_XRC_SEND;
}

static int check_extensions(struct ibv_context *context, const struct ibv_qp_init_attr_ex *init)
{
	const uint32_t known = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
			       IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	enum ibv_qp_type type = init->qp_type;

	if (type != IBV_QPT_RC && type != IBV_QPT_UC && type != IBV_QPT_UD &&
	    type != IBV_QPT_XRC_SEND && type != IBV_QPT_XRC_RECV)
		return fail(EOPNOTSUPP, "the device has no QPs of type %s", qp_type_name(type));
	if (init->comp_mask & ~known ||
	    (init->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS && init->create_flags))
		return fail(EOPNOTSUPP, "the device offers no QP creation flags, TSO or RSS");
	if (type == IBV_QPT_XRC_RECV)
		return init->comp_mask & IBV_QP_INIT_ATTR_XRCD && init->xrcd &&
				       init->xrcd->context == context
			       ? 0
			       : fail(EINVAL,
				      "an XRC target QP needs an XRC domain of its context");
	if (!(init->comp_mask & IBV_QP_INIT_ATTR_PD) || !init->pd || init->pd->context != context)
		return fail(EINVAL, "a QP needs a PD of its context");
	return 0;
}

static int check_queues(struct ibv_context *context, const struct ibv_qp_init_attr_ex *init)
{
	const struct ibv_qp_cap *cap = &init->cap;

	if (!init->send_cq || !init->recv_cq)
		return fail(EINVAL, "a QP needs both a send CQ and a receive CQ");
	if (init->send_cq->context != context || init->recv_cq->context != context ||
	    (init->srq && init->srq->context != context))
		return fail(EINVAL, "a QP's PD, CQs and SRQ must be of one context");
	if (init->srq && srq_of(init->srq)->xrcd)
		return fail(EINVAL, "an XRC SRQ cannot be attached to a QP");
	if (check_capacity("max_send_wr", cap->max_send_wr, MAX_QP_WR) ||
	    check_capacity("max_send_sge", cap->max_send_sge, MAX_SGE) ||
	    check_capacity("max_inline_data", cap->max_inline_data, MAX_INLINE))
		return -EINVAL;
	if (has_receive_queue(init) &&
	    (check_capacity("max_recv_wr", cap->max_recv_wr, MAX_QP_WR) ||
	     check_capacity("max_recv_sge", cap->max_recv_sge, MAX_SGE)))
		return -EINVAL;
	return 0;
}

static int make_queues(struct qp *qp, const struct ibv_qp_init_attr_ex *init)
{
	struct ibv_qp_cap *cap = &qp->cap;
	struct send_queue *sq = &qp->sq;

	*cap = init->cap;
	cap->max_send_sge = max_u32(cap->max_send_sge, 1);
	cap->max_recv_sge = has_receive_queue(init) ? max_u32(cap->max_recv_sge, 1) : 0;
	cap->max_recv_wr = has_receive_queue(init) ? cap->max_recv_wr : 0;
	/* Inline bytes take the place of the SGEs. */
	cap->max_inline_data = max_u32(round_up_u32(cap->max_inline_data, sizeof(struct ibv_sge)),
				       cap->max_send_sge * (uint32_t)sizeof(struct ibv_sge));

	sq->stride = (uint32_t)sizeof(struct wqe) + cap->max_inline_data;
	if (init->qp_type == IBV_QPT_UD)
		sq->stride += sizeof(struct route);
	sq->mask = power_of_two_at_least(cap->max_send_wr) - 1;
	sq->wqes = pd_alloc_queue(pd_of(init->pd), (size_t)(sq->mask + 1) * sq->stride,
				  &qp->has_custom_queue);
	if (!sq->wqes)
		return fail(ENOMEM, "no memory for a queue of %u sends", cap->max_send_wr);

	qp->receives = init->srq ? &srq_of(init->srq)->queue : &qp->own_receives;
	if (!init->srq &&
	    receive_queue_init(qp->receives, sq->pd, cap->max_recv_wr, cap->max_recv_sge))
		return -ENOMEM;
	qp->arrival.receive = malloc(qp->receives->stride);
	return qp->arrival.receive ? 0 : fail(ENOMEM, "no memory for a QP");
}

static void free_qp(struct qp *qp)
{
	builder_free(qp);
	free(qp->arrival.receive);
	receive_queue_free(&qp->own_receives);
	if (qp->sq.wqes)
		pd_free_queue(pd_of(qp->ibv.pd), qp->sq.wqes, qp->has_custom_queue);
	free(qp);
}

/* `step` is 1 or -1. */
static void count_use(struct qp *qp, int step)
{
	struct td *td = pd_thread_domain(pd_of(qp->ibv.pd));

	if (td)
		td->qp_count += (uint32_t)step;
	pd_of(qp->ibv.pd)->users += (uint32_t)step;
	qp->send_cq->users += (uint32_t)step;
	qp->receive_cq->users += (uint32_t)step;
	qp->send_cq->demand += (uint64_t)step * qp->cap.max_send_wr;
	qp->receive_cq->demand += (uint64_t)step * qp->cap.max_recv_wr;
	if (qp->ibv.srq)
		srq_of(qp->ibv.srq)->users += (uint32_t)step;
}

static int add_qp(struct context *context, struct qp *qp)
{
	int ret = context_check_room(context, OBJECT_QP, context_max_qp(context));

	if (ret == 0)
		ret = engine_start(context->shards[0]);
	if (ret)
		return ret;

	struct shard *shard = placement_for_qp(qp);

	/* QP numbers rotate, so that requests for a destroyed QP do not find its successor. */
	do
		shard->last_qp_index = (shard->last_qp_index + 1) % shard->block.count;
	while (shard->qps[shard->last_qp_index]);
	shard->qps[shard->last_qp_index] = qp;
	shard->qp_count++;
	qp->shard = shard;
	qp->sq.rights = shard->rights;
	qp->ibv.handle = shard->last_qp_index;
	qp->ibv.qp_num = qp->sq.qpn = shard->block.first + shard->last_qp_index;
	context_add(context, OBJECT_QP, &qp->object);
	count_use(qp, 1);
	return 0;
}

static struct qp *new_qp(struct ibv_context *ibv_context, enum ibv_qp_type type, void *qp_context)
{
	struct qp *qp = calloc(1, sizeof(*qp));

	if (!qp)
		return fail_null(ENOMEM, "no memory for a QP");
	qp->ibv = (struct ibv_qp){ .context = ibv_context,
				   .qp_context = qp_context,
				   .state = IBV_QPS_RESET,
				   .qp_type = type };
	qp->context = context_of(ibv_context);
	qp->state = IBV_QPS_RESET;
	qp->sq.transport = (uint8_t)type;
	qp->async_events.object = &qp->ibv;
	return qp;
}

static int add_handle(struct qp *handle, uint32_t qpn)
{
	int ret = context_check_room(handle->context, OBJECT_QP, context_max_qp(handle->context));

	if (ret == 0)
		ret = xrc_attach_handle(handle, qpn);
	if (ret == 0)
		context_add(handle->context, OBJECT_QP, &handle->object);
	return ret;
}

static struct ibv_qp *make_handle(struct ibv_xrcd *xrcd, uint32_t qpn, void *qp_context)
{
	struct qp *handle = new_qp(xrcd->context, IBV_QPT_XRC_RECV, qp_context);

	if (!handle)
		return NULL;
	handle->xrcd = xrcd_of(xrcd);
	handle->shard = handle->context->shards[0];
	handle->sq.rights = handle->shard->rights;
	if (context_enter(handle->context) &&
	    context_leave_with(handle->context, add_handle(handle, qpn)) == 0)
		return &handle->ibv;
	free_qp(handle);
	return NULL;
}

struct ibv_qp *qp_open(struct ibv_context *ibv_context, struct ibv_qp_open_attr *attr)
{
	const uint32_t needed =
		IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;

	if ((attr->comp_mask & ~(uint32_t)IBV_QP_OPEN_ATTR_CONTEXT) != needed ||
	    attr->qp_type != IBV_QPT_XRC_RECV || attr->qp_num == 0 || !attr->xrcd ||
	    attr->xrcd->context != ibv_context)
		return fail_null(EINVAL,
				 "opening a QP takes the number and the domain of an XRC target");
	return make_handle(attr->xrcd, attr->qp_num,
			   attr->comp_mask & IBV_QP_OPEN_ATTR_CONTEXT ? attr->qp_context : NULL);
}

static struct ibv_qp *make_qp(struct ibv_context *ibv_context, struct ibv_qp_init_attr_ex *init)
{
	struct qp *qp = new_qp(ibv_context, init->qp_type, init->qp_context);

	if (!qp)
		return NULL;
	qp->ibv.pd = init->pd;
	qp->ibv.send_cq = init->send_cq;
	qp->ibv.recv_cq = init->recv_cq;
	qp->ibv.srq = init->srq;
	qp->send_cq = cq_of(init->send_cq);
	qp->receive_cq = cq_of(init->recv_cq);
	qp->forced_flags = init->sq_sig_all ? IBV_SEND_SIGNALED : 0;
	qp->sq.pd = init->pd->handle;
	if (make_queues(qp, init) ||
	    (init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS &&
	     builder_create(qp, init->send_ops_flags)) ||
	    !context_enter(qp->context) ||
	    context_leave_with(qp->context, add_qp(qp->context, qp))) {
		free_qp(qp);
		return NULL;
	}
	return &qp->ibv;
}

struct ibv_qp *qp_create_extended(struct ibv_context *ibv_context, struct ibv_qp_init_attr_ex *init)
{
	struct ibv_qp_init_attr_ex used = *init;
	struct ibv_qp *qp = NULL;

	if (check_extensions(ibv_context, init))
		return NULL;
	if (init->qp_type == IBV_QPT_XRC_SEND) { /* it has no receiving side */
		used.recv_cq = used.send_cq;
		used.srq = NULL;
	}
	if (init->qp_type == IBV_QPT_XRC_RECV)
		qp = make_handle(init->xrcd, 0, init->qp_context);
	else if (check_queues(ibv_context, &used) == 0)
		qp = make_qp(ibv_context, &used);
	/* librdmacm makes the id's SRQ in its QP's PD, which a target otherwise ignores. */
	if (qp && init->qp_type == IBV_QPT_XRC_RECV && init->comp_mask & IBV_QP_INIT_ATTR_PD)
		qp->pd = init->pd;
	if (qp)
		init->cap = qp_of(qp)->cap;
	return qp;
}

struct ibv_qp *qp_create(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	struct ibv_qp_init_attr_ex extended = { .qp_context = init->qp_context,
						.send_cq = init->send_cq,
						.recv_cq = init->recv_cq,
						.srq = init->srq,
						.cap = init->cap,
						.qp_type = init->qp_type,
						.sq_sig_all = init->sq_sig_all,
						.comp_mask = IBV_QP_INIT_ATTR_PD,
						.pd = pd };
	struct ibv_qp *qp = qp_create_extended(pd->context, &extended);

	init->cap = extended.cap;
	return qp;
}

/* Only the last byte of a write is ordered. */
int qp_data_in_order(struct ibv_qp *ibv_qp, enum ibv_wr_opcode opcode, uint32_t flags)
{
	(void)ibv_qp, (void)opcode, (void)flags;
	return 0;
}

int qp_query(struct ibv_qp *ibv_qp, struct ibv_qp_attr *attr, int mask,
	     struct ibv_qp_init_attr *init)
{
	struct qp *qp = qp_of(ibv_qp);
	struct shard *leader = shard_enter(&qp->shard->ref);

	if (!leader)
		return EIO;
	if (qp->target)
		xrc_load(qp);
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
	return shard_leave_with(leader, 0);
}

EXPORT const char *adv_device_qp_failure(struct ibv_qp *ibv_qp)
{
	struct qp *qp = qp_of(ibv_qp);
	struct shard *leader =
		adv_device_owns(ibv_qp->context) ? shard_enter(&qp->shard->ref) : NULL;

	if (!leader)
		return NULL;

	const char *failure = qp->failure;

	shard_leave(leader);
	return failure;
}

int qp_destroy(struct ibv_qp *ibv_qp)
{
	struct qp *qp = qp_of(ibv_qp);
	struct context *context = qp->context;

	/*
	 * Programs post unsignalled datagrams and then destroy the QP, counting on their having
	 * left.
	 */
	if (!(ibv_qp->qp_type == IBV_QPT_UD ? context_enter_caught_up(context)
					    : context_enter(context)))
		return EIO;
	if (qp->groups > 0)
		return context_leave_with(
			context,
			fail(EBUSY, "the QP is attached to %u multicast groups", qp->groups));
	if (instrument_is_on(INSTRUMENT_CHECK))
		check_cq_sizes(qp);
	context_remove(context, OBJECT_QP, &qp->object);
	if (qp->target) {
		xrc_detach_handle(qp);
	} else {
		qp_reset(qp);
		qp->shard->qps[qp->sq.qpn - qp->shard->block.first] = NULL;
		qp->shard->qp_count--;
		count_use(qp, -1);
	}
	event_withdraw(&context->async_events, &qp->async_events);
	context_leave(context);

	if (event_await_acknowledgements(&context->async_events, &qp->async_events,
					 "ibv_destroy_qp", "ibv_ack_async_event"))
		free_qp(qp);
	return 0;
}
