/* Making the QPs of a connection. */
#include "msg/transport/verbs/nic.h"

#include "util/error.h"
#include "util/number.h"

static int initialise(struct nic *nic, struct ibv_qp *qp, enum lane_kind kind)
{
	const unsigned remote_access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.pkey_index = nic->pkey_index,
		.port_num = nic->port,
		.qp_access_flags = kind == LANE_BULK ? remote_access : 0,
	};
	int ret = nic->verbs->modify_qp(
		qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);

	return ret ? nic_fail(nic, ret, "initialise a QP") : 0;
}

struct ibv_qp *nic_initialise_qp(struct nic *nic, struct ibv_qp *qp, enum lane_kind kind,
				 const struct ibv_qp_cap *asked, const struct ibv_qp_cap *granted)
{
	const bool too_small = granted->max_send_wr < asked->max_send_wr ||
			       granted->max_send_sge < min_u32(asked->max_send_sge, 1) ||
			       granted->max_inline_data < asked->max_inline_data;
	const int ret = too_small ? nic_fail(nic, ENOSPC, "create a large enough QP")
				  : initialise(nic, qp, kind);

	if (ret == 0)
		return qp;
	nic->verbs->destroy_qp(qp);
	errno = -ret;
	return NULL;
}

struct ibv_qp *nic_create_qp(struct nic *nic, enum lane_kind kind, uint32_t depth,
			     uint32_t *sge_count)
{
	uint32_t device_sges =
		min_u32((uint32_t)nic->limits.max_sge, (uint32_t)nic->limits.max_sge_rd);
	uint32_t inline_bytes = kind == LANE_CONTROL ? FRAME_HEADER : 0;
	struct ibv_qp_init_attr init = {
		.send_cq = nic->cq,
		.recv_cq = nic->cq,
		.srq = nic->srq,
		.cap = { .max_send_wr = depth,
			 .max_send_sge = max_u32(1, min_u32(*sge_count, device_sges)),
			 .max_inline_data = inline_bytes },
		.qp_type = IBV_QPT_RC,
	};
	const struct ibv_qp_cap asked = init.cap;
	struct ibv_qp *qp;

	do /* an adapter's queues are locked memory too */
		qp = nic->verbs->create_qp(nic->pd, &init);
	while (!qp && errno == ENOMEM && caches_flush());
	if (!qp) {
		nic_fail(nic, errno, "create a QP");
		return NULL;
	}
	*sge_count = min_u32(asked.max_send_sge, init.cap.max_send_sge);
	return nic_initialise_qp(nic, qp, kind, &asked, &init.cap);
}
