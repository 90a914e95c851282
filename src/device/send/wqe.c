#include "device/send/wqe.h"

#include "device/memory/window.h"
#include "device/port/address.h"
#include "diagnose/finding.h"
#include "diagnose/terms.h"

#define QKEY_OF_THE_QP (UINT32_C(1) << 31)

enum {
	SEND_FLAGS = IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE,
	RELIABLE = 1 << IBV_QPT_RC | 1 << IBV_QPT_XRC_SEND,
	CONNECTED = RELIABLE | 1 << IBV_QPT_UC,
	ANY = CONNECTED | 1 << IBV_QPT_UD,
};

static const struct operation {
	unsigned types; /* a bit for each type of QP that has it */
	enum ibv_wc_opcode completion;
	uint64_t extended_bit;
} operations[] = {
	[IBV_WR_SEND] = { ANY, IBV_WC_SEND, IBV_QP_EX_WITH_SEND },
	[IBV_WR_SEND_WITH_IMM] = { ANY, IBV_WC_SEND, IBV_QP_EX_WITH_SEND_WITH_IMM },
	[IBV_WR_SEND_WITH_INV] = { CONNECTED, IBV_WC_SEND, IBV_QP_EX_WITH_SEND_WITH_INV },
	[IBV_WR_RDMA_WRITE] = { CONNECTED, IBV_WC_RDMA_WRITE, IBV_QP_EX_WITH_RDMA_WRITE },
	[IBV_WR_RDMA_WRITE_WITH_IMM] = { CONNECTED, IBV_WC_RDMA_WRITE,
					 IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM },
	[IBV_WR_RDMA_READ] = { RELIABLE, IBV_WC_RDMA_READ, IBV_QP_EX_WITH_RDMA_READ },
	[IBV_WR_ATOMIC_CMP_AND_SWP] = { RELIABLE, IBV_WC_COMP_SWAP,
					IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { RELIABLE, IBV_WC_FETCH_ADD,
					  IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD },
	[IBV_WR_ATOMIC_WRITE] = { RELIABLE, IBV_WC_ATOMIC_WRITE, IBV_QP_EX_WITH_ATOMIC_WRITE },
	[OPCODE_FLUSH] = { 1 << IBV_QPT_RC, COMPLETION_FLUSH, QP_WITH_FLUSH },
	[IBV_WR_BIND_MW] = { CONNECTED, IBV_WC_BIND_MW, IBV_QP_EX_WITH_BIND_MW },
	[IBV_WR_LOCAL_INV] = { CONNECTED, IBV_WC_LOCAL_INV, IBV_QP_EX_WITH_LOCAL_INV },
};

uint64_t operations_of(enum ibv_qp_type type)
{
	uint64_t bits = 0;

	for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
		if (operations[i].types & 1U << type)
			bits |= operations[i].extended_bit;
	return bits;
}

uint64_t opcode_operation_bit(enum ibv_wr_opcode opcode)
{
	return operations[opcode].extended_bit;
}

enum ibv_wc_opcode completion_opcode_of(uint8_t opcode)
{
	return operations[opcode].completion;
}

static int encode_bytes(const struct qp *qp, const struct ibv_send_wr *wr, struct wqe *wqe)
{
	bool is_inline = wr->send_flags & IBV_SEND_INLINE;
	uint8_t *inline_bytes = (uint8_t *)wqe->sge;
	uint64_t length = 0;

	if ((uint32_t)wr->num_sge > qp->cap.max_send_sge)
		return fail(EINVAL, "a send has %d SGEs, and the QP takes %u", wr->num_sge,
			    qp->cap.max_send_sge);
	for (int i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	if (is_inline && length > qp->cap.max_inline_data)
		return fail(EINVAL, "%llu bytes are inline, and the QP takes %u",
			    (unsigned long long)length, qp->cap.max_inline_data);
	if (length > MAX_MESSAGE)
		return fail(EINVAL, "%llu bytes are over a message's limit of 2 GiB",
			    (unsigned long long)length);
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *sge = &wr->sg_list[i];

		if (is_inline) {
			copy_bytes(inline_bytes, pointer_from(sge->addr), sge->length);
			inline_bytes += sge->length;
		} else {
			wqe->sge[i] = *sge;
		}
	}
	wqe->length = (uint32_t)length;
	wqe->sge_count = (uint8_t)wr->num_sge;
	return 0;
}

static int encode_datagram(const struct qp *qp, const struct ibv_send_wr *wr, struct wqe *wqe)
{
	if (!wr->wr.ud.ah || wr->wr.ud.ah->context != qp->ibv.context)
		return fail(EINVAL, "a UD send needs an address handle of the QP's context");

	const struct ah *ah = container_of(wr->wr.ud.ah, struct ah, ibv);

	if (wqe->length > PORT_MTU) {
		wqe->fault = IBV_WC_LOC_LEN_ERR;
	} else if (ah->ibv.pd->handle != qp->sq.pd) {
		wqe->fault = IBV_WC_LOC_QP_OP_ERR;
		wqe->flags |= WQE_FOREIGN_ADDRESS;
	}
	wqe->remote_address = 0;
	wqe->target = wr->wr.ud.remote_qpn & QPN_MASK;
	wqe->rkey = wr->wr.ud.remote_qkey & QKEY_OF_THE_QP ? qp->attr.qkey : wr->wr.ud.remote_qkey;
	*wqe_route(&qp->sq, wqe) = ah->route;
	return 0;
}

static int encode_remote(const struct qp *qp, const struct ibv_send_wr *wr, struct wqe *wqe)
{
	if (opcode_fetches(wqe->opcode) && wr->send_flags & IBV_SEND_INLINE)
		return fail(EINVAL, "an RDMA read or an atomic cannot be inline");
	if (opcode_fetches(wqe->opcode) && qp->attr.max_rd_atomic == 0 && qp->state != IBV_QPS_ERR)
		return fail(EINVAL,
			    "an RDMA read or an atomic needs a QP whose max_rd_atomic is not 0");
	wqe->target = wr->qp_type.xrc.remote_srqn & QPN_MASK;
	wqe->remote_address = wr->wr.rdma.remote_addr;
	wqe->rkey = wr->wr.rdma.rkey;
	if (!opcode_is_atomic(wqe->opcode) && wqe->opcode != IBV_WR_ATOMIC_WRITE)
		return 0;
	if (wqe->length < ATOMIC_SIZE)
		wqe->fault = IBV_WC_LOC_LEN_ERR;
	if (wqe->length > ATOMIC_SIZE && instrument_is_on(INSTRUMENT_CHECK))
		finding(FINDING_ATOMIC_LENGTH,
			"QP %#x: the %s has a buffer of %u bytes, and an adapter takes exactly 8",
			qp->sq.qpn, opcode_phrase(wqe->opcode), wqe->length);
	wqe->length = ATOMIC_SIZE;
	if (opcode_is_atomic(wqe->opcode)) {
		wqe->rkey = wr->wr.atomic.rkey;
		wqe->operands[0] = wr->wr.atomic.compare_add;
		wqe->operands[1] = wr->wr.atomic.swap;
	}
	return 0;
}

static int encode_flush(const struct ibv_send_wr *wr, struct wqe *wqe)
{
	if (!(wr->send_flags & SEND_FROM_BUILDER))
		return fail(EINVAL, "a FLUSH is posted by ibv_wr_flush");
	wqe->remote_address = wr->wr.atomic.remote_addr;
	wqe->rkey = wr->wr.atomic.rkey;
	wqe->operands[0] = wr->wr.atomic.compare_add;
	wqe->target = 0;
	wqe->sge_count = 0;
	return 0;
}

NOINLINE static int encode_any(const struct qp *qp, const struct ibv_send_wr *wr, struct wqe *wqe)
{
	if ((unsigned)wr->opcode >= ARRAY_SIZE(operations) || !operations[wr->opcode].types)
		return fail(EOPNOTSUPP, "the device does not offer opcode %d", wr->opcode);
	if (!(operations[wr->opcode].types & 1U << qp->ibv.qp_type))
		return fail(EINVAL, "a %s QP has no %s", qp_type_name(qp->ibv.qp_type),
			    opcode_phrase(wr->opcode));
	wqe->immediate = wr->imm_data;
	wqe->length = 0;
	if (wr->opcode == IBV_WR_BIND_MW)
		return window_encode_bind(qp, wr, wqe);
	if (wr->opcode == OPCODE_FLUSH)
		return encode_flush(wr, wqe);
	if (wr->opcode == IBV_WR_LOCAL_INV)
		return 0;

	int ret = encode_bytes(qp, wr, wqe);

	if (ret)
		return ret;
	return qp->ibv.qp_type == IBV_QPT_UD ? encode_datagram(qp, wr, wqe)
					     : encode_remote(qp, wr, wqe);
}

bool wqe_is_plain_send(const struct qp *qp, const struct ibv_send_wr *wr)
{
	return wr->opcode == IBV_WR_SEND && wr->num_sge == 1 && sq_has_one_peer(&qp->sq) &&
	       wr->sg_list->length <=
		       (wr->send_flags & IBV_SEND_INLINE ? qp->cap.max_inline_data : MAX_MESSAGE);
}

static void encode_start(const struct qp *qp, const struct ibv_send_wr *wr, struct wqe *wqe)
{
	wqe->wr_id = wr->wr_id;
	wqe->opcode = (uint8_t)wr->opcode;
	wqe->flags = (uint8_t)((wr->send_flags & SEND_FLAGS) | qp->forced_flags);
	wqe->sge_count = 1;
	wqe->fault = IBV_WC_SUCCESS;
}

void wqe_encode_plain_send(const struct qp *qp, const struct ibv_send_wr *wr, struct wqe *wqe)
{
	encode_start(qp, wr, wqe);
	wqe->length = wr->sg_list->length;
	if (wr->send_flags & IBV_SEND_INLINE) {
		copy_bytes(wqe->sge, pointer_from(wr->sg_list->addr), wqe->length);
		return;
	}
	wqe->sge[0].addr = wr->sg_list->addr;
	wqe->sge[0].length = wqe->length;
	wqe->sge[0].lkey = wr->sg_list->lkey;
}

int wqe_encode(const struct qp *qp, const struct ibv_send_wr *wr, struct wqe *wqe)
{
	if (likely(wqe_is_plain_send(qp, wr))) {
		wqe_encode_plain_send(qp, wr, wqe);
		return 0;
	}
	encode_start(qp, wr, wqe);
	return encode_any(qp, wr, wqe);
}
