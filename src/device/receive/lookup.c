/* Which QP an arriving request is for, and whether that QP expects it. */
#include "device/qp/qp.h"

#include "device/explain/explain.h"
#include "device/qp/state.h"
#include "device/receive/xrc.h"
#include "diagnose/fault/rules.h"
#include "link/interface/upcalls.h"

COLD static void establish(struct qp *qp)
{
	if (qp->is_proxy) {
		xrc_establish(qp);
		return;
	}
	qp->established = true;
	qp_publish_rights(qp);
	qp_raise(qp, IBV_EVENT_COMM_EST);
}

/* UC takes up the sequence again at the start of each message. */
static bool expects(const struct qp *qp, struct destination to)
{
	return block_holds(to.from, qp->sq.peer_qpn) && !qp->sq.roce &&
	       (!((to.psn ^ qp->expected_psn) & PSN_MASK) || to.transport == IBV_QPT_UC);
}

struct send_queue *responder_open_sq(struct shard *shard, uint32_t qpn)
{
	struct qp *qp = shard_find_qp(shard, qpn);

	return qp && qp_receives(qp) ? &qp->sq : NULL;
}

static struct refusal why_unexpected(const struct qp *qp, struct destination to)
{
	if (!qp)
		return (struct refusal){ .cause = REFUSAL_NO_QP };
	if (port_is_down(qp->context->device->index))
		return (struct refusal){ .cause = REFUSAL_PORT_DOWN };
	if (!qp->is_proxy && qp->sq.transport != to.transport)
		return (struct refusal){ REFUSAL_OTHER_TYPE, .amount = qp->sq.transport };
	if (!qp_receives(qp))
		return (struct refusal){ REFUSAL_OTHER_STATE, .amount = qp->state };
	if (qp->sq.roce)
		return (struct refusal){ .cause = REFUSAL_OTHER_LINK };
	if (!block_holds(to.from, qp->sq.peer_qpn))
		return (struct refusal){ REFUSAL_OTHER_PEER, .amount = qp->sq.peer_qpn };
	return (struct refusal){ REFUSAL_OTHER_PSN, .amount = qp->attr.rq_psn };
}

COLD static struct qp *ignore(struct shard *shard, struct qp *qp, struct destination to)
{
	struct refusal refusal = why_unexpected(qp, to);

	refusal.qpn = to.qpn;
	shard->rights->refusals.silent[to.qpn % REFUSALS_KEPT] = refusal;
	if (to.transport == IBV_QPT_UC)
		explain_drop(shard, qp, DROP_NO_QP, "UC message",
			     phrase_of("it %s", cause_phrase(&refusal).text).text);
	return NULL;
}

struct qp *responder_find(struct shard *shard, struct destination to, enum ack_code *ack)
{
	struct qp *qp = shard_find_qp(shard, to.qpn);

	*ack = ACK_NONE;
	if (instruments_are_on() && port_is_down(shard->context->device->index))
		return ignore(shard, qp, to);
	if (unlikely(to.transport == IBV_QPT_XRC_SEND))
		qp = xrc_find_proxy(shard, to, ack);
	else if (unlikely(!qp || qp->sq.transport != to.transport || !sq_has_one_peer(&qp->sq)))
		return ignore(shard, qp, to);
	if (unlikely(!qp || !qp_receives(qp)) || (!to.is_remote && unlikely(!expects(qp, to))))
		return ignore(shard, qp, to);
	if (unlikely(!qp->established))
		establish(qp);
	return qp;
}
