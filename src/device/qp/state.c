#include "device/qp/state.h"

#include "device/instrument/qp_trace.h"
#include "device/port/address.h"
#include "device/receive/responder.h"
#include "device/receive/xrc.h"
#include "device/send/requester.h"

#include <stdlib.h>

COLD void qp_raise(struct qp *qp, enum ibv_event_type event)
{
	event_raise(&qp->context->async_events, &qp->async_events, event);
}

/* Refusals from the QP's last connection would explain the next one's errors wrongly. */
static void forget_refusals(const struct qp *qp)
{
	struct refusal *fatal = &qp->shard->rights->refusals.fatal[qp->sq.qpn % REFUSALS_KEPT];

	if (fatal->qpn == qp->sq.qpn)
		fatal->cause = REFUSAL_NONE;
}

void qp_publish_rights(struct qp *qp)
{
	struct shard *shard = qp->shard;
	struct qp_rights *rights = &shard->rights->qps[qp->sq.qpn - shard->block.first];
	bool open = qp_receives(qp);
	bool was_open = load_relaxed(&rights->epoch) != 0;
	/* The first request must come by the responder, which raises IBV_EVENT_COMM_EST. */
	const bool is_watched =
		instrument_is_on(INSTRUMENT_CHECK | INSTRUMENT_CAPTURE | INSTRUMENT_VALGRIND);
	const bool allows_direct = open && qp->established && !qp->sq.roce && !is_watched &&
				   !port_is_down(qp->context->device->index);
	uint32_t access = allows_direct ? qp->attr.qp_access_flags : 0;

	if (!open && !was_open)
		return;
	if (qp->attr.max_dest_rd_atomic == 0)
		access &= ~(uint32_t)IBV_ACCESS_REMOTE_READ;

	uint32_t withdrawn = load_relaxed(&rights->access) & ~access;

	store_relaxed(&rights->pd, qp->sq.pd);
	store_relaxed(&rights->peer_qpn, qp->sq.peer_qpn);
	store_relaxed(&rights->access, access);
	store_relaxed(&rights->opening, opening_of(qp->sq.transport, qp->attr.rq_psn));
	store_relaxed(&rights->terms,
		      qp->attr.path_mtu | (is_watched ? TERMS_WATCHED : 0U) |
			      (uint32_t)qp->attr.max_dest_rd_atomic << TERMS_READ_DEPTH_SHIFT);
	store_relaxed(&rights->gids,
		      open ? address_digest(qp->context, &qp->attr.ah_attr, false) : 0);
	if (!open) {
		store_relaxed(&rights->epoch, 0);
	} else if (!was_open) {
		forget_refusals(qp);
		shard->last_epoch = shard->last_epoch % UINT32_MAX + 1;
		store_release(&rights->epoch, shard->last_epoch);
	}
	/* A peer that reads what the program stores from now on also sees these. */
	atomic_thread_fence(memory_order_release);
	if (withdrawn & ACCESS_DIRECT)
		link_fence_qp(shard->link, qp->sq.qpn);
}

static void stop(struct qp *qp, enum ibv_qp_state state)
{
	qp->state = state;
	qp_publish_rights(qp);
	link_halt(&qp->sq);
	timer_stop(&qp->shard->timers, &qp->retry_timer);
	qp->backing_off = qp->draining = false;
	qp->sq.offset = 0;
}

COLD void qp_enter_error(struct qp *qp)
{
	if (qp->is_proxy)
		xrc_fail_target(qp, NULL);
	if (qp->state == IBV_QPS_ERR || qp->is_proxy)
		return;
	stop(qp, IBV_QPS_ERR);
	requester_flush(qp);
	responder_flush(qp);
	if (qp->ibv.srq)
		qp_raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

COLD void qp_enter_send_error(struct qp *qp)
{
	stop(qp, IBV_QPS_SQE);
	requester_flush(qp);
}

COLD void qp_fail(struct qp *qp, enum ibv_event_type event)
{
	if (qp->is_proxy) {
		xrc_fail_target(qp, &event);
		return;
	}
	if (qp->state != IBV_QPS_ERR)
		qp_raise(qp, event);
	qp_enter_error(qp);
}

void qp_break(struct qp *qp, bool with_event)
{
	link_collect(&qp->sq); /* work that has finished is not flushed */
	engine_nudge(qp->shard);
	if (with_event)
		qp_fail(qp, IBV_EVENT_QP_FATAL);
	else
		qp_enter_error(qp);
}

void qp_reset(struct qp *qp)
{
	struct send_queue *sq = &qp->sq;

	if (qp->state == IBV_QPS_RESET)
		return;
	stop(qp, IBV_QPS_RESET);
	link_disconnect(sq);
	cq_forget_qp(qp->send_cq, sq->qpn);
	if (qp->receive_cq != qp->send_cq)
		cq_forget_qp(qp->receive_cq, sq->qpn);
	sq->done = sq->next = sq->limit = qp->posted = qp->freed = 0;
	qp->timeouts_used = qp->rnr_used = 0;
	qp->own_receives.taken = qp->own_receives.posted = 0;
	qp->arrival = (struct arrival){ .receive = qp->arrival.receive };
	qp->established = qp->starved = false;
	qp->captured.packets = qp->captured.messages = 0;
	qp_trace_free(qp);
	free(qp->failure);
	qp->failure = NULL;
	qp->attr = (struct ibv_qp_attr){ 0 };
}
