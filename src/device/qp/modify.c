/* ibv_modify_qp: which changes are legal, with which attributes. A refused one alters nothing. */
#include "device/check/check.h"
#include "device/explain/cause.h"
#include "device/port/address.h"
#include "device/qp/qp.h"
#include "device/qp/state.h"
#include "device/receive/xrc.h"
#include "device/send/requester.h"
#include "diagnose/terms.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	STATE_COUNT = IBV_QPS_ERR + 1,
	RIGHTS = IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY,
	AT_INIT = IBV_QP_PKEY_INDEX | IBV_QP_PORT | RIGHTS,
	AT_RTR = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	RETRIES = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	IN_RTS = IBV_QP_CUR_STATE | RIGHTS | IBV_QP_MIN_RNR_TIMER | IBV_QP_ALT_PATH |
		 IBV_QP_PATH_MIG_STATE,
	IN_SQD = AT_INIT | RETRIES | IBV_QP_AV | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER |
		 IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE,
	OF_RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	OF_REQUESTER = RETRIES & ~IBV_QP_TIMEOUT,
	OF_CONNECTION =
		AT_RTR | RETRIES | IBV_QP_ACCESS_FLAGS | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE,
};

/* The legal transitions. Besides these, any state may go to RESET or ERR, with no attributes. */
static const struct transition {
	bool legal;
	int required, optional;
} transitions[STATE_COUNT][STATE_COUNT] = {
	[IBV_QPS_RESET][IBV_QPS_INIT] = { true, AT_INIT, 0 },
	[IBV_QPS_INIT][IBV_QPS_INIT] = { true, 0, AT_INIT },
	[IBV_QPS_INIT][IBV_QPS_RTR] = { true, AT_RTR,
					RIGHTS | IBV_QP_PKEY_INDEX | IBV_QP_ALT_PATH },
	[IBV_QPS_RTR][IBV_QPS_RTS] = { true, RETRIES | IBV_QP_SQ_PSN, IN_RTS },
	[IBV_QPS_RTS][IBV_QPS_RTS] = { true, 0, IN_RTS },
	[IBV_QPS_RTS][IBV_QPS_SQD] = { true, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY },
	[IBV_QPS_SQD][IBV_QPS_RTS] = { true, 0, IN_RTS },
	[IBV_QPS_SQD][IBV_QPS_SQD] = { true, 0, IN_SQD },
	[IBV_QPS_SQE][IBV_QPS_RTS] = { true, 0, IBV_QP_CUR_STATE | RIGHTS },
};

/*
 * The attributes that each type of QP lacks. As in Linux, an XRC QP ignores those of the other
 * half.
 */
static const struct type_rule {
	int lacks, ignores;
} type_rules[] = {
	[IBV_QPT_RC] = { IBV_QP_QKEY, 0 },
	[IBV_QPT_UC] = { IBV_QP_QKEY | RETRIES | OF_RESPONDER, 0 },
	[IBV_QPT_UD] = { OF_CONNECTION, 0 },
	[IBV_QPT_XRC_SEND] = { IBV_QP_QKEY | OF_RESPONDER, OF_RESPONDER },
	[IBV_QPT_XRC_RECV] = { IBV_QP_QKEY | OF_REQUESTER, OF_REQUESTER },
};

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

static struct phrase names_of(int mask)
{
	struct phrase names = { "" };

	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++)
		if (mask & attributes[i].bit)
			names = phrase_of("%s%s%s", names.text, *names.text ? ", " : "",
					  attributes[i].name);
	return *names.text ? names : phrase_of("the unknown attributes %#x", (unsigned)mask);
}

static int check_transition(enum ibv_qp_state from, enum ibv_qp_state to, int mask, int lacking)
{
	if ((unsigned)to >= STATE_COUNT)
		return fail(EINVAL, "%d is not a QP state", to);

	const struct transition *rule = &transitions[from][to];
	int missing = rule->required & ~lacking & ~mask;
	int extra = mask & (lacking | ~(rule->required | rule->optional | IBV_QP_STATE));

	if (!rule->legal && to != IBV_QPS_RESET && to != IBV_QPS_ERR)
		return fail(EINVAL, "a QP cannot go from %s to %s", qp_state_name(from),
			    qp_state_name(to));
	if (missing || extra)
		return fail(EINVAL, "%s to %s %s %s", qp_state_name(from), qp_state_name(to),
			    missing ? "needs" : "does not take",
			    names_of(missing ? missing : extra).text);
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

static int check_values(const struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	if (mask & IBV_QP_ALT_PATH ||
	    (mask & IBV_QP_PATH_MIG_STATE && attr->path_mig_state != IBV_MIG_MIGRATED))
		return fail(EOPNOTSUPP, "the device has no alternate paths");
	if (mask & IBV_QP_CUR_STATE && attr->cur_qp_state != qp->state)
		return fail(EINVAL, "the QP is in %s, not in cur_qp_state",
			    qp_state_name(qp->state));
	if (mask & IBV_QP_PKEY_INDEX && attr->pkey_index != 0)
		return fail(EINVAL, "P_Key index %u is not 0, the only one", attr->pkey_index);
	if (mask & IBV_QP_AV && attr->ah_attr.is_global &&
	    gid_is_multicast(&attr->ah_attr.grh.dgid))
		return fail(EINVAL, "a QP cannot be connected to a multicast GID");

	if (mask & IBV_QP_AV && qp->state == IBV_QPS_SQD && attr->ah_attr.is_global &&
	    !gid_equals(&attr->ah_attr.grh.dgid, &qp->attr.ah_attr.grh.dgid) &&
	    (qp->sq.roce || !gid_is_local(&qp->context->gids, &attr->ah_attr.grh.dgid)))
		return fail(EOPNOTSUPP, "a connected QP cannot be moved to another host");

	int ret = check_ranges(attr, mask);

	return ret || !(mask & IBV_QP_AV) ? ret : address_check(qp->context, &attr->ah_attr);
}

static void store_attributes(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++)
		if (mask & attributes[i].bit)
			memcpy((uint8_t *)&qp->attr + attributes[i].offset,
			       (const uint8_t *)attr + attributes[i].offset, attributes[i].size);
	qp->sq.read_depth = qp->attr.max_rd_atomic;
	if (mask & IBV_QP_RQ_PSN)
		qp->expected_psn = qp->attr.rq_psn &= PSN_MASK;
	if (mask & IBV_QP_SQ_PSN) {
		qp->sq.psn = qp->attr.sq_psn &= PSN_MASK;
		qp->sq.opening = opening_of(qp->sq.transport, qp->sq.psn);
	}
}

static void enter(struct qp *qp, enum ibv_qp_state to, int mask)
{
	enum ibv_qp_state from = qp->state;

	qp->state = to;
	qp->established |= to == IBV_QPS_RTS;
	qp_publish_rights(qp);
	if (to == IBV_QPS_RTS) {
		qp->draining = false;
		free(qp->failure); /* that took it to SQE */
		qp->failure = NULL;
		requester_run(qp);
	} else if (to == IBV_QPS_SQD && from == IBV_QPS_RTS) {
		if (!(mask & IBV_QP_EN_SQD_ASYNC_NOTIFY))
			qp->attr.en_sqd_async_notify = 0;
		requester_drain(qp);
	}
}

static void change_state(struct qp *qp, enum ibv_qp_state to, int mask)
{
	if (qp->target) { /* only a handle: the work is its proxies' */
		qp->state = to;
		xrc_save(qp);
	} else if (to == IBV_QPS_RESET) {
		qp_reset(qp);
	} else if (to == IBV_QPS_ERR) {
		qp_break(qp, false);
	} else {
		enter(qp, to, mask);
	}
}

static int connect_qp(struct qp *qp, const struct ibv_qp_attr *attr)
{
	static _Atomic uint32_t connected_qps;
	const bool is_ud = qp->ibv.qp_type == IBV_QPT_UD;
	struct route route = { 0 };
	int ret = is_ud ? link_listen(qp->shard->link)
			: address_resolve(qp->shard, &attr->ah_attr, mtu_bytes(attr->path_mtu),
					  &route);

	if (ret)
		return ret;
	if (qp->target) {
		xrc_set_route(qp, &route, attr);
		return 0;
	}
	qp->ordinal = connected_qps++;
	qp->sq.peer_qpn = is_ud ? 0 : attr->dest_qp_num;
	return link_connect(qp->shard->link, &qp->sq, &route, is_ud ? 0 : attr->rq_psn);
}

static int modify(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	const struct type_rule *rule = &type_rules[qp->ibv.qp_type];

	if (qp->target)
		xrc_load(qp);
	mask &= ~rule->ignores;

	enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : qp->state;
	int ret = check_transition(qp->state, to, mask, rule->lacks);

	if (ret == 0)
		ret = check_values(qp, attr, mask);
	if (ret == 0 && to == IBV_QPS_RTR)
		ret = connect_qp(qp, attr);
	if (ret)
		return ret;
	if (instrument_is_on(INSTRUMENT_CHECK))
		check_attributes(qp, attr, mask);
	store_attributes(qp, attr, mask);
	change_state(qp, to, mask);
	if (mask & IBV_QP_STATE)
		qp->ibv.state = to;
	return 0;
}

/* A connection that has been made must not need descriptors later, when there may be none. */
static struct shard *await_answer(struct qp *qp, struct shard *leader)
{
	const struct timespec nap = clock_timespec(10 * MICROSECOND);

	while (link_expects_answer(&qp->sq)) {
		shard_leave(leader);
		/* A raw system call: the function in libc is a cancellation point. */
		syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &nap, NULL);
		leader = shard_enter(&qp->shard->ref);
	}
	return leader;
}

int qp_modify(struct ibv_qp *ibv_qp, struct ibv_qp_attr *attr, int mask)
{
	struct qp *qp = qp_of(ibv_qp);
	struct shard *leader = shard_enter(&qp->shard->ref);

	if (!leader)
		return EIO;

	const int ret = modify(qp, attr, mask);

	if (ret == 0 && qp->state == IBV_QPS_RTR)
		leader = await_answer(qp, leader);
	return shard_leave_with(leader, ret);
}
