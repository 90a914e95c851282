/*
 * The verbs and rdma_* calls that can be traced, explained and made to fail. The device's and the
 * connection manager's entry points name themselves from this list.
 */
#pragma once

#define VERBS_CALLS(X) \
	X(ibv_get_device_list) \
	X(ibv_open_device) \
	X(ibv_query_device) \
	X(ibv_query_port) \
	X(ibv_query_gid) \
	X(ibv_query_pkey) \
	X(ibv_query_rt_values_ex) \
	X(ibv_alloc_pd) \
	X(ibv_alloc_td) \
	X(ibv_alloc_parent_domain) \
	X(ibv_alloc_dm) \
	X(ibv_reg_dm_mr) \
	X(ibv_advise_mr) \
	X(ibv_reg_mr) \
	X(ibv_rereg_mr) \
	X(ibv_alloc_mw) \
	X(ibv_bind_mw) \
	X(ibv_create_comp_channel) \
	X(ibv_create_cq) \
	X(ibv_resize_cq) \
	X(ibv_modify_cq) \
	X(ibv_create_srq) \
	X(ibv_modify_srq) \
	X(ibv_query_srq) \
	X(ibv_get_srq_num) \
	X(ibv_create_qp) \
	X(ibv_open_qp) \
	X(ibv_modify_qp) \
	X(ibv_query_qp) \
	X(ibv_create_ah) \
	X(ibv_init_ah_from_wc) \
	X(ibv_attach_mcast) \
	X(ibv_open_xrcd) \
	X(ibv_post_send) \
	X(ibv_post_recv) \
	X(ibv_post_srq_recv)

/* A program cleans up with these calls, so they work on a device that has gone. */
#define CLOSING_CALLS(X) \
	X(ibv_poll_cq) \
	X(ibv_req_notify_cq) \
	X(ibv_get_cq_event) \
	X(ibv_get_async_event) \
	X(ibv_detach_mcast) \
	X(ibv_destroy_qp) \
	X(ibv_destroy_srq) \
	X(ibv_destroy_cq) \
	X(ibv_destroy_comp_channel) \
	X(ibv_destroy_ah) \
	X(ibv_dealloc_mw) \
	X(ibv_dereg_mr) \
	X(ibv_close_xrcd) \
	X(ibv_free_dm) \
	X(ibv_dealloc_pd) \
	X(ibv_dealloc_td) \
	X(ibv_close_device) \
	X(rdma_get_cm_event) \
	X(rdma_disconnect) \
	X(rdma_leave_multicast) \
	X(rdma_destroy_id)

#define CM_CALLS(X) \
	X(rdma_create_event_channel) \
	X(rdma_create_id) \
	X(rdma_set_option) \
	X(rdma_migrate_id) \
	X(rdma_bind_addr) \
	X(rdma_listen) \
	X(rdma_resolve_addr) \
	X(rdma_resolve_route) \
	X(rdma_init_qp_attr) \
	X(rdma_connect) \
	X(rdma_accept) \
	X(rdma_establish) \
	X(rdma_reject) \
	X(rdma_notify) \
	X(rdma_join_multicast)

#define EVERY_CALL(X) VERBS_CALLS(X) CM_CALLS(X) CLOSING_CALLS(X)
#define CALL_CONSTANT(name) CALL_##name,

enum call {
	CALL_ANY, /* in a fault: whichever is not a closing one */
	EVERY_CALL(CALL_CONSTANT) CALL_COUNT
};

/* By enum call; it ends with NULL. */
extern const char *const call_words[];

static inline int call_is_closing(enum call call)
{
	return call >= CALL_ibv_poll_cq;
}
