/* The calls that the device takes as they are. */
#include "preload/abi.h"
#include "preload/trap.h"

EXPORT struct ibv_device **ibv_get_device_list(int *num_devices)
{
	return adv_device_verbs()->get_device_list(num_devices);
}

EXPORT void ibv_free_device_list(struct ibv_device **list)
{
	adv_device_verbs()->free_device_list(list);
}

EXPORT __be64 ibv_get_device_guid(struct ibv_device *device)
{
	return adv_device_verbs()->get_device_guid(device);
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = adv_device_verbs()->open_device(device);

	if (context)
		trap_unknown_verbs(context);
	return context;
}

EXPORT int ibv_close_device(struct ibv_context *context)
{
	return adv_device_verbs()->close_device(context);
}

EXPORT int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	return adv_device_verbs()->query_device(context, device_attr);
}

EXPORT int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
	return adv_device_verbs()->query_pkey(context, port_num, index, pkey);
}

EXPORT int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	return adv_device_verbs()->get_async_event(context, event);
}

EXPORT void ibv_ack_async_event(struct ibv_async_event *event)
{
	adv_device_verbs()->ack_async_event(event);
}

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	return adv_device_verbs()->alloc_pd(context);
}

EXPORT int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return adv_device_verbs()->dealloc_pd(pd);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				       unsigned access)
{
	return adv_device_verbs()->reg_mr_iova2(pd, addr, length, iova, access);
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
	return adv_device_verbs()->dereg_mr(mr);
}

EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	return adv_device_verbs()->create_comp_channel(context);
}

EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	return adv_device_verbs()->destroy_comp_channel(channel);
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
				    struct ibv_comp_channel *channel, int comp_vector)
{
	return adv_device_verbs()->create_cq(context, cqe, cq_context, channel, comp_vector);
}

EXPORT int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	return adv_device_verbs()->resize_cq(cq, cqe);
}

EXPORT int ibv_destroy_cq(struct ibv_cq *cq)
{
	return adv_device_verbs()->destroy_cq(cq);
}

EXPORT int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	return adv_device_verbs()->get_cq_event(channel, cq, cq_context);
}

EXPORT void ibv_ack_cq_events(struct ibv_cq *cq, unsigned nevents)
{
	adv_device_verbs()->ack_cq_events(cq, nevents);
}

EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	return adv_device_verbs()->create_srq(pd, srq_init_attr);
}

EXPORT int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
	return adv_device_verbs()->modify_srq(srq, srq_attr, srq_attr_mask);
}

EXPORT int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
	return adv_device_verbs()->query_srq(srq, srq_attr);
}

EXPORT int ibv_destroy_srq(struct ibv_srq *srq)
{
	return adv_device_verbs()->destroy_srq(srq);
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	return adv_device_verbs()->create_qp(pd, qp_init_attr);
}

EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	return adv_device_verbs()->modify_qp(qp, attr, attr_mask);
}

EXPORT int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
			struct ibv_qp_init_attr *init_attr)
{
	return adv_device_verbs()->query_qp(qp, attr, attr_mask, init_attr);
}

EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
	return adv_device_verbs()->destroy_qp(qp);
}

EXPORT int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
			int access)
{
	return adv_device_verbs()->rereg_mr(mr, flags, pd, addr, length, access);
}

EXPORT struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return adv_device_verbs()->qp_to_qp_ex(qp);
}

EXPORT int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
	return adv_device_verbs()->query_qp_data_in_order(qp, op, flags);
}

EXPORT int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return adv_device_verbs()->attach_mcast(qp, gid, lid);
}

EXPORT int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return adv_device_verbs()->detach_mcast(qp, gid, lid);
}

EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	return adv_device_verbs()->create_ah(pd, attr);
}

EXPORT int ibv_destroy_ah(struct ibv_ah *ah)
{
	return adv_device_verbs()->destroy_ah(ah);
}

EXPORT int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port_num, struct ibv_wc *wc,
			       struct ibv_grh *grh, struct ibv_ah_attr *ah_attr)
{
	return adv_device_verbs()->init_ah_from_wc(context, port_num, wc, grh, ah_attr);
}

EXPORT struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc,
					    struct ibv_grh *grh, uint8_t port_num)
{
	struct ibv_ah_attr attr;

	if (ibv_init_ah_from_wc(pd->context, port_num, wc, grh, &attr) != 0)
		return NULL;
	return ibv_create_ah(pd, &attr);
}
