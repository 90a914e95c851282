#include "msg/transport/verbs/path.h"

#include "util/error.h"
#include "util/number.h"

enum {
	ACK_TIMEOUT_CODE = 18, /* about a second */
	RETRIES = 7,
	RNR_TIMER_CODE = 16, /* 2.56 ms */
	HOP_LIMIT = 64,
};

struct reach path_advertise(const struct nic *nic, const struct socket_ends *ends)
{
	struct reach reach = nic->reach;
	const struct ibv_gid_entry *entry = gid_list_find(&nic->gids, &ends->ours);

	if (!entry)
		entry = gid_list_best(&nic->gids);
	if (entry)
		memcpy(reach.gid, entry->gid.raw, GID_SIZE);
	else
		reach.flags &= (uint8_t)~REACH_ROCE;
	if (nic->is_gone)
		reach.flags = 0;
	return reach;
}

enum path_kind path_kind_between(const struct reach *ours, const struct reach *theirs)
{
	const unsigned both = ours->flags & theirs->flags, either = ours->flags | theirs->flags;

	if (both & REACH_SHARED_MEMORY && ours->domain == theirs->domain)
		return PATH_SHARED_MEMORY;
	if (both & REACH_INFINIBAND && ours->domain == theirs->domain)
		return PATH_ADAPTERS;
	if (!(both & REACH_ROCE) || ours->udp_port != theirs->udp_port)
		return PATH_NONE;
	if (both & REACH_SOFTWARE)
		return PATH_UDP;
	return either & REACH_SOFTWARE ? PATH_MIXED : PATH_ADAPTERS;
}

/* As the connection manager would: the device that has the source address of the route. */
static const struct ibv_gid_entry *source_for(const struct nic *nic, const struct socket_ends *ends,
					      const union ibv_gid *peer)
{
	const struct ibv_gid_entry *entry = gid_list_find(&nic->gids, &ends->ours);
	struct ip_route route;

	if (entry && memcmp(peer->raw, ends->theirs.raw, GID_SIZE) == 0)
		return entry;
	return gid_route(NULL, peer, &route) ? NULL : gid_list_find(&nic->gids, &route.source);
}

static bool is_routed(const struct nic *nic, const struct path *path)
{
	return nic->reach.flags & REACH_ROCE && path->kind != PATH_SHARED_MEMORY;
}

struct path path_find(const struct nic *nic, const struct socket_ends *ends,
		      const struct reach *theirs)
{
	struct path path = { .kind = nic->is_gone ? PATH_NONE
						  : path_kind_between(&nic->reach, theirs) };

	memcpy(path.peer_gid.raw, theirs->gid, GID_SIZE);
	if (path.kind == PATH_NONE || !is_routed(nic, &path))
		return path;

	const struct ibv_gid_entry *source = source_for(nic, ends, &path.peer_gid);

	/* A device that shares memory looks there, and nowhere else, for an address of its own. */
	if (!source || ((nic->reach.flags | theirs->flags) & REACH_SHARED_MEMORY &&
			gid_is_ours(&path.peer_gid)))
		path.kind = PATH_NONE;
	else
		path.gid = source->gid;
	return path;
}

int path_survey(const struct nic *nic, struct path *path)
{
	struct ip_route route;

	path->mtu = nic->mtu;
	if (!is_routed(nic, path)) {
		path->gid = nic->gids.entries[0].gid;
		path->gid_index = (uint8_t)nic->gids.entries[0].gid_index;
		return 0;
	}

	const struct ibv_gid_entry *entry = gid_list_find(&nic->gids, &path->gid);
	int ret = entry ? gid_route(entry, &path->peer_gid, &route) : -EADDRNOTAVAIL;

	if (ret)
		return fail(-ret, "%s has no route from %s to %s: %m", nic_name(nic),
			    gid_text(&path->gid).text, gid_text(&path->peer_gid).text);
	if (route.mtu == 0)
		return fail(EMSGSIZE, "the MTU of the route to %s is too small for RoCEv2",
			    gid_text(&path->peer_gid).text);
	path->gid_index = (uint8_t)entry->gid_index;
	path->mtu = (uint8_t)min_u32(nic->mtu, route.mtu);
	return 0;
}

struct qp_address path_address(const struct nic *nic, const struct path *path)
{
	struct qp_address address = { .lid = nic->lid,
				      .mtu = path->mtu,
				      .read_depth = nic->read_depth };

	memcpy(address.gid, path->gid.raw, GID_SIZE);
	return address;
}

int path_connect_qp(struct nic *nic, const struct path *path, struct ibv_qp *qp, uint32_t psn,
		    const struct qp_address *peer)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = (enum ibv_mtu)min_u32(path->mtu, peer->mtu),
		.dest_qp_num = peer->qpn,
		.rq_psn = peer->psn,
		.max_dest_rd_atomic = nic->read_depth,
		.min_rnr_timer = RNR_TIMER_CODE,
		.ah_attr = { .grh = { .sgid_index = path->gid_index,
				      .hop_limit = HOP_LIMIT,
				      .traffic_class = (uint8_t)nic->loop->tune.traffic_class },
			     .sl = (uint8_t)nic->loop->tune.service_level,
			     .dlid = peer->lid,
			     .is_global = nic->needs_grh,
			     .port_num = nic->port },
		.sq_psn = psn,
		.timeout = ACK_TIMEOUT_CODE,
		.retry_cnt = RETRIES,
		.rnr_retry = RNR_RETRY_FOR_EVER, /* a peer is never given up for not polling */
		.max_rd_atomic = (uint8_t)min_u32(nic->read_depth, peer->read_depth),
	};

	memcpy(attr.ah_attr.grh.dgid.raw, peer->gid, sizeof(peer->gid));

	/* An XRC QP has only one of the two roles. */
	const int as_responder = qp->qp_type == IBV_QPT_XRC_SEND
					 ? 0
					 : IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	const int as_requester =
		qp->qp_type == IBV_QPT_XRC_RECV
			? 0
			: IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	int ret = nic->verbs->modify_qp(qp, &attr,
					IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
						IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | as_responder);

	if (ret)
		return nic_is_software(nic)
			       ? fail(ret, "cannot connect a QP: %s", adv_device_last_error())
			       : nic_fail(nic, ret, "connect a QP");
	attr.qp_state = IBV_QPS_RTS;
	ret = nic->verbs->modify_qp(qp, &attr,
				    IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | as_requester);
	return ret ? nic_fail(nic, ret, "start a QP") : 0;
}
