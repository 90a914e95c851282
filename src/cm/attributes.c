/* What an id tells its owner about the route, and about how to set up a QP. */
#include "cm/address.h"
#include "cm/id.h"
#include "cm/manager.h"
#include "device/context/caps.h"
#include "util/error.h"

EXPORT void adv_cm_query_route(const struct adv_cm_id *id, struct adv_cm_route *route)
{
	const struct cm_path *path = &id->path;

	*route = (struct adv_cm_route){ .source = id->source, .destination = id->destination };
	if (!id->device)
		return;
	route->guid = id->device->guid;
	route->port = PORT_NUMBER;
	route->pkey = DEFAULT_PKEY;
	route->source_gid = address_gid(&id->source);
	route->destination_gid = address_gid(&id->destination);
	route->resolved = id->state >= ID_ROUTE_RESOLVED;
	route->flow_label = path->flow_label;
	route->traffic_class = path->traffic_class;
	route->hop_limit = path->hop_limit;
	route->packet_lifetime = path->ack_timeout > 0 ? (uint8_t)(path->ack_timeout - 1) : 0;
	route->mtu = id->connection && !id_is_datagram(id) ? id->connection->path.mtu : path->mtu;
}

struct ibv_ah_attr id_address_vector(const struct adv_cm_id *id, const struct cm_path *path)
{
	return (struct ibv_ah_attr){ .is_global = 1,
				     .port_num = PORT_NUMBER,
				     .grh = { .dgid = path->destination,
					      .sgid_index = id->gid_index,
					      .flow_label = path->flow_label,
					      .hop_limit = path->hop_limit,
					      .traffic_class = path->traffic_class } };
}

/* The reply has the last word on depths; until there is one, the request's stand. */
static uint8_t responder_resources(const struct cm_connection *connection)
{
	bool we_spoke_last = connection->passive ? connection->state != CM_REQ_RECEIVED
						 : connection->state == CM_REQ_SENT;

	return we_spoke_last ? connection->ours.responder_resources
			     : connection->theirs.initiator_depth;
}

static uint8_t initiator_depth(const struct cm_connection *connection)
{
	return connection->passive && connection->state != CM_REQ_RECEIVED
		       ? connection->ours.initiator_depth
		       : connection->theirs.responder_resources;
}

static int for_init(const struct adv_cm_id *id, struct ibv_qp_attr *attr)
{
	const int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;

	attr->port_num = PORT_NUMBER;
	if (id_is_datagram(id)) {
		attr->qkey = DATAGRAM_QKEY;
		return mask | IBV_QP_QKEY;
	}
	if (id->connection) {
		attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
		if (responder_resources(id->connection) > 0)
			attr->qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
	}
	return mask | IBV_QP_ACCESS_FLAGS;
}

/* As in Linux, each side names the PSN that it expects to receive first. */
static int for_rtr(const struct adv_cm_id *id, struct ibv_qp_attr *attr)
{
	const int mask =
		IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;

	attr->ah_attr = id_address_vector(id, &id->path);
	attr->path_mtu = id->connection->path.mtu; /* the peer may have lowered it */
	attr->dest_qp_num = id->connection->theirs.qpn;
	attr->rq_psn = id->psn;
	if (id->qp_type != IBV_QPT_RC && id->qp_type != IBV_QPT_XRC_RECV)
		return mask;
	attr->max_dest_rd_atomic = responder_resources(id->connection);
	return mask | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
}

static int for_rts(const struct adv_cm_id *id, struct ibv_qp_attr *attr)
{
	const struct cm_connection *connection = id->connection;
	const int mask = IBV_QP_STATE | IBV_QP_SQ_PSN;

	attr->sq_psn = connection->theirs.psn;
	if (id->qp_type == IBV_QPT_UC)
		return mask;
	attr->timeout = id->ack_timeout_set ? id->ack_timeout : id->path.ack_timeout;
	if (id->qp_type == IBV_QPT_XRC_RECV)
		return mask | IBV_QP_TIMEOUT;
	attr->retry_cnt =
		connection->passive ? connection->theirs.retry_count : connection->ours.retry_count;
	attr->rnr_retry = connection->theirs.rnr_retry_count;
	attr->max_rd_atomic = initiator_depth(connection);
	return mask | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
	       IBV_QP_MAX_QP_RD_ATOMIC;
}

EXPORT int adv_cm_qp_attributes(const struct adv_cm_id *id, struct ibv_qp_attr *attr)
{
	enum ibv_qp_state wanted = attr->qp_state;

	*attr = (struct ibv_qp_attr){ .qp_state = wanted };
	if (!id->device)
		return fail(EINVAL, "the id is not tied to a device");
	if (!id->connection || id_is_datagram(id))
		return for_init(id, attr);

	enum cm_state state = id->connection->state;
	bool knows_peer = state >= CM_REQ_RECEIVED && state <= CM_ESTABLISHED;

	if (wanted == IBV_QPS_INIT && (knows_peer || state == CM_REQ_SENT))
		return for_init(id, attr);
	if (wanted == IBV_QPS_RTR && knows_peer)
		return for_rtr(id, attr);
	if (wanted == IBV_QPS_RTS && knows_peer)
		return for_rts(id, attr);
	return fail(EINVAL, "the connection has no attributes for QP state %d now", wanted);
}
