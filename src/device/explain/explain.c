#include "device/explain/explain.h"

#include "diagnose/fault/rules.h"
#include "diagnose/log.h"
#include "diagnose/middleware.h"
#include "diagnose/terms.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* With no `topic`, the sentence is kept but not logged. */
static void record(struct qp *qp, const void *topic, const char *sentence)
{
	if (topic && log_wants(LOG_LEVEL_ERROR))
		log_limited_by(topic, "QP %#x: %s", qp->sq.qpn, sentence);
	if (!qp->failure && !qp->is_proxy)
		qp->failure = strdup(sentence);
}

void explain_failure(struct qp *qp, const char *format, ...)
{
	char sentence[2 * sizeof(struct phrase)];
	va_list args;

	va_start(args, format);
	vsnprintf(sentence, sizeof(sentence), format, args);
	va_end(args);
	record(qp, format, sentence);
}

static struct phrase describe(uint8_t opcode, uint32_t length, uint64_t address)
{
	if (opcode == IBV_WR_BIND_MW || opcode == IBV_WR_LOCAL_INV)
		return phrase_of("%s", opcode_phrase(opcode));
	if (opcode_is_send(opcode))
		return phrase_of("%s of %u bytes", opcode_phrase(opcode), length);
	return phrase_of("%s of %u bytes at %#" PRIx64, opcode_phrase(opcode), length, address);
}

static struct phrase peer_of(const struct qp *qp)
{
	struct link_view view;

	link_view(&qp->sq, &view);
	if (qp->sq.roce)
		return phrase_of("at %s", gid_text(&qp->attr.ah_attr.grh.dgid).text);
	return view.pid ? phrase_of("in process %d", view.pid) : phrase_of("in another process");
}

/* Returns false unless a peer on this host has left a refusal. */
static bool read_refusal(const struct qp *qp, bool is_silent, struct refusal *refusal)
{
	const uint32_t peer_qpn = qp->sq.peer_qpn;
	struct link_view view;

	link_view(&qp->sq, &view);
	if (!view.rights)
		return false;
	*refusal = (is_silent ? view.rights->refusals.silent
			      : view.rights->refusals.fatal)[peer_qpn % REFUSALS_KEPT];
	light_barrier(); /* from here on only the copy is read */
	return refusal->qpn == peer_qpn && refusal->cause != REFUSAL_NONE;
}

static struct phrase why_unanswered(const struct qp *qp)
{
	struct refusal refusal;
	struct phrase cause;

	if (port_is_down(qp->context->device->index))
		return phrase_of("cannot leave, since the port is down");
	if (sq_wqe(&qp->sq, qp->sq.done)->flags & WQE_UNHEARD)
		return phrase_of("is lost each time, by an injected fault");
	if (link_explain_silence(&qp->sq, cause.text, sizeof(cause.text)))
		return phrase_of("gets no answer: %s", cause.text);
	if (read_refusal(qp, true, &refusal))
		return phrase_of("%s %s", cause_phrase(&refusal).text, peer_of(qp).text);
	return phrase_of("gets no answer from QP %#x %s", qp->sq.peer_qpn, peer_of(qp).text);
}

static struct phrase why_refused(const struct qp *qp, enum ibv_wc_status status)
{
	struct refusal refusal;
	const char *guess = "the receive is too short, the QP lacks the right, or an atomic is "
			    "misaligned";

	if (read_refusal(qp, false, &refusal))
		return phrase_of("%s %s", cause_phrase(&refusal).text, peer_of(qp).text);
	if (status == IBV_WC_REM_OP_ERR)
		guess = "the receive has a bad lkey, range or rights";
	else if (status == IBV_WC_REM_ACCESS_ERR)
		guess = "the rkey, the range or the region's rights are wrong";
	return phrase_of("is refused by QP %#x %s: %s", qp->sq.peer_qpn, peer_of(qp).text, guess);
}

static struct phrase why_unprotected(const struct qp *qp, const struct wqe *wqe)
{
	uint32_t index;
	const struct refusal refusal = cause_in_list(
		wqe_sges(&qp->sq, wqe), opcode_fetches(wqe->opcode) ? IBV_ACCESS_LOCAL_WRITE : 0,
		wqe->length, &index);

	return phrase_of("has a local buffer (SGE %u, %u bytes at %#" PRIx64 ") that %s", index,
			 wqe->sge[index].length, (uint64_t)wqe->sge[index].addr,
			 cause_phrase(&refusal).text);
}

static struct phrase why_wrong_length(const struct qp *qp, const struct wqe *wqe)
{
	if (qp->ibv.qp_type != IBV_QPT_UD)
		return phrase_of("has a local buffer of less than 8 bytes");

	const struct route *route = wqe_route(&qp->sq, wqe);

	return phrase_of("is longer than a datagram can be: the MTU is %u",
			 route->local ? PORT_MTU : route->mtu);
}

static struct phrase why_impossible(const struct qp *qp, const struct wqe *wqe)
{
	if (qp->ibv.qp_type == IBV_QPT_UD && wqe->flags & WQE_FOREIGN_ADDRESS)
		return phrase_of("uses an address handle of another PD than the QP's");
	if (qp->ibv.qp_type == IBV_QPT_UC)
		return phrase_of("does not exist for UC on RoCEv2");
	return phrase_of("cannot leave: %s", error_sentence());
}

static struct phrase why_failed(const struct qp *qp, const struct wqe *wqe,
				enum ibv_wc_status status)
{
	if (wqe->flags & WQE_SPOILED && wqe->fault == status)
		return phrase_of("fails by an injected fault");
	switch (status) {
	case IBV_WC_LOC_PROT_ERR:
		return why_unprotected(qp, wqe);
	case IBV_WC_LOC_LEN_ERR:
		return why_wrong_length(qp, wqe);
	case IBV_WC_LOC_QP_OP_ERR:
		return why_impossible(qp, wqe);
	case IBV_WC_MW_BIND_ERR:
		return phrase_of("%s", error_sentence());
	case IBV_WC_RETRY_EXC_ERR:
		return why_unanswered(qp);
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return phrase_of("finds no receive posted on QP %#x %s, and rnr_retry is %u",
				 qp->sq.peer_qpn, peer_of(qp).text, qp->attr.rnr_retry);
	case IBV_WC_BAD_RESP_ERR:
		return phrase_of("gets an answer that makes no sense %s", peer_of(qp).text);
	default:
		return why_refused(qp, status);
	}
}

/* UCX flushes an endpoint with an empty write as it closes it, and the peer may have left by then.
 */
static bool is_parting_flush(const struct wqe *wqe, enum ibv_wc_status status)
{
	return wqe->opcode == IBV_WR_RDMA_WRITE && wqe->length == 0 &&
	       status == IBV_WC_RETRY_EXC_ERR && middleware_excuses(MIDDLEWARE_UCX);
}

COLD void explain_failed_wqe(struct qp *qp, enum ibv_wc_status status)
{
	const struct wqe *wqe = sq_wqe(&qp->sq, qp->sq.done);
	char sentence[3 * sizeof(struct phrase)];

	snprintf(sentence, sizeof(sentence), "%s %s (IBV_WC_%s, wr_id %" PRIu64 ")",
		 describe(wqe->opcode, wqe->length, wqe->remote_address).text,
		 why_failed(qp, wqe, status).text, status_name(status), wqe->wr_id);
	record(qp, is_parting_flush(wqe, status) ? NULL : status_name(status), sentence);
}

static struct phrase why_waiting(const struct qp *qp)
{
	if (qp->state == IBV_QPS_SQD && !qp->draining)
		return phrase_of("is held while the QP is in SQD");
	if (qp->rnr_used > 0)
		return phrase_of("finds no receive posted on QP %#x %s", qp->sq.peer_qpn,
				 peer_of(qp).text);
	if (qp->backing_off || qp->sq.roce || port_is_down(qp->context->device->index))
		return why_unanswered(qp);
	if (qp->sq.done == qp->sq.limit)
		return phrase_of("is held up by an injected fault");
	return phrase_of("has not been taken by the device %s", peer_of(qp).text);
}

COLD struct phrase explain_wait(const struct qp *qp)
{
	const struct wqe *wqe = sq_wqe(&qp->sq, qp->sq.done);

	return phrase_of("%s %s", describe(wqe->opcode, wqe->length, wqe->remote_address).text,
			 why_waiting(qp).text);
}

COLD void explain_post_after_failure(const struct qp *qp, const char *what)
{
	log_error("QP %#x: a %s posted in state %s is flushed (IBV_WC_WR_FLUSH_ERR): %s%s",
		  qp->sq.qpn, what, qp_state_name(qp->state),
		  qp->failure ? "earlier, " : "the program has moved the QP there, or disconnected",
		  qp->failure ? qp->failure : "");
}

COLD void explain_refusal(struct qp *qp, const struct request *request, struct refusal refusal,
			  enum ibv_wc_status receive_status)
{
	static const char topics[REFUSAL_PORT_DOWN];
	const bool is_datagram = qp->ibv.qp_type == IBV_QPT_UD;
	struct phrase subject = phrase_of("request"), ending = { "" };
	char sentence[4 * sizeof(struct phrase)];

	refusal.qpn = qp->sq.qpn;
	qp->shard->rights->refusals.fatal[refusal.qpn % REFUSALS_KEPT] = refusal;
	if (is_datagram)
		subject = phrase_of("datagram of %u bytes, with the 40 of the GRH before it,",
				    request->total - GRH_SIZE);
	else if (qp->sq.roce && request && opcode_is_send(request->opcode) &&
		 request->offset + request->length < request->total)
		subject = phrase_of("send of at least %u bytes", request->total);
	else if (request)
		subject = describe(request->opcode, request->total, request->address);
	if (qp_is_unreliable(qp) && receive_status == IBV_WC_SUCCESS) {
		explain_drop(qp->shard, qp, DROP_REFUSED, subject.text,
			     phrase_of("it %s", cause_phrase(&refusal).text).text);
		return;
	}
	if (receive_status != IBV_WC_SUCCESS)
		ending = phrase_of(" (IBV_WC_%s)", status_name(receive_status));
	snprintf(sentence, sizeof(sentence), "incoming %s %s%s", subject.text,
		 cause_phrase(&refusal).text, ending.text);
	record(qp, &topics[refusal.cause], sentence);
}

COLD void explain_drop(struct shard *shard, struct qp *qp, enum drop drop, const char *what,
		       const char *why)
{
	static const char topics[DROPS];

	shard->drops[drop]++;
	if (qp)
		qp->counts.drops[drop]++;
	if (!log_wants(LOG_LEVEL_ERROR))
		return;
	if (qp)
		log_limited_by(&topics[drop], "QP %#x: incoming %s is dropped: %s", qp->sq.qpn,
			       what, why);
	else
		log_limited_by(&topics[drop], "incoming %s is dropped: %s", what, why);
}
