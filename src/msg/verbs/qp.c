/* Making the QPs of a connection. */
#include "msg/verbs/nic.h"

#include "util/error.h"
#include "util/number.h"

static int initialise(struct nic *nic, struct ibv_qp *qp, enum lane_kind kind)
{
	const unsigned remote_access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
				       (nic_has_atomics(nic) ? IBV_ACCESS_REMOTE_ATOMIC : 0);
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = nic->port,
		.qp_access_flags = kind == LANE_BULK ? remote_access : 0,
	};
	int ret = nic->verbs->modify_qp(
		qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);

	return ret ? nic_fail(nic, ret, "initialise a QP") : 0;
}

struct ibv_qp *nic_create_qp(struct nic *nic, enum lane_kind kind, uint32_t depth,
			     uint32_t *sge_count)
{
	uint32_t device_sges =
		min_u32((uint32_t)nic->limits.max_sge, (uint32_t)nic->limits.max_sge_rd);
	uint32_t inline_bytes = kind == LANE_CONTROL ? PACKET_HEADER : 0;
	struct ibv_qp_init_attr init = {
		.send_cq = nic->cq,
		.recv_cq = nic->cq,
		.srq = nic->srq,
		.cap = { .max_send_wr = depth,
			 .max_send_sge = max_u32(1, min_u32(*sge_count, device_sges)),
			 .max_inline_data = inline_bytes },
		.qp_type = IBV_QPT_RC,
	};
	uint32_t sges_asked = init.cap.max_send_sge;
	struct ibv_qp *qp = nic->verbs->create_qp(nic->pd, &init);

	if (!qp) {
		nic_fail(nic, errno, "create a QP");
		return NULL;
	}

	bool too_small = init.cap.max_send_wr < depth || init.cap.max_send_sge < 1 ||
			 init.cap.max_inline_data < inline_bytes;
	int ret = too_small ? nic_fail(nic, ENOSPC, "create a large enough QP")
			    : initialise(nic, qp, kind);

	if (ret) {
		nic->verbs->destroy_qp(qp);
		errno = -ret;
		return NULL;
	}
	*sge_count = min_u32(sges_asked, init.cap.max_send_sge);
	return qp;
}
