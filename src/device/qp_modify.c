/* ibv_modify_qp: which changes are legal, with which attributes. A refused one alters nothing. */
#include "device/qp.h"

#include <arpa/inet.h>

enum {
	STATE_COUNT = IBV_QPS_ERR + 1,
	AT_INIT = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
	AT_RTR = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	RETRIES = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	IN_RTS = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER | IBV_QP_ALT_PATH |
		 IBV_QP_PATH_MIG_STATE,
	IN_SQD = AT_INIT | RETRIES | IBV_QP_AV | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER |
		 IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE,
	KNOWN_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		       IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND | IBV_ACCESS_OPTIONAL_RANGE,
};

/* Besides these, any state may go to RESET or ERR, with no attributes. */
static const struct transition {
	bool legal;
	int required, optional;
} transitions[STATE_COUNT][STATE_COUNT] = {
	[IBV_QPS_RESET][IBV_QPS_INIT] = { true, AT_INIT, 0 },
	[IBV_QPS_INIT][IBV_QPS_INIT] = { true, 0, AT_INIT },
	[IBV_QPS_INIT][IBV_QPS_RTR] = { true, AT_RTR,
					IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_ALT_PATH },
	[IBV_QPS_RTR][IBV_QPS_RTS] = { true, RETRIES | IBV_QP_SQ_PSN, IN_RTS },
	[IBV_QPS_RTS][IBV_QPS_RTS] = { true, 0, IN_RTS },
	[IBV_QPS_RTS][IBV_QPS_SQD] = { true, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY },
	[IBV_QPS_SQD][IBV_QPS_RTS] = { true, 0, IN_RTS },
	[IBV_QPS_SQD][IBV_QPS_SQD] = { true, 0, IN_SQD },
};

static const char *const state_names[STATE_COUNT] = { "RESET", "INIT", "RTR", "RTS",
						      "SQD",   "SQE",  "ERR" };

/* A member of struct ibv_qp_attr. With `most` 0, it is checked elsewhere or takes any value. */
struct attribute {
	const char *name;
	size_t offset, size;
	int bit;
	uint32_t least, most;
};

#define ATTRIBUTE(bit, member, least, most) \
	{ \
#bit, offsetof(struct ibv_qp_attr, member), \
			sizeof(((struct ibv_qp_attr *)NULL)->member), bit, least, most \
	}

static const struct attribute attributes[] = {
	ATTRIBUTE(IBV_QP_CUR_STATE, cur_qp_state, 0, 0),
	ATTRIBUTE(IBV_QP_EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify, 0, 0),
	ATTRIBUTE(IBV_QP_ACCESS_FLAGS, qp_access_flags, 0, 0),
	ATTRIBUTE(IBV_QP_PKEY_INDEX, pkey_index, 0, 0),
	ATTRIBUTE(IBV_QP_PORT, port_num, PORT_NUMBER, PORT_NUMBER),
	ATTRIBUTE(IBV_QP_QKEY, qkey, 0, 0),
	ATTRIBUTE(IBV_QP_AV, ah_attr, 0, 0),
	ATTRIBUTE(IBV_QP_PATH_MTU, path_mtu, IBV_MTU_256, IBV_MTU_4096),
	ATTRIBUTE(IBV_QP_TIMEOUT, timeout, 0, 31),
	ATTRIBUTE(IBV_QP_RETRY_CNT, retry_cnt, 0, 7),
	ATTRIBUTE(IBV_QP_RNR_RETRY, rnr_retry, 0, 7),
	ATTRIBUTE(IBV_QP_RQ_PSN, rq_psn, 0, 0),
	ATTRIBUTE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic, 0, MAX_READ_DEPTH),
	ATTRIBUTE(IBV_QP_ALT_PATH, alt_ah_attr, 0, 0),
	ATTRIBUTE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer, 0, 31),
	ATTRIBUTE(IBV_QP_SQ_PSN, sq_psn, 0, 0),
	ATTRIBUTE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, 0, MAX_READ_DEPTH),
	ATTRIBUTE(IBV_QP_PATH_MIG_STATE, path_mig_state, 0, 0),
	ATTRIBUTE(IBV_QP_CAP, cap, 0, 0),
	ATTRIBUTE(IBV_QP_DEST_QPN, dest_qp_num, 0, QPN_MASK),
};

static const char *first_name(int mask)
{
	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++)
		if (mask & attributes[i].bit)
			return attributes[i].name;
	return "an unknown attribute";
}

static int check_transition(enum ibv_qp_state from, enum ibv_qp_state to, int mask)
{
	if ((unsigned)to >= STATE_COUNT)
		return fail(EINVAL, "%d is not a QP state", to);

	const struct transition *rule = &transitions[from][to];
	int missing = rule->required & ~mask;
	int extra = mask & ~(rule->required | rule->optional | IBV_QP_STATE);

	if (!rule->legal && to != IBV_QPS_RESET && to != IBV_QPS_ERR)
		return fail(EINVAL, "a QP cannot go from %s to %s", state_names[from],
			    state_names[to]);
	if (missing || extra)
		return fail(EINVAL, "%s to %s %s %s", state_names[from], state_names[to],
			    missing ? "needs" : "does not take",
			    first_name(missing ? missing : extra));
	return 0;
}

static int check_ranges(const struct ibv_qp_attr *attr, int mask)
{
	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++) {
		const struct attribute *each = &attributes[i];
		const uint8_t *member = (const uint8_t *)attr + each->offset;
		uint32_t value = *member;

		if (!(mask & each->bit) || each->most == 0)
			continue;
		if (each->size == sizeof(value))
			memcpy(&value, member, sizeof(value));
		if (value < each->least || value > each->most)
			return fail(EINVAL, "%s is %u, and must be from %u to %u", each->name,
				    value, each->least, each->most);
	}
	return 0;
}

/* Hardware wants a GRH on an Ethernet port. Without one, the peer can only be on this host. */
static int check_address(const struct context *context, const struct ibv_ah_attr *address)
{
	char text[INET6_ADDRSTRLEN];

	if (address->port_num != PORT_NUMBER)
		return fail(EINVAL, "the address names port %u, and the device has only port %d",
			    address->port_num, PORT_NUMBER);
	if (!address->is_global)
		return 0;
	if (address->grh.sgid_index >= context->gids.count)
		return fail(EINVAL, "source GID index %u is not below %u", address->grh.sgid_index,
			    context->gids.count);
	if (!gid_is_local(&context->gids, &address->grh.dgid))
		return fail(ENETUNREACH, "GID %s is not on this host",
			    inet_ntop(AF_INET6, address->grh.dgid.raw, text, sizeof(text)));
	return 0;
}

static int check_values(const struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	if (mask & IBV_QP_ALT_PATH ||
	    (mask & IBV_QP_PATH_MIG_STATE && attr->path_mig_state != IBV_MIG_MIGRATED))
		return fail(EOPNOTSUPP, "the device has no alternate paths");
	if (mask & IBV_QP_CUR_STATE && attr->cur_qp_state != qp->state)
		return fail(EINVAL, "the QP is in %s, not in cur_qp_state", state_names[qp->state]);
	if (mask & IBV_QP_ACCESS_FLAGS && attr->qp_access_flags & ~(unsigned)KNOWN_ACCESS)
		return fail(EINVAL, "unknown QP access flags %#x", attr->qp_access_flags);
	if (mask & IBV_QP_PKEY_INDEX && attr->pkey_index != 0)
		return fail(EINVAL, "P_Key index %u is not 0, the only one", attr->pkey_index);

	int ret = check_ranges(attr, mask);

	return ret || !(mask & IBV_QP_AV) ? ret : check_address(qp->context, &attr->ah_attr);
}

static void store_attributes(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++)
		if (mask & attributes[i].bit)
			memcpy((uint8_t *)&qp->attr + attributes[i].offset,
			       (const uint8_t *)attr + attributes[i].offset, attributes[i].size);
	if (mask & IBV_QP_RQ_PSN)
		qp->expected_psn = qp->attr.rq_psn &= PSN_MASK;
	if (mask & IBV_QP_SQ_PSN)
		qp->flow.psn = qp->attr.sq_psn &= PSN_MASK;
}

static void enter(struct qp *qp, enum ibv_qp_state to, int mask)
{
	enum ibv_qp_state from = qp->state;

	qp->state = to;
	qp_publish_rights(qp);
	if (to == IBV_QPS_RTS) {
		qp->established = true;
		qp->draining = false;
		requester_run(qp);
	} else if (to == IBV_QPS_SQD && from == IBV_QPS_RTS) {
		if (!(mask & IBV_QP_EN_SQD_ASYNC_NOTIFY))
			qp->attr.en_sqd_async_notify = 0;
		requester_drain(qp);
	}
}

static int modify(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : qp->state;
	int ret = check_transition(qp->state, to, mask);

	if (ret == 0)
		ret = check_values(qp, attr, mask);
	if (ret == 0 && to == IBV_QPS_RTR) {
		qp->flow.peer_qpn = attr->dest_qp_num;
		ret = link_connect(qp->context->link, &qp->flow);
	}
	if (ret)
		return ret;
	store_attributes(qp, attr, mask);
	if (to == IBV_QPS_ERR) { /* work that has finished is not flushed */
		link_collect(&qp->flow);
		engine_nudge(qp->context);
	}
	if (to == IBV_QPS_RESET)
		qp_reset(qp);
	else if (to == IBV_QPS_ERR)
		qp_enter_error(qp);
	else
		enter(qp, to, mask);
	if (mask & IBV_QP_STATE)
		qp->ibv.state = to;
	return 0;
}

int qp_modify(struct ibv_qp *ibv_qp, struct ibv_qp_attr *attr, int mask)
{
	struct qp *qp = qp_of(ibv_qp);

	if (!context_enter(qp->context))
		return EIO;
	return context_leave_with(qp->context, modify(qp, attr, mask));
}
