/* Attributes that this device lets pass, and a RoCE adapter does not. */
#include "device/check/check.h"
#include "device/port/address.h"
#include "diagnose/finding.h"
#include "diagnose/terms.h"

#include <unistd.h>

#define PRIVILEGED_QKEY (UINT32_C(1) << 31)

COLD void check_attributes(const struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	if (mask & IBV_QP_QKEY && attr->qkey & PRIVILEGED_QKEY && geteuid() != 0)
		finding(FINDING_QKEY,
			"QP %#x: Q_Key %#x has its top bit set, which Linux allows only with "
			"CAP_NET_RAW",
			qp->sq.qpn, attr->qkey);
	if (!(mask & IBV_QP_AV))
		return;

	const struct ip_info ip = address_ip_info(qp->context, &attr->ah_attr);

	if (!attr->ah_attr.is_global)
		finding(FINDING_GRH,
			"QP %#x: its address has no GRH (is_global), which a RoCE adapter refuses",
			qp->sq.qpn);
	else if (gid_is_ipv4(&ip.source) != gid_is_ipv4(&ip.destination))
		finding(FINDING_IP_VERSION,
			"QP %#x: its GIDs, %s and %s, are of different IP versions", qp->sq.qpn,
			gid_text(&ip.source).text, gid_text(&ip.destination).text);
}

COLD void check_agreement(const struct qp *qp, const struct wqe *wqe)
{
	struct link_view view;

	link_view(&qp->sq, &view);
	if (!view.qp || load_acquire(&view.qp->epoch) == 0 || wqe_is_local(wqe))
		return;

	const uint32_t terms = load_relaxed(&view.qp->terms);
	const uint32_t ours = mtu_bytes(qp->attr.path_mtu),
		       theirs = mtu_bytes(terms & TERMS_MTU_MASK);
	const uint32_t depth = terms >> TERMS_READ_DEPTH_SHIFT;

	if (ours != theirs && wqe->length > min_u32(ours, theirs))
		finding(FINDING_PATH_MTU,
			"QP %#x: its path MTU is %u and that of QP %#x is %u, so on an adapter "
			"the %s of %u bytes fails",
			qp->sq.qpn, ours, qp->sq.peer_qpn, theirs, opcode_phrase(wqe->opcode),
			wqe->length);
	if (opcode_fetches(wqe->opcode) && depth > 0 && qp->attr.max_rd_atomic > depth)
		finding(FINDING_READ_DEPTH,
			"QP %#x: its max_rd_atomic, %u, is above the max_dest_rd_atomic of QP %#x, "
			"%u",
			qp->sq.qpn, qp->attr.max_rd_atomic, qp->sq.peer_qpn, depth);
}
