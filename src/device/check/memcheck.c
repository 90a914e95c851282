/*
 * Under valgrind. An adapter carries bytes that were never set, such as padding, without a word.
 * Here they would be reported in a checksum or a system call, and would taint the ring for what
 * the peer puts there next. So what leaves counts as defined. What arrives is defined by our own
 * copy, since peers make no direct ones.
 */
#include "device/check/check.h"
#include "util/valgrind.h"

COLD void memcheck_posted_wqe(const struct qp *qp, const struct wqe *wqe)
{
	const struct sge_list list = wqe_sges(&qp->sq, wqe);
	struct iovec pieces[SGE_MAX];

	if (wqe_is_local(wqe) || opcode_fetches(wqe->opcode))
		return;
	if (wqe->flags & IBV_SEND_INLINE) {
		VALGRIND_MAKE_MEM_DEFINED(wqe->sge, wqe->length);
		return;
	}
	for (int i = sge_resolve(&list, 0, 0, wqe->length, pieces); i-- > 0;)
		VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(pieces[i].iov_base, pieces[i].iov_len);
}

COLD void memcheck_fetched_range(const struct qp *qp, struct keyed_range range)
{
	uint64_t address;

	if (region_resolve_remote(qp->sq.rights, qp->sq.qpn, qp->sq.pd, 0, range, &address))
		VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(pointer_from(address), range.length);
}
