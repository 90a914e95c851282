#include "device/receive/post.h"

#include "device/check/check.h"
#include "device/explain/explain.h"
#include "device/receive/responder.h"

/* A program that has disconnected may well still be putting receives back. */
COLD static void flush_latecomers(struct qp *qp)
{
	if (qp->failure && receive_queue_depth(&qp->own_receives) > 0)
		explain_post_after_failure(qp, "receive");
	responder_flush(qp);
}

HOT_PATH int qp_post_receive(struct ibv_qp *ibv_qp, struct ibv_recv_wr *wr,
			     struct ibv_recv_wr **bad_wr)
{
	struct qp *qp = qp_of(ibv_qp);
	const struct shard_hold hold = shard_lock(&qp->shard->ref);
	int ret;

	if (unlikely(qp->state == IBV_QPS_RESET || qp->cap.max_recv_sge == 0)) {
		*bad_wr = wr;
		ret = fail(EINVAL, "a receive cannot be posted to a QP %s",
			   qp->cap.max_recv_sge == 0 ? "that has an SRQ or is of XRC" : "in RESET");
	} else {
		ret = receive_queue_post(&qp->own_receives, wr, bad_wr);
	}
	if (unlikely(qp->state == IBV_QPS_ERR))
		flush_latecomers(qp);
	shard_unlock(hold);
	return -ret;
}

int qp_post_receive_watched(struct ibv_qp *ibv_qp, struct ibv_recv_wr *wr,
			    struct ibv_recv_wr **bad_wr)
{
	struct qp *qp = qp_of(ibv_qp);
	const int error = qp_post_receive(ibv_qp, wr, bad_wr);
	struct shard *leader =
		instrument_is_on(INSTRUMENT_CHECK) ? shard_enter(&qp->shard->ref) : NULL;

	if (leader) {
		check_cq_sizes(qp);
		shard_leave(leader);
	}
	return error;
}
