/* Checks send buffers. An adapter reads one whenever it likes, until its WQE has completed. */
#include "device/check/check.h"
#include "diagnose/finding.h"
#include "diagnose/terms.h"

#include <inttypes.h>
#include <isa-l/crc.h>

static bool has_local_buffer(const struct wqe *wqe)
{
	return !wqe_is_local(wqe) && !(wqe->flags & IBV_SEND_INLINE) && wqe->length > 0;
}

static bool reads_buffer(const struct wqe *wqe)
{
	return has_local_buffer(wqe) && !opcode_fetches(wqe->opcode);
}

/* Returns false if a key of the WQE is dead. */
static bool digest_of(const struct qp *qp, const struct wqe *wqe, uint32_t *digest)
{
	const struct sge_list list = wqe_sges(&qp->sq, wqe);
	struct iovec pieces[SGE_MAX];
	const int count = sge_resolve(&list, 0, 0, wqe->length, pieces);

	*digest = 0;
	for (int i = 0; i < count; i++)
		*digest = crc32_gzip_refl(*digest, pieces[i].iov_base, pieces[i].iov_len);
	return count >= 0;
}

static bool buffers_overlap(const struct wqe *a, const struct wqe *b)
{
	for (const struct ibv_sge *one = a->sge; one < a->sge + a->sge_count; one++)
		for (const struct ibv_sge *other = b->sge; other < b->sge + b->sge_count; other++)
			if (one->addr < other->addr + other->length &&
			    other->addr < one->addr + one->length)
				return true;
	return false;
}

/* Returns whether an earlier read or atomic, whose end the program has not seen, fills the buffer.
 */
static bool check_fence(struct qp_trace *trace, const struct wqe *wqe)
{
	const struct qp *qp = trace->qp;
	bool is_fenced = wqe->flags & IBV_SEND_FENCE;

	for (uint32_t position = qp->posted; position != trace->guarded; position--) {
		const struct wqe *earlier = sq_wqe(&qp->sq, position - 1);

		if (has_local_buffer(earlier) && opcode_fetches(earlier->opcode) &&
		    buffers_overlap(earlier, wqe)) {
			if (!is_fenced)
				finding(FINDING_FENCE,
					"QP %#x: the %s with wr_id %" PRIu64
					" takes its bytes from "
					"an unfinished %s, and needs IBV_SEND_FENCE",
					qp->sq.qpn, opcode_phrase(wqe->opcode), wqe->wr_id,
					opcode_phrase(earlier->opcode));
			return true;
		}
		is_fenced |= earlier->flags & IBV_SEND_FENCE;
	}
	return false;
}

COLD void check_posted_wqe(struct qp_trace *trace, struct wqe *wqe)
{
	struct qp *qp = trace->qp;

	if (serial_before(trace->guarded, qp->freed)) /* after a flush */
		trace->guarded = qp->freed;
	check_agreement(qp, wqe);
	if (has_local_buffer(wqe) &&
	    !check_list(qp, wqe_sges(&qp->sq, wqe), opcode_phrase(wqe->opcode)))
		wqe->fault = IBV_WC_LOC_PROT_ERR;
	if (reads_buffer(wqe) && !check_fence(trace, wqe) &&
	    digest_of(qp, wqe, &qp_trace_entry(trace, qp->posted)->digest))
		wqe->flags |= WQE_GUARDED;
}

static void verify(struct qp_trace *trace, uint32_t position)
{
	struct qp *qp = trace->qp;
	const struct wqe *wqe = sq_wqe(&qp->sq, position);
	uint32_t digest;

	if (!(wqe->flags & WQE_GUARDED) ||
	    !check_list(qp, wqe_sges(&qp->sq, wqe), opcode_phrase(wqe->opcode)))
		return;

	const bool is_registered = digest_of(qp, wqe, &digest);

	if (!is_registered || digest != qp_trace_entry(trace, position)->digest)
		finding(FINDING_BUFFER_REUSE,
			"QP %#x: the buffer of the %s with wr_id %" PRIu64 " (%u bytes at %#" PRIx64
			") %s before its completion was polled",
			qp->sq.qpn, opcode_phrase(wqe->opcode), wqe->wr_id, wqe->length,
			(uint64_t)wqe->sge[0].addr, is_registered ? "changed" : "was deregistered");
}

static void release(struct qp *qp, uint32_t end)
{
	struct qp_trace *trace = qp->trace;

	for (; trace && serial_before(trace->guarded, end); trace->guarded++)
		if (qp->state < IBV_QPS_SQE) /* a program may do as it likes after a flush */
			verify(trace, trace->guarded);
}

COLD void check_completions(struct shard *leader, const struct ibv_wc *wc, int count)
{
	for (int i = 0; i < count; i++) {
		for_each_merged(shard, leader) {
			struct qp *qp = shard_find_qp(shard, wc[i].qp_num);

			if (qp)
				release(qp, qp->freed);
		}
	}
}

COLD void check_before_arrival(struct qp *qp)
{
	release(qp, qp->posted);
}
