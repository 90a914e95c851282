#include "device/send/post.h"

#include "device/check/check.h"
#include "device/explain/explain.h"
#include "device/instrument/qp_trace.h"
#include "device/send/requester.h"
#include "device/send/wqe.h"
#include "diagnose/terms.h"

static int check_room(const struct qp *qp, uint32_t count)
{
	if (unlikely(qp->target))
		return fail(EINVAL, "a send cannot be posted to an XRC target");
	if (unlikely(qp->state < IBV_QPS_RTS))
		return fail(EINVAL, "a send cannot be posted before the QP is in RTS; it is in %s",
			    qp_state_name(qp->state));
	if (unlikely(qp->cap.max_send_wr - (qp->posted - qp->freed) < count))
		return fail(ENOMEM, "the send queue is full at %u: poll a signalled completion",
			    qp->cap.max_send_wr);
	return 0;
}

static void admit(struct qp *qp)
{
	if (instruments_are_on())
		qp_trace_enter(qp);
	qp->posted++;
}

/* An empty request is the usual way to learn that a QP has drained. */
COLD static void flush_latecomers(struct qp *qp)
{
	if (qp->sq.done != qp->posted && sq_wqe(&qp->sq, qp->sq.done)->length > 0)
		explain_post_after_failure(qp, "send");
	requester_flush(qp);
}

static void dispatch(struct qp *qp)
{
	if (instrument_is_on(INSTRUMENT_CHECK))
		check_cq_sizes(qp);
	if (likely(qp->state == IBV_QPS_RTS) && likely(qp->sq.next != qp->posted))
		requester_run(qp);
	else if (qp->state >= IBV_QPS_SQE)
		flush_latecomers(qp);
}

int requester_post_encoded(struct qp *qp, const uint8_t *wqes, uint32_t count)
{
	int ret = check_room(qp, count);

	if (ret)
		return ret;
	for (uint32_t i = 0; i < count; i++) {
		memcpy(sq_wqe(&qp->sq, qp->posted), wqes + (size_t)i * qp->sq.stride,
		       qp->sq.stride);
		admit(qp);
	}
	dispatch(qp);
	return 0;
}

static int enqueue(struct qp *qp, const struct ibv_send_wr *wr)
{
	int ret = check_room(qp, 1);

	if (likely(ret == 0))
		ret = wqe_encode(qp, wr, sq_wqe(&qp->sq, qp->posted));
	if (likely(ret == 0))
		admit(qp);
	return ret;
}

HOT_PATH NOINLINE static int post_list(struct qp *qp, struct ibv_send_wr *wr,
				       struct ibv_send_wr **bad_wr)
{
	int ret = 0;

	while (wr && (ret = enqueue(qp, wr)) == 0)
		wr = wr->next;
	dispatch(qp);
	if (unlikely(ret))
		*bad_wr = wr;
	return -ret;
}

/* A lone tiny send with nothing before it leaves first, and is entered in the queue afterwards. */
static bool post_at_once(struct qp *qp, const struct ibv_send_wr *wr)
{
	struct send_queue *sq = &qp->sq;
	void *bytes;

	if (unlikely(!wr || wr->next || !wqe_is_plain_send(qp, wr) ||
		     wr->send_flags & IBV_SEND_FENCE || qp->state != IBV_QPS_RTS ||
		     sq->next != qp->posted || qp->posted - qp->freed == qp->cap.max_send_wr))
		return false;

	const struct sge_list list = { wr->sg_list, 1, sq->pd, sq->rights };
	uint32_t length = wr->sg_list->length, psn = sq->psn;

	if (wr->send_flags & IBV_SEND_INLINE)
		bytes = pointer_from(wr->sg_list->addr);
	else if (!sge_resolve_one(&list, ACCESS_PRESENT, 0, length, &bytes))
		return false;
	if (!link_send_at_once(sq, bytes, length, (uint8_t)(wr->send_flags | qp->forced_flags)))
		return false;

	struct wqe *wqe = sq_wqe(sq, qp->posted++);

	wqe_encode_plain_send(qp, wr, wqe);
	wqe->psn = psn;
	sq->limit = qp->posted;
	return true;
}

HOT_PATH int qp_post_send(struct ibv_qp *ibv_qp, struct ibv_send_wr *wr,
			  struct ibv_send_wr **bad_wr)
{
	struct qp *qp = qp_of(ibv_qp);
	const struct shard_hold hold = shard_lock(&qp->shard->ref);
	int ret = post_at_once(qp, wr) ? 0 : post_list(qp, wr, bad_wr);

	shard_unlock(hold);
	return ret;
}

int qp_post_send_in_turn(struct ibv_qp *ibv_qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct qp *qp = qp_of(ibv_qp);
	const struct shard_hold hold = shard_lock(&qp->shard->ref);
	int ret = post_list(qp, wr, bad_wr);

	shard_unlock(hold);
	return ret;
}
