#include "device/receive/datagram.h"

#include "device/explain/explain.h"
#include "device/port/address.h"
#include "device/receive/responder.h"
#include "diagnose/fault/rules.h"
#include "diagnose/log.h"
#include "diagnose/terms.h"
#include "link/interface/upcalls.h"

#include <stdlib.h>

/* In `sl`, where adapters put the kind of RoCE packet and UCX looks for it. */
enum { PACKET_ROCE_V2_IPV6 = 1, PACKET_ROCE_V2_IPV4 = 2 };

struct multicast_group {
	struct object object;
	struct shard *shard; /* each joins for its own QPs */
	union ibv_gid gid;
	uint32_t qp_count;
	struct qp *qps[MAX_GROUP_QPS];
};

static struct multicast_group *find_group(struct shard *shard, const union ibv_gid *gid)
{
	list_for_each(struct multicast_group, group, &shard->context->sets[OBJECT_GROUP].objects,
		      object.node)
		if (group->shard == shard && memcmp(&group->gid, gid, sizeof(*gid)) == 0)
			return group;
	return NULL;
}

/* The QP's place in the group, or the group's count if it is no member. */
static uint32_t index_in(const struct multicast_group *group, const struct qp *qp)
{
	uint32_t index = 0;

	while (index < group->qp_count && group->qps[index] != qp)
		index++;
	return index;
}

static struct multicast_group *join(struct shard *shard, const union ibv_gid *gid)
{
	if (context_check_room(shard->context, OBJECT_GROUP, MAX_GROUPS))
		return NULL;

	struct multicast_group *group = calloc(1, sizeof(*group));

	if (!group)
		return fail_null(ENOMEM, "no memory for a multicast group");
	if (link_join(shard->link, gid)) {
		free(group);
		return NULL;
	}
	group->gid = *gid;
	group->shard = shard;
	context_add(shard->context, OBJECT_GROUP, &group->object);
	return group;
}

static int attach(struct qp *qp, const union ibv_gid *gid)
{
	if (qp->ibv.qp_type != IBV_QPT_UD || !gid_is_multicast(gid))
		return fail(EINVAL, "attaching takes a UD QP and a multicast GID");

	struct multicast_group *group = find_group(qp->shard, gid);

	if (!group)
		group = join(qp->shard, gid);
	if (!group)
		return negative_errno();
	if (index_in(group, qp) < group->qp_count)
		return 0;
	if (group->qp_count == MAX_GROUP_QPS)
		return fail(ENOMEM, "the group has its limit of %d QPs", MAX_GROUP_QPS);
	group->qps[group->qp_count++] = qp;
	qp->groups++;
	return 0;
}

/* Returns whether the group is still there. */
static bool remove_at(struct context *context, struct multicast_group *group, uint32_t index)
{
	group->qps[index]->groups--;
	group->qps[index] = group->qps[--group->qp_count];
	if (group->qp_count > 0)
		return true;
	link_leave(group->shard->link, &group->gid);
	context_remove(context, OBJECT_GROUP, &group->object);
	free(group);
	return false;
}

static int detach(struct qp *qp, const union ibv_gid *gid)
{
	struct multicast_group *group = find_group(qp->shard, gid);

	if (!group || index_in(group, qp) == group->qp_count)
		return fail(EINVAL, "the QP is not attached to that group");
	remove_at(qp->context, group, index_in(group, qp));
	return 0;
}

int multicast_attach(struct ibv_qp *ibv_qp, const union ibv_gid *gid, uint16_t lid)
{
	struct qp *qp = qp_of(ibv_qp);

	(void)lid; /* Ethernet has none */
	return context_enter(qp->context) ? context_leave_with(qp->context, attach(qp, gid)) : EIO;
}

int multicast_detach(struct ibv_qp *ibv_qp, const union ibv_gid *gid, uint16_t lid)
{
	struct qp *qp = qp_of(ibv_qp);

	(void)lid;
	return context_enter(qp->context) ? context_leave_with(qp->context, detach(qp, gid)) : EIO;
}

void multicast_detach_all(struct context *context)
{
	list_for_each(struct multicast_group, group, &context->sets[OBJECT_GROUP].objects,
		      object.node)
		while (remove_at(context, group, 0))
			continue;
}

COLD static bool drop(struct shard *shard, struct qp *qp, uint32_t qpn,
		      const struct request *request, uint32_t source_qpn)
{
	const struct phrase what = phrase_of("datagram of %u bytes from QP %#x",
					     request->total - GRH_SIZE, source_qpn);
	struct phrase why = phrase_of("there is no QP %#x", qpn);
	enum drop kind = DROP_NO_QP;

	if (qp && qp->ibv.qp_type != IBV_QPT_UD) {
		why = phrase_of("the QP is of type %s", qp_type_name(qp->ibv.qp_type));
	} else if (qp && !qp_receives(qp)) {
		why = phrase_of("the QP is in state %s", qp_state_name(qp->state));
	} else if (qp) {
		why = phrase_of("its Q_Key is %#x, and the QP's is %#x", request->rkey,
				qp->attr.qkey);
		kind = DROP_WRONG_QKEY;
	}
	explain_drop(shard, qp, kind, what.text, why.text);
	return false;
}

static bool deliver(struct shard *shard, uint32_t qpn, const struct request *request,
		    const uint8_t *data, uint32_t source_qpn, bool is_ipv4)
{
	struct qp *qp = shard_find_qp(shard, qpn);
	struct ibv_wc *wc = NULL;

	if (!qp || qp->ibv.qp_type != IBV_QPT_UD || !qp_receives(qp) ||
	    request->rkey != qp->attr.qkey)
		return drop(shard, qp, qpn, request, source_qpn);
	if (responder_place(qp, request, (void *)data) == ACK_OK)
		wc = responder_complete(qp, request);
	if (!wc)
		return false;
	wc->src_qp = source_qpn;
	wc->wc_flags |= IBV_WC_GRH;
	wc->sl = is_ipv4 ? PACKET_ROCE_V2_IPV4 : PACKET_ROCE_V2_IPV6;
	return true;
}

NOINLINE bool responder_take_datagram(struct shard *shard, uint32_t qpn, uint32_t source_qpn,
				      const struct request *request, const uint8_t *data)
{
	const struct ip_info ip = grh_read(data);
	const bool is_ipv4 = gid_is_ipv4(&ip.source) && gid_is_ipv4(&ip.destination);

	if (request->opcode != IBV_WR_SEND && request->opcode != IBV_WR_SEND_WITH_IMM)
		return false;
	if (port_is_down(shard->context->device->index)) {
		link_count_fault(shard->link);
		log_error("an incoming datagram for QP %#x is dropped: the port is down", qpn);
		return false;
	}
	if (qpn != MULTICAST_QPN)
		return deliver(shard, qpn, request, data, source_qpn, is_ipv4);

	const struct multicast_group *group = find_group(shard, &ip.destination);
	bool taken = false;

	for (uint32_t i = 0; group && i < group->qp_count; i++)
		taken |= deliver(shard, group->qps[i]->sq.qpn, request, data, source_qpn, is_ipv4);
	return taken;
}
