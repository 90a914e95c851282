/* An adapter reads a send buffer whenever it likes, until the work has completed. */
#include "device/check/check.h"
#include "diagnose/finding.h"
#include "diagnose/terms.h"

#include <inttypes.h>
#include <isa-l/crc.h>

static bool has_local_buffer(const struct work *work)
{
	return !work_is_local(work) && !(work->flags & IBV_SEND_INLINE) && work->length > 0;
}

static bool reads_buffer(const struct work *work)
{
	return has_local_buffer(work) && !work_fetches(work->opcode);
}

/* False if a key is dead. */
static bool digest_of(const struct qp *qp, const struct work *work, uint32_t *digest)
{
	const struct sge_list list = work_sges(&qp->flow, work);
	struct iovec pieces[SGE_MAX];
	const int count = sge_resolve(&list, 0, 0, work->length, pieces);

	*digest = 0;
	for (int i = 0; i < count; i++)
		*digest = crc32_gzip_refl(*digest, pieces[i].iov_base, pieces[i].iov_len);
	return count >= 0;
}

static bool buffers_overlap(const struct work *a, const struct work *b)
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
static bool check_fence(struct ledger *ledger, const struct work *work)
{
	const struct qp *qp = ledger->qp;
	bool is_fenced = work->flags & IBV_SEND_FENCE;

	for (uint32_t position = qp->posted; position != ledger->guarded; position--) {
		const struct work *earlier = flow_work(&qp->flow, position - 1);

		if (has_local_buffer(earlier) && work_fetches(earlier->opcode) &&
		    buffers_overlap(earlier, work)) {
			if (!is_fenced)
				finding(FINDING_FENCE,
					"QP %#x: the %s with wr_id %" PRIu64
					" takes its bytes from "
					"an unfinished %s, and needs IBV_SEND_FENCE",
					qp->flow.qpn, opcode_phrase(work->opcode), work->wr_id,
					opcode_phrase(earlier->opcode));
			return true;
		}
		is_fenced |= earlier->flags & IBV_SEND_FENCE;
	}
	return false;
}

COLD void check_posted_work(struct ledger *ledger, struct work *work)
{
	struct qp *qp = ledger->qp;

	if (serial_before(ledger->guarded, qp->freed)) /* after a flush */
		ledger->guarded = qp->freed;
	check_agreement(qp, work);
	if (has_local_buffer(work) &&
	    !check_list(qp, work_sges(&qp->flow, work), opcode_phrase(work->opcode)))
		work->fault = IBV_WC_LOC_PROT_ERR;
	if (reads_buffer(work) && !check_fence(ledger, work) &&
	    digest_of(qp, work, &ledger_entry(ledger, qp->posted)->digest))
		work->flags |= WORK_GUARDED;
}

static void verify(struct ledger *ledger, uint32_t position)
{
	struct qp *qp = ledger->qp;
	const struct work *work = flow_work(&qp->flow, position);
	uint32_t digest;

	if (!(work->flags & WORK_GUARDED) ||
	    !check_list(qp, work_sges(&qp->flow, work), opcode_phrase(work->opcode)))
		return;

	const bool is_registered = digest_of(qp, work, &digest);

	if (!is_registered || digest != ledger_entry(ledger, position)->digest)
		finding(FINDING_BUFFER_REUSE,
			"QP %#x: the buffer of the %s with wr_id %" PRIu64 " (%u bytes at %#" PRIx64
			") %s before its completion was polled",
			qp->flow.qpn, opcode_phrase(work->opcode), work->wr_id, work->length,
			(uint64_t)work->sge[0].addr,
			is_registered ? "changed" : "was deregistered");
}

static void release(struct qp *qp, uint32_t end)
{
	struct ledger *ledger = qp->ledger;

	for (; ledger && serial_before(ledger->guarded, end); ledger->guarded++)
		if (qp->state < IBV_QPS_SQE) /* a program may do as it likes after a flush */
			verify(ledger, ledger->guarded);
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
