/* Making and connecting the QPs of a connection. */
#include "msg/verbs/nic.h"

#include "util/error.h"
#include "util/number.h"

enum {
	ACK_TIMEOUT_CODE = 18, /* about a second */
	RETRIES = 7,
	RNR_RETRIES_FOR_EVER = 7, /* a peer is never given up for not polling */
	RNR_TIMER_CODE = 16,	  /* 2.56 ms */
	HOP_LIMIT = 64,
};

static int initialise(struct nic *nic, struct ibv_qp *qp, enum lane_kind kind)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = nic->port,
		.qp_access_flags =
			kind == LANE_BULK ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE : 0,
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

int nic_connect_qp(struct nic *nic, struct ibv_qp *qp, uint32_t psn, const struct qp_address *peer)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = (enum ibv_mtu)min_u32(nic->address.mtu, peer->mtu),
		.dest_qp_num = peer->qpn,
		.rq_psn = peer->psn,
		.max_dest_rd_atomic = nic->address.read_depth,
		.min_rnr_timer = RNR_TIMER_CODE,
		.ah_attr = { .grh.hop_limit = HOP_LIMIT,
			     .dlid = peer->lid,
			     .is_global = nic->needs_grh,
			     .port_num = nic->port },
		.sq_psn = psn,
		.timeout = ACK_TIMEOUT_CODE,
		.retry_cnt = RETRIES,
		.rnr_retry = RNR_RETRIES_FOR_EVER,
		.max_rd_atomic = (uint8_t)min_u32(nic->address.read_depth, peer->read_depth),
	};

	memcpy(attr.ah_attr.grh.dgid.raw, peer->gid, sizeof(peer->gid));

	int ret = nic->verbs->modify_qp(qp, &attr,
					IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
						IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
						IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);

	if (ret)
		return nic_fail(nic, ret, "connect a QP");
	attr.qp_state = IBV_QPS_RTS;
	ret = nic->verbs->modify_qp(qp, &attr,
				    IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
					    IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					    IBV_QP_MAX_QP_RD_ATOMIC);
	return ret ? nic_fail(nic, ret, "start a QP") : 0;
}
