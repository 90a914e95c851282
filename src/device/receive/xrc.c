#include "device/receive/xrc.h"

#include "device/explain/explain.h"
#include "device/qp/state.h"
#include "device/receive/responder.h"

#include <fcntl.h>
#include <stdlib.h>

enum { PROXIES_MAX = 4096 }; /* messages arriving in pieces, at once, for one SRQ */

static int add_xrcd(struct context *context, struct xrcd *xrcd)
{
	int ret = engine_start(context->shards[0]); /* it hands the domain to later openers */

	if (ret == 0) /* another process may connect a target that leads to our SRQs */
		ret = link_listen(context_link(context));
	if (ret == 0)
		ret = xrc_store_share(xrcd->store);
	if (ret == 0)
		context_add(context, OBJECT_XRCD, &xrcd->object);
	return ret;
}

struct ibv_xrcd *xrcd_open(struct ibv_context *ibv_context, struct ibv_xrcd_init_attr *attr)
{
	struct context *context = context_of(ibv_context);

	if (attr->comp_mask != (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS))
		return fail_null(EINVAL, "an XRC domain needs exactly its fd and its oflags");
	if (attr->fd == -1 && !(attr->oflags & O_CREAT))
		return fail_null(EINVAL, "an XRC domain with no file needs O_CREAT");
	if (!context_enter(context))
		return NULL;
	context_leave(context);

	struct xrcd *xrcd = calloc(1, sizeof(*xrcd));
	int ret = xrcd ? xrc_store_open(context_link(context), attr->fd, attr->oflags, &xrcd->store)
		       : fail(ENOMEM, "no memory for an XRC domain");

	if (ret == 0 && context_enter(context)) {
		xrcd->ibv.context = ibv_context;
		ret = add_xrcd(context, xrcd);
		if (ret)
			xrc_store_close(xrcd->store);
		context_leave(context);
	}
	if (ret == 0)
		return &xrcd->ibv;
	free(xrcd);
	errno = -ret;
	return NULL;
}

int xrcd_close(struct ibv_xrcd *ibv_xrcd)
{
	struct context *context = context_of(ibv_xrcd->context);
	struct xrcd *xrcd = xrcd_of(ibv_xrcd);

	if (!context_enter(context))
		return EIO;
	if (xrcd->users > 0)
		return context_leave_with(
			context,
			fail(EBUSY, "the XRC domain still has %u QPs or SRQs", xrcd->users));
	xrc_store_close(xrcd->store);
	context_remove(context, OBJECT_XRCD, &xrcd->object);
	free(xrcd);
	return context_leave_with(context, 0);
}

static void reset_target(struct xrc_target *target)
{
	store_relaxed(&target->state, IBV_QPS_RESET);
	atomic_fetch_add(&target->epoch, 1);
	store_relaxed(&target->established, false);
	target->attr = (struct ibv_qp_attr){ 0 };
}

int xrc_attach_handle(struct qp *handle, uint32_t qpn)
{
	struct xrc_store *store = handle->xrcd->store;
	bool create = qpn == 0;
	int ret = create ? xrc_target_create(store, &qpn) : xrc_target_hold(store, qpn);

	if (ret)
		return ret;
	handle->target = xrc_target_at(store, qpn);
	handle->ibv.qp_num = handle->sq.qpn = qpn;
	handle->xrcd->users++;
	if (create)
		reset_target(handle->target);
	for (size_t i = 0; i < XRC_EVENTS; i++)
		handle->events_seen[i] = load_relaxed(&handle->target->raised[i]);
	xrc_load(handle);
	handle->ibv.state = handle->state;
	return 0;
}

/* The handle has left the context's set. */
void xrc_detach_handle(struct qp *handle)
{
	handle->xrcd->users--;
	list_for_each(struct qp, other, &handle->context->sets[OBJECT_QP].objects, object.node)
		if (other->target == handle->target)
			return; /* they share one hold */
	if (xrc_target_let_go(handle->xrcd->store, handle->sq.qpn))
		reset_target(handle->target);
}

void xrc_load(struct qp *qp)
{
	const struct xrc_target *target = qp->target;

	qp->state = min_u32(load_acquire(&target->state), IBV_QPS_ERR);
	qp->attr = target->attr;
	light_barrier(); /* from here on only the copy is read */
	qp->attr.min_rnr_timer &= NAK_RNR_TIMER_MASK;
	qp->sq.peer_qpn = qp->attr.dest_qp_num;
	qp->expected_psn = load_relaxed(&target->expected_psn);
}

void xrc_save(const struct qp *handle)
{
	struct xrc_target *target = handle->target;

	if (handle->state == IBV_QPS_RESET) {
		reset_target(target);
		return;
	}
	target->attr = handle->attr;
	if (load_relaxed(&target->state) < IBV_QPS_RTR) /* afterwards the proxies move it */
		store_relaxed(&target->expected_psn, handle->expected_psn);
	if (handle->state == IBV_QPS_RTS)
		store_relaxed(&target->established, true);
	store_release(&target->state, handle->state);
}

void xrc_set_route(const struct qp *handle, const struct route *route,
		   const struct ibv_qp_attr *attr)
{
	handle->target->remote = (struct remote_target){ .route = *route,
							 .peer_qpn = attr->dest_qp_num,
							 .sequence.expected = attr->rq_psn };
}

struct remote_target *responder_remote_target(struct shard *shard, uint32_t qpn)
{
	const struct context *context = shard->context;

	if (shard != context->shards[0])
		return NULL;
	list_for_each(struct xrcd, xrcd, &context->sets[OBJECT_XRCD].objects, object.node) {
		struct xrc_target *target = xrc_target_at(xrcd->store, qpn);
		const uint32_t state = target ? load_acquire(&target->state) : IBV_QPS_RESET;

		if (state >= IBV_QPS_RTR && state < IBV_QPS_ERR && target->remote.route.remote)
			return &target->remote;
	}
	return NULL;
}

static struct qp *new_proxy(struct srq *srq)
{
	struct qp *proxy = srq->proxy_count < PROXIES_MAX ? calloc(1, sizeof(*proxy)) : NULL;

	if (!proxy)
		return NULL;
	proxy->arrival.receive = malloc(srq->queue.stride);
	if (!proxy->arrival.receive) {
		free(proxy);
		return NULL;
	}
	proxy->ibv.qp_type = IBV_QPT_XRC_RECV;
	proxy->context = srq->context;
	proxy->shard = srq->context->shards[0];
	proxy->xrcd = srq->xrcd;
	proxy->is_proxy = true;
	proxy->receives = &srq->queue;
	proxy->receive_cq = srq->cq;
	proxy->sq.pd = srq->queue.pd;
	proxy->sq.rights = proxy->shard->rights;
	list_append(&srq->proxies, &proxy->object.node);
	srq->proxy_count++;
	return proxy;
}

/* The proxy that has this target's unfinished message, else any idle one. */
static struct qp *choose_proxy(struct srq *srq, const struct xrc_target *target)
{
	struct qp *idle = NULL;

	list_for_each(struct qp, proxy, &srq->proxies, object.node) {
		if (proxy->arrival.open &&
		    (load_relaxed(&proxy->target->epoch) != proxy->target_epoch ||
		     load_relaxed(&proxy->target->state) == IBV_QPS_ERR))
			responder_flush(proxy);
		if (proxy->arrival.open && proxy->target == target)
			return proxy;
		if (!proxy->arrival.open)
			idle = proxy;
	}
	return idle ? idle : new_proxy(srq);
}

COLD void responder_xrc_news(struct shard *shard)
{
	static const enum ibv_event_type types[XRC_EVENTS] = {
		[XRC_ESTABLISHED] = IBV_EVENT_COMM_EST,
		[XRC_REQUEST_ERROR] = IBV_EVENT_QP_REQ_ERR,
		[XRC_ACCESS_ERROR] = IBV_EVENT_QP_ACCESS_ERR,
	};

	list_for_each(struct qp, qp, &shard->context->sets[OBJECT_QP].objects, object.node) {
		for (size_t i = 0; qp->target && i < XRC_EVENTS; i++) {
			uint32_t raised = load_acquire(&qp->target->raised[i]);

			if (raised != qp->events_seen[i])
				qp_raise(qp, types[i]);
			qp->events_seen[i] = raised;
		}
	}
}

/* This context's handles get the event before the requester has its answer. */
static void announce(const struct xrcd *xrcd, struct xrc_target *target, enum xrc_event event)
{
	atomic_fetch_add(&target->raised[event], 1);
	responder_xrc_news(context_of(xrcd->ibv.context)->shards[0]);
	xrc_store_ring(xrcd->store);
}

/* The request names no SRQ of its target's domain. That fails the target, if it is within reach. */
COLD static enum ack_code reject_srq(struct context *context, struct destination to)
{
	list_for_each(struct xrcd, xrcd, &context->sets[OBJECT_XRCD].objects, object.node) {
		struct qp copy = { .target = xrc_target_at(xrcd->store, to.qpn) };

		if (!copy.target)
			continue;
		xrc_load(&copy);
		if (!qp_receives(&copy) ||
		    (!to.is_remote && !block_holds(to.from, copy.sq.peer_qpn)))
			return ACK_NONE;
		copy.context = context;
		copy.shard = context->shards[0];
		copy.sq.qpn = to.qpn;
		copy.is_proxy = true;
		explain_refusal(&copy, NULL,
				(struct refusal){ REFUSAL_NO_SRQ, .amount = to.srq_number },
				IBV_WC_SUCCESS);
		store_release(&copy.target->state, IBV_QPS_ERR);
		announce(xrcd, copy.target, XRC_REQUEST_ERROR);
		break;
	}
	return NAK_INVALID;
}

NOINLINE struct qp *xrc_find_proxy(struct shard *shard, struct destination to, enum ack_code *ack)
{
	struct context *context = shard->context;

	*ack = NAK_INVALID;
	if (shard != context->shards[0]) /* its block numbers no SRQs */
		return NULL;

	struct srq *srq = block_holds(shard->block, to.srq_number)
				  ? context->xrc_srqs[to.srq_number - shard->block.first]
				  : NULL;
	struct xrc_target *target = srq ? xrc_target_at(srq->xrcd->store, to.qpn) : NULL;
	struct qp *proxy = target ? choose_proxy(srq, target) : NULL;

	*ack = target ? ACK_NONE : reject_srq(context, to);
	if (!proxy)
		return NULL;
	proxy->target = target;
	proxy->target_epoch = load_relaxed(&target->epoch);
	proxy->sq.qpn = to.qpn;
	xrc_load(proxy);
	proxy->established = load_relaxed(&target->established);
	return proxy;
}

COLD void xrc_establish(struct qp *proxy)
{
	if (!atomic_exchange(&proxy->target->established, true))
		announce(proxy->xrcd, proxy->target, XRC_ESTABLISHED);
}

COLD void xrc_fail_target(struct qp *proxy, const enum ibv_event_type *event)
{
	store_release(&proxy->target->state, IBV_QPS_ERR);
	responder_flush(proxy);
	if (event)
		announce(proxy->xrcd, proxy->target,
			 *event == IBV_EVENT_QP_ACCESS_ERR ? XRC_ACCESS_ERROR : XRC_REQUEST_ERROR);
}

void xrc_free_proxies(struct srq *srq)
{
	list_for_each(struct qp, proxy, &srq->proxies, object.node) {
		free(proxy->arrival.receive);
		free(proxy);
	}
}
