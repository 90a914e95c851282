/* Posting, polling and arming. With no instrument on, a call that succeeds pays for one test. */
#include "device/api/api.h"
#include "device/qp/qp.h"
#include "device/receive/post.h"
#include "device/send/post.h"
#include "diagnose/log.h"
#include "diagnose/terms.h"

#include <inttypes.h>

COLD static int report_send(const struct ibv_qp *qp, const struct ibv_send_wr *wr, int error)
{
	return outcome_status(CALL_ibv_post_send, error, "QP %#x, %s, wr_id %" PRIu64 "%s",
			      qp->qp_num, wr ? opcode_phrase(wr->opcode) : "nothing",
			      wr ? wr->wr_id : 0, wr && wr->next ? ", ..." : "");
}

COLD static int post_send_watched(struct ibv_qp *qp, struct ibv_send_wr *wr,
				  struct ibv_send_wr **bad_wr)
{
	if (!context_admits(qp->context, CALL_ibv_post_send)) {
		*bad_wr = wr;
		return report_send(qp, wr, errno);
	}

	const int error = qp_post_send_in_turn(qp, wr, bad_wr);

	return report_send(qp, error ? *bad_wr : wr, error);
}

HOT_PATH static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
			      struct ibv_send_wr **bad_wr)
{
	if (instruments_are_on())
		return post_send_watched(qp, wr, bad_wr);

	const int error = qp_post_send(qp, wr, bad_wr);

	return unlikely(error) ? report_send(qp, *bad_wr, error) : 0;
}

COLD static int report_receive(const struct ibv_qp *qp, const struct ibv_srq *srq,
			       const struct ibv_recv_wr *wr, int error)
{
	const uint64_t id = wr ? wr->wr_id : 0;
	const char *more = wr && wr->next ? ", ..." : "";

	if (qp)
		return outcome_status(CALL_ibv_post_recv, error, "QP %#x, wr_id %" PRIu64 "%s",
				      qp->qp_num, id, more);
	return outcome_status(CALL_ibv_post_srq_recv, error, "SRQ %p, wr_id %" PRIu64 "%s",
			      (const void *)srq, id, more);
}

/* Posts to the QP, or if that is NULL to the SRQ. */
COLD static int post_receive_watched(struct ibv_context *context, struct ibv_qp *qp,
				     struct ibv_srq *srq, struct ibv_recv_wr *wr,
				     struct ibv_recv_wr **bad_wr)
{
	if (!context_admits(context, qp ? CALL_ibv_post_recv : CALL_ibv_post_srq_recv)) {
		*bad_wr = wr;
		return report_receive(qp, srq, wr, errno);
	}

	const int error = qp ? qp_post_receive_watched(qp, wr, bad_wr) : srq_post(srq, wr, bad_wr);

	return report_receive(qp, srq, error ? *bad_wr : wr, error);
}

HOT_PATH static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr,
			      struct ibv_recv_wr **bad_wr)
{
	if (instruments_are_on())
		return post_receive_watched(qp->context, qp, NULL, wr, bad_wr);

	const int error = qp_post_receive(qp, wr, bad_wr);

	return unlikely(error) ? report_receive(qp, NULL, *bad_wr, error) : 0;
}

HOT_PATH static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
				  struct ibv_recv_wr **bad_wr)
{
	if (instruments_are_on())
		return post_receive_watched(srq->context, NULL, srq, wr, bad_wr);

	const int error = srq_post(srq, wr, bad_wr);

	return unlikely(error) ? report_receive(NULL, srq, *bad_wr, error) : 0;
}

COLD static int report_failed_poll(const struct ibv_cq *cq, int result)
{
	return -outcome_status(CALL_ibv_poll_cq, -result, "CQ %p", (const void *)cq);
}

/* Empty polls are not traced: there would be little else to see. */
NOINLINE static int poll_cq_watched(struct ibv_cq *cq, int wanted, struct ibv_wc *wc)
{
	const int count = context_admits(cq->context, CALL_ibv_poll_cq)
				  ? cq_poll_watched(cq, wanted, wc)
				  : negative_errno();

	for (int i = 0; i < count; i++)
		log_trace("ibv_poll_cq(CQ %p): QP %#x, wr_id %" PRIu64
			  ", %s of %u bytes, IBV_WC_%s",
			  (void *)cq, wc[i].qp_num, wc[i].wr_id,
			  wc[i].opcode & IBV_WC_RECV ? "receive" : "request", wc[i].byte_len,
			  status_name(wc[i].status));
	return count < 0 ? report_failed_poll(cq, count) : count;
}

HOT_PATH static int poll_cq(struct ibv_cq *cq, int wanted, struct ibv_wc *wc)
{
	if (instruments_are_on())
		return poll_cq_watched(cq, wanted, wc);

	const int count = cq_poll(cq, wanted, wc);

	return unlikely(count < 0) ? report_failed_poll(cq, count) : count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	return STATUS_CALL(ibv_req_notify_cq, cq->context, cq_arm(cq, solicited_only), "CQ %p%s",
			   (void *)cq, solicited_only ? ", solicited only" : "");
}

void api_add_data_path(struct ibv_context_ops *ops)
{
	ops->post_send = post_send;
	ops->post_recv = post_recv;
	ops->post_srq_recv = post_srq_recv;
	ops->poll_cq = poll_cq;
	ops->req_notify_cq = req_notify_cq;
}
