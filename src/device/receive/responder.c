#include "device/receive/responder.h"

#include "device/check/check.h"
#include "device/explain/explain.h"
#include "device/instrument/capture.h"
#include "device/memory/window.h"
#include "device/qp/state.h"
#include "device/receive/xrc.h"
#include "diagnose/terms.h"
#include "link/interface/upcalls.h"

static bool uses_receive(uint8_t opcode)
{
	return opcode_is_send(opcode) || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* The receive that the arriving message goes to, or NULL. */
static const struct receive *current_receive(const struct qp *qp)
{
	if (unlikely(qp->arrival.holds_receive))
		return qp->arrival.receive;
	if (unlikely(receive_queue_depth(qp->receives) == 0))
		return NULL;
	return receive_at(qp->receives, qp->receives->taken);
}

/* Uses up the current receive. Returns its completion for the caller to fill in, or NULL. */
static struct ibv_wc *complete_receive(struct qp *qp, const struct receive *receive, bool solicited)
{
	struct cq_entry *entry = cq_add(qp->receive_cq, solicited);

	if (likely(entry)) {
		entry->wc = (struct ibv_wc){ .wr_id = receive->wr_id,
					     .opcode = IBV_WC_RECV,
					     .qp_num = qp->sq.qpn,
					     .src_qp = qp->sq.peer_qpn };
		entry->freed = NULL;
	}
	qp->counts.receives++;
	if (unlikely(qp->arrival.holds_receive))
		qp->arrival.holds_receive = false;
	else
		receive_queue_take(qp->receives);
	return entry ? &entry->wc : NULL;
}

COLD static void fail_receive(struct qp *qp, enum ibv_wc_status status)
{
	struct ibv_wc *wc = complete_receive(qp, current_receive(qp), true);

	if (wc)
		wc->status = status;
}

COLD void responder_flush(struct qp *qp)
{
	qp->arrival.open = false;
	while (qp->arrival.holds_receive || receive_queue_depth(&qp->own_receives) > 0)
		fail_receive(qp, IBV_WC_WR_FLUSH_ERR);
}

static enum ack_code fail_with(struct qp *qp, enum ack_code ack)
{
	if (qp_is_unreliable(qp)) /* it drops the message without a word */
		qp->arrival.open = false;
	else
		qp_fail(qp, ack == NAK_NO_ACCESS ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
	return ack;
}

/* The status of the receive that a request with a bad remote key uses up, or else success. */
static enum ibv_wc_status status_for_receive(const struct qp *qp, uint8_t opcode, uint32_t cause)
{
	if (qp_is_unreliable(qp) || !uses_receive(opcode) || !current_receive(qp))
		return IBV_WC_SUCCESS;
	if (cause == REFUSAL_CANNOT_INVALIDATE)
		return IBV_WC_REM_INV_REQ_ERR;
	return cause <= REFUSAL_UNMAPPED ? IBV_WC_LOC_ACCESS_ERR : IBV_WC_SUCCESS;
}

COLD static enum ack_code reject(struct qp *qp, struct request request, struct refusal refusal)
{
	const enum ibv_wc_status status = status_for_receive(qp, request.opcode, refusal.cause);
	const enum ack_code ack = refusal.cause <= REFUSAL_UNMAPPED ? NAK_NO_ACCESS : NAK_INVALID;

	explain_refusal(qp, &request, refusal, status);
	if (status == IBV_WC_SUCCESS)
		return fail_with(qp, ack);
	fail_receive(qp, status);
	qp_enter_error(qp);
	return ack;
}

/* On UC, this is the rest of a message whose start has been dropped and explained. */
COLD enum ack_code responder_reject(struct qp *qp)
{
	if (qp->ibv.qp_type != IBV_QPT_UC || qp->sq.roce)
		explain_refusal(qp, NULL, (struct refusal){ .cause = REFUSAL_OUT_OF_ORDER },
				IBV_WC_SUCCESS);
	return fail_with(qp, NAK_INVALID);
}

/* An error that belongs to a receive is reported by its completion, with no event. */
COLD static enum ack_code reject_receive(struct qp *qp, struct request request,
					 struct refusal refusal, enum ibv_wc_status status)
{
	refusal.in_receive = true;
	explain_refusal(qp, &request, refusal, status);
	fail_receive(qp, status);
	qp_enter_error(qp);
	return status == IBV_WC_LOC_LEN_ERR ? NAK_INVALID : NAK_RESPONDER_FAULT;
}

static struct sge_list receive_sges(const struct qp *qp, const struct receive *receive)
{
	return (struct sge_list){ receive->sge, receive->sge_count, qp->receives->pd,
				  qp->sq.rights };
}

COLD static enum ack_code reject_buffer(struct qp *qp, struct request request)
{
	uint32_t index;

	return reject_receive(qp, request,
			      cause_in_list(receive_sges(qp, current_receive(qp)),
					    IBV_ACCESS_LOCAL_WRITE, request.total, &index),
			      IBV_WC_LOC_PROT_ERR);
}

/* UC and UD drop the message and keep the receive, so that no stranger can fail the QP. */
COLD static enum ack_code reject_length(struct qp *qp, struct request request, uint32_t capacity)
{
	const struct refusal refusal = { REFUSAL_SHORT_RECEIVE, .amount = capacity };

	if (qp_is_unreliable(qp))
		return reject(qp, request, refusal);
	return reject_receive(qp, request, refusal, IBV_WC_LOC_LEN_ERR);
}

static ALWAYS_INLINE bool scatter(struct sge_list list, const struct request *request,
				  const void *data)
{
	void *to;

	if (unlikely(!request->is_trapped ||
		     !sge_resolve_one(&list, IBV_ACCESS_LOCAL_WRITE, request->offset,
				      request->length, &to)))
		return sge_scatter_pieces(SGE_LIST_COPY(list), request->offset, data,
					  request->length);
	copy_bytes(to, data, request->length);
	return true;
}

static enum ack_code place_send(struct qp *qp, const struct receive *receive,
				const struct request *request, const void *data)
{
	const struct sge_list list = receive_sges(qp, receive);

	if (unlikely(request->opcode == IBV_WR_SEND_WITH_INV) &&
	    !window_may_invalidate(qp, request->immediate, true))
		return reject(
			qp, *request,
			(struct refusal){ REFUSAL_CANNOT_INVALIDATE, .key = request->immediate });
	if (unlikely(request->total > receive->capacity))
		return reject_length(qp, *request, receive->capacity);
	/* The first fragment is checked for the whole message. */
	if (unlikely((request->offset == 0 && request->length < request->total &&
		      !sge_check(list, IBV_ACCESS_LOCAL_WRITE, request->total)) ||
		     !scatter(list, request, data)))
		return reject_buffer(qp, *request);
	return ACK_OK;
}

/* The right that a one-sided request needs, or 0 if it is none. */
static uint32_t access_for(uint8_t opcode)
{
	if (opcode_is_write(opcode) || opcode == IBV_WR_ATOMIC_WRITE)
		return IBV_ACCESS_REMOTE_WRITE;
	if (opcode == IBV_WR_RDMA_READ)
		return IBV_ACCESS_REMOTE_READ;
	return opcode_is_atomic(opcode) ? IBV_ACCESS_REMOTE_ATOMIC : 0;
}

static bool acts_on_word(uint8_t opcode)
{
	return opcode_is_atomic(opcode) || opcode == IBV_WR_ATOMIC_WRITE;
}

/* What keeps the QP from serving the request, whatever its key. */
static enum refusal_cause obstacle_to(const struct qp *qp, const struct request *request)
{
	if (!(qp->attr.qp_access_flags & access_for(request->opcode)))
		return REFUSAL_QP_LACKS_RIGHT;
	if (opcode_fetches(request->opcode) && qp->attr.max_dest_rd_atomic == 0)
		return REFUSAL_NO_READ_DEPTH;
	if (acts_on_word(request->opcode) &&
	    (request->length != ATOMIC_SIZE || request->total != ATOMIC_SIZE ||
	     request->address % ATOMIC_SIZE))
		return REFUSAL_MISALIGNED;
	return REFUSAL_NONE;
}

struct word_change {
	_Atomic uint64_t *word;
	uint64_t operands[2];
	uint8_t opcode;
};

static void change_word(void *argument)
{
	struct word_change *change = argument;
	uint64_t *operands = change->operands;

	if (change->opcode == IBV_WR_ATOMIC_WRITE)
		atomic_store(change->word, operands[0]);
	else if (change->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		operands[0] = atomic_fetch_add(change->word, operands[0]);
	else
		atomic_compare_exchange_strong(change->word, &operands[0], operands[1]);
}

/* `memory` is where the whole request starts. False if it has gone. */
static bool touch_memory(uint8_t *memory, const struct request *request, void *data)
{
	struct word_change change = { (void *)memory, .opcode = request->opcode };

	if (request->opcode == IBV_WR_RDMA_READ)
		return trap_copy(data, memory + request->offset, request->length);
	if (opcode_is_write(request->opcode) && request->is_trapped) {
		copy_in_order(memory + request->offset, data, request->length);
		return true;
	}
	if (opcode_is_write(request->opcode))
		return trap_copy_in_order(memory + request->offset, data, request->length);
	memcpy(change.operands, data, sizeof(change.operands));
	if (!trap_call(change_word, &change))
		return false;
	memcpy(data, change.operands, ATOMIC_SIZE);
	return true;
}

/* Earlier writes are in memory already, so all that is left of a FLUSH is to check it. */
COLD static enum ack_code flush(struct qp *qp, struct request request)
{
	const uint32_t access = (request.immediate & FLUSH_TYPES) << FLUSH_TYPE_TO_ACCESS_SHIFT;
	const uint32_t lacking = access & ~qp->attr.qp_access_flags;
	struct keyed_range range = { request.address, request.flush_length, request.rkey };

	if (qp->ibv.qp_type != IBV_QPT_RC || request.total != 0)
		return responder_reject(qp);
	if (lacking)
		return reject(qp, request,
			      (struct refusal){ REFUSAL_QP_LACKS_RIGHT, .amount = lacking });
	if (request.immediate & FLUSH_WHOLE_REGION)
		range = (struct keyed_range){
			load_relaxed(&region_of(qp->sq.rights, range.key)->iova), 0, range.key
		};

	const struct refusal refusal =
		cause_in_key(qp->sq.rights, qp->sq.qpn, qp->sq.pd, access, range);

	return refusal.cause == REFUSAL_NONE ? ACK_OK : reject(qp, request, refusal);
}

/* Each fragment is checked for the whole range, so a bad request writes nothing at all. */
NOINLINE static enum ack_code access_memory(struct qp *qp, struct request request, void *data)
{
	const uint32_t access = access_for(request.opcode);
	const enum refusal_cause obstacle = obstacle_to(qp, &request);
	struct keyed_range range = { request.address, request.total, request.rkey };
	uint64_t address;

	if (request.opcode == OPCODE_FLUSH)
		return flush(qp, request);
	if (obstacle != REFUSAL_NONE)
		return reject(qp, request, (struct refusal){ obstacle, .amount = access });
	if (request.total == 0 || request.placed) /* no bytes, so no key */
		return ACK_OK;
	if (!region_resolve_remote(qp->sq.rights, qp->sq.qpn, qp->sq.pd, access, range, &address))
		return reject(qp, request,
			      cause_in_key(qp->sq.rights, qp->sq.qpn, qp->sq.pd, access, range));
	if (acts_on_word(request.opcode) && address % ATOMIC_SIZE) /* though its iova is aligned */
		return reject(qp, request, (struct refusal){ .cause = REFUSAL_MISALIGNED });
	if (!touch_memory(pointer_from(address), &request, data))
		return reject(qp, request,
			      (struct refusal){ REFUSAL_UNMAPPED, .key = request.rkey });
	return ACK_OK;
}

enum ack_code responder_read_again(struct qp *qp, const struct request *request, void *data)
{
	const struct keyed_range range = { request->address, request->total, request->rkey };
	uint64_t address;

	if (request->total == 0)
		return ACK_OK;
	if (obstacle_to(qp, request) != REFUSAL_NONE ||
	    !region_resolve_remote(qp->sq.rights, qp->sq.qpn, qp->sq.pd, IBV_ACCESS_REMOTE_READ,
				   range, &address))
		return NAK_NO_ACCESS;
	return touch_memory(pointer_from(address), request, data) ? ACK_OK : NAK_NO_ACCESS;
}

/* On the wire, only a message's last packet tells of immediate data, and of a send's length. */
static bool continues(const struct arrival *arrival, const struct request *request)
{
	if (likely(!arrival->open))
		return request->offset == 0;
	if (request->offset != arrival->next_offset)
		return false;
	if (opcode_is_send(arrival->opcode))
		return opcode_is_send(request->opcode);
	return request->total == arrival->total &&
	       (request->opcode == arrival->opcode ||
		(arrival->opcode == IBV_WR_RDMA_WRITE && opcode_is_write(request->opcode)));
}

COLD static enum ack_code lack_receive(struct qp *qp, uint32_t total)
{
	const bool is_datagram = qp->ibv.qp_type == IBV_QPT_UD;

	qp->starved = true;
	if (qp_is_unreliable(qp))
		explain_drop(qp->shard, qp, DROP_NO_RECEIVE,
			     is_datagram ? phrase_of("datagram of %u bytes", total - GRH_SIZE).text
					 : "UC message",
			     "no receive is posted");
	else
		qp->counts.rnr_sent++;
	return NAK_NO_RECEIVE + qp->attr.min_rnr_timer;
}

static enum ack_code place(struct qp *qp, const struct request *request, void *data)
{
	if (unlikely(!continues(&qp->arrival, request)) &&
	    !(qp->ibv.qp_type == IBV_QPT_UC && request->offset == 0))
		return responder_reject(qp);
	if (!uses_receive(request->opcode))
		return access_memory(qp, *request, data);

	const struct receive *receive = current_receive(qp);

	if (unlikely(!receive))
		return lack_receive(qp, request->total);
	return opcode_is_send(request->opcode) ? place_send(qp, receive, request, data)
					       : access_memory(qp, *request, data);
}

/* What faults and checks do to a message as it starts. Returns ACK_OK to let it go on. */
static enum ack_code inspect(struct qp *qp, const struct request *request)
{
	const struct receive *receive = uses_receive(request->opcode) ? current_receive(qp) : NULL;
	const struct keyed_range range = { request->address, request->total, request->rkey };
	const enum ibv_wc_status status =
		receive ? rules_completion(FAULT_RECEIVE_QUEUE, qp->context->device->index,
					   qp->sq.qpn, true)
			: IBV_WC_SUCCESS;

	if (status != IBV_WC_SUCCESS)
		return reject_receive(qp, *request, (struct refusal){ .cause = REFUSAL_INJECTED },
				      status);
	if (instrument_is_on(INSTRUMENT_VALGRIND) && opcode_fetches(request->opcode))
		memcheck_fetched_range(qp, range);
	if (!instrument_is_on(INSTRUMENT_CHECK))
		return ACK_OK;
	check_before_arrival(qp);
	if (opcode_is_send(request->opcode))
		return !receive || check_list(qp, receive_sges(qp, receive), "receive")
			       ? ACK_OK
			       : reject_buffer(qp, *request);
	if (check_range(qp, range, phrase_of("peer's %s", opcode_phrase(request->opcode)).text))
		return ACK_OK;
	return reject(qp, *request, (struct refusal){ REFUSAL_UNMAPPED, .key = request->rkey });
}

NOINLINE static enum ack_code place_watched(struct qp *qp, struct request request, void *data)
{
	enum ack_code ack = request.offset == 0 ? inspect(qp, &request) : ACK_OK;
	uint64_t operands[2];

	request.is_trapped = false; /* the instruments must not see it twice */
	if (opcode_is_atomic(request.opcode))
		memcpy(operands, data, sizeof(operands));
	if (ack == ACK_OK)
		ack = place(qp, &request, data);
	if (instrument_is_on(INSTRUMENT_CAPTURE))
		capture_served(qp, &request, ack, operands, data);
	return ack;
}

enum ack_code responder_place(struct qp *qp, const struct request *request, void *data)
{
	return instruments_are_on() ? place_watched(qp, *request, data) : place(qp, request, data);
}

/*
 * Keeps a copy of the receive: an SRQ moves on for other QPs while this message is still arriving.
 */
NOINLINE static void await_rest(struct qp *qp, struct request request)
{
	struct arrival *arrival = &qp->arrival;

	if (uses_receive(request.opcode) && !arrival->holds_receive) {
		memcpy(arrival->receive, receive_at(qp->receives, qp->receives->taken),
		       qp->receives->stride);
		receive_queue_take(qp->receives);
		arrival->holds_receive = true;
	}
	arrival->open = true;
	arrival->opcode = request.opcode;
	arrival->next_offset = request.offset + request.length;
	arrival->total = request.total;
}

struct ibv_wc *responder_complete(struct qp *qp, const struct request *request)
{
	struct ibv_wc *wc = complete_receive(qp, current_receive(qp), request->solicited);

	if (request->opcode == IBV_WR_SEND_WITH_INV)
		window_invalidate(qp, request->immediate);
	if (unlikely(!wc))
		return NULL;
	wc->byte_len = request->total;
	if (request->opcode == IBV_WR_SEND)
		return wc;
	wc->imm_data = request->immediate;
	wc->wc_flags = request->opcode == IBV_WR_SEND_WITH_INV ? IBV_WC_WITH_INV : IBV_WC_WITH_IMM;
	if (!opcode_is_send(request->opcode))
		wc->opcode = IBV_WC_RECV_RDMA_WITH_IMM;
	return wc;
}

void responder_commit(struct qp *qp, const struct request *request)
{
	qp->expected_psn++;
	if (unlikely(qp->is_proxy))
		store_relaxed(&qp->target->expected_psn, qp->expected_psn);
	if (request->offset + request->length < request->total) {
		await_rest(qp, *request);
		return;
	}
	qp->arrival.open = false;
	if (uses_receive(request->opcode))
		responder_complete(qp, request);
}
