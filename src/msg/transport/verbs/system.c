#include "msg/transport/verbs/system.h"

/* These two are a macro and an inline function in <infiniband/verbs.h>. */
static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	return ibv_query_port(context, port, attr);
}

static int query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
			struct ibv_gid_entry *entry, uint32_t flags)
{
	return ibv_query_gid_ex(context, port, index, entry, flags);
}

const struct adv_verbs *system_verbs(void)
{
	static const struct adv_verbs verbs = {
		.get_device_list = ibv_get_device_list,
		.free_device_list = ibv_free_device_list,
		.get_device_guid = ibv_get_device_guid,
		.open_device = ibv_open_device,
		.close_device = ibv_close_device,
		.query_device = ibv_query_device,
		.query_port = query_port,
		.query_gid_ex = query_gid_ex,
		.query_pkey = ibv_query_pkey,
		.get_async_event = ibv_get_async_event,
		.ack_async_event = ibv_ack_async_event,
		.alloc_pd = ibv_alloc_pd,
		.dealloc_pd = ibv_dealloc_pd,
		.reg_mr_iova2 = ibv_reg_mr_iova2,
		.dereg_mr = ibv_dereg_mr,
		.create_comp_channel = ibv_create_comp_channel,
		.destroy_comp_channel = ibv_destroy_comp_channel,
		.create_cq = ibv_create_cq,
		.resize_cq = ibv_resize_cq,
		.destroy_cq = ibv_destroy_cq,
		.get_cq_event = ibv_get_cq_event,
		.ack_cq_events = ibv_ack_cq_events,
		.create_srq = ibv_create_srq,
		.modify_srq = ibv_modify_srq,
		.query_srq = ibv_query_srq,
		.destroy_srq = ibv_destroy_srq,
		.create_qp = ibv_create_qp,
		.modify_qp = ibv_modify_qp,
		.query_qp = ibv_query_qp,
		.destroy_qp = ibv_destroy_qp,
		.create_ah = ibv_create_ah,
		.destroy_ah = ibv_destroy_ah,
		.init_ah_from_wc = ibv_init_ah_from_wc,
		.attach_mcast = ibv_attach_mcast,
		.detach_mcast = ibv_detach_mcast,
		.rereg_mr = ibv_rereg_mr,
		.qp_to_qp_ex = ibv_qp_to_qp_ex,
		.query_qp_data_in_order = ibv_query_qp_data_in_order,
	};

	return &verbs;
}
