#include "preload/ucma_convert.h"

#include <string.h>

enum { SELECTOR_EXACTLY = 2 };

union adv_cm_address ucma_address(const struct sockaddr_in6 *address)
{
	return (union adv_cm_address){ .v6 = *address };
}

struct adv_cm_params ucma_params(const struct rdma_ucm_conn_param *params)
{
	struct adv_cm_params result = { .qpn = params->qp_num,
					.responder_resources = params->responder_resources,
					.initiator_depth = params->initiator_depth,
					.retry_count = params->retry_count,
					.rnr_retry_count = params->rnr_retry_count,
					.flow_control = params->flow_control,
					.srq = params->srq,
					.data.length = params->private_data_len };

	memcpy(result.data.bytes, params->private_data, result.data.length);
	return result;
}

static struct ib_uverbs_ah_attr address_vector(const struct ibv_ah_attr *address)
{
	struct ib_uverbs_ah_attr result = { .is_global = address->is_global,
					    .port_num = address->port_num,
					    .grh = { .flow_label = address->grh.flow_label,
						     .sgid_index = address->grh.sgid_index,
						     .hop_limit = address->grh.hop_limit,
						     .traffic_class =
							     address->grh.traffic_class } };

	memcpy(result.grh.dgid, address->grh.dgid.raw, sizeof(result.grh.dgid));
	return result;
}

struct rdma_ucm_event_resp ucma_event(const struct adv_cm_event *event)
{
	const struct adv_cm_params *params = &event->params;
	struct rdma_ucm_event_resp result = { .uid = event->cookie,
					      .id = event->handle,
					      .event = event->type,
					      .status = (uint32_t)event->status };

	if (event->type == ADV_CM_USER || event->type == ADV_CM_INTERNAL) {
		memcpy(&result.param, &event->argument, sizeof(event->argument));
	} else if (event->datagram) {
		result.param.ud =
			(struct rdma_ucm_ud_param){ .qp_num = params->qpn,
						    .qkey = event->qkey,
						    .ah_attr = address_vector(&event->address),
						    .private_data_len = params->data.length };
		memcpy(result.param.ud.private_data, params->data.bytes, params->data.length);
	} else {
		result.param.conn = (struct rdma_ucm_conn_param){
			.qp_num = params->qpn,
			.private_data_len = params->data.length,
			.srq = params->srq,
			.responder_resources = params->responder_resources,
			.initiator_depth = params->initiator_depth,
			.flow_control = params->flow_control,
			.retry_count = params->retry_count,
			.rnr_retry_count = params->rnr_retry_count,
		};
		memcpy(result.param.conn.private_data, params->data.bytes, params->data.length);
	}
	return result;
}

struct rdma_ucm_query_route_resp ucma_route(const struct adv_cm_route *route)
{
	struct rdma_ucm_query_route_resp result = {
		.node_guid = route->guid,
		.src_addr = route->source.v6,
		.dst_addr = route->destination.v6,
		.num_paths = route->resolved,
		.port_num = route->port,
		.ibdev_index = UINT32_MAX, /* none: the GUID names the device */
		.ib_route[0] = { .pkey = htons(route->pkey),
				 .flow_label = htonl(route->flow_label),
				 .reversible = 1,
				 .numb_path = 1,
				 .hop_limit = route->hop_limit,
				 .traffic_class = route->traffic_class,
				 .mtu_selector = SELECTOR_EXACTLY,
				 .mtu = route->mtu,
				 .rate_selector = SELECTOR_EXACTLY,
				 .rate = IBV_RATE_100_GBPS,
				 .packet_life_time_selector = SELECTOR_EXACTLY,
				 .packet_life_time = route->packet_lifetime },
	};

	memcpy(result.ib_route[0].sgid, route->source_gid.raw, sizeof(route->source_gid));
	memcpy(result.ib_route[0].dgid, route->destination_gid.raw, sizeof(route->destination_gid));
	return result;
}

struct ib_uverbs_qp_attr ucma_qp_attributes(const struct ibv_qp_attr *attr, int mask)
{
	return (struct ib_uverbs_qp_attr){ .qp_attr_mask = (uint32_t)mask,
					   .qp_state = attr->qp_state,
					   .path_mtu = attr->path_mtu,
					   .qkey = attr->qkey,
					   .rq_psn = attr->rq_psn,
					   .sq_psn = attr->sq_psn,
					   .dest_qp_num = attr->dest_qp_num,
					   .qp_access_flags = attr->qp_access_flags,
					   .ah_attr = address_vector(&attr->ah_attr),
					   .pkey_index = attr->pkey_index,
					   .max_rd_atomic = attr->max_rd_atomic,
					   .max_dest_rd_atomic = attr->max_dest_rd_atomic,
					   .min_rnr_timer = attr->min_rnr_timer,
					   .port_num = attr->port_num,
					   .timeout = attr->timeout,
					   .retry_cnt = attr->retry_cnt,
					   .rnr_retry = attr->rnr_retry };
}
