/* The control calls that <infiniband/verbs.h> makes through the context. */
#include "device/api/api.h"
#include "device/context/query.h"
#include "device/cq/extended.h"
#include "device/memory/dm.h"
#include "device/memory/mr.h"
#include "device/memory/window.h"
#include "device/receive/xrc.h"
#include "diagnose/log.h"
#include "diagnose/terms.h"

struct ibv_qp *api_name_qp(struct ibv_qp *qp)
{
	if (qp)
		log_trace("QP %p has the number %#x", (void *)qp, qp->qp_num);
	return qp;
}

static int port_attributes(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
			   size_t size)
{
	return STATUS_CALL(ibv_query_port, context, query_port_sized(context, port, attr, size),
			   "%s, port %u", context->device->name, port);
}

static int device_attributes(struct ibv_context *context,
			     const struct ibv_query_device_ex_input *input,
			     struct ibv_device_attr_ex *attr, size_t size)
{
	return STATUS_CALL(ibv_query_device, context,
			   query_device_sized(context, input, attr, size), "%s",
			   context->device->name);
}

static int clock_values(struct ibv_context *context, struct ibv_values_ex *values)
{
	return STATUS_CALL(ibv_query_rt_values_ex, context, query_clock(context, values), "%s",
			   context->device->name);
}

static struct ibv_cq_ex *create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *init)
{
	return OBJECT_CALL(ibv_create_cq, context, cq_create_extended(context, init),
			   "%u entries, extended", init->cqe);
}

static int modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr)
{
	return STATUS_CALL(ibv_modify_cq, cq->context, cq_modify(cq, attr), "CQ %p", (void *)cq);
}

static struct ibv_qp *create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
	return api_name_qp(OBJECT_CALL(ibv_create_qp, context, qp_create_extended(context, init),
				       "%s, extended", qp_type_name(init->qp_type)));
}

static struct ibv_qp *open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	return OBJECT_CALL(ibv_open_qp, context, qp_open(context, attr), "QP %#x", attr->qp_num);
}

static struct ibv_srq *create_srq(struct ibv_context *context, struct ibv_srq_init_attr_ex *init)
{
	return OBJECT_CALL(ibv_create_srq, context, srq_create_extended(context, init),
			   "%u receives, extended", init->attr.max_wr);
}

static int get_srq_num(struct ibv_srq *srq, uint32_t *number)
{
	return STATUS_CALL(ibv_get_srq_num, srq->context, srq_number(srq, number), "SRQ %p",
			   (void *)srq);
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	return OBJECT_CALL(ibv_open_xrcd, context, xrcd_open(context, attr), "descriptor %d",
			   attr->fd);
}

static int close_xrcd(struct ibv_xrcd *xrcd)
{
	return STATUS_CALL(ibv_close_xrcd, xrcd->context, xrcd_close(xrcd), "domain %p",
			   (void *)xrcd);
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	return OBJECT_CALL(ibv_alloc_mw, pd->context, window_alloc(pd, type), "type %d", type);
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *window, struct ibv_mw_bind *bind)
{
	return STATUS_CALL(ibv_bind_mw, qp->context, window_post_bind(qp, window, bind),
			   "QP %#x, window %p", qp->qp_num, (void *)window);
}

static int dealloc_mw(struct ibv_mw *window)
{
	return STATUS_CALL(ibv_dealloc_mw, window->context, window_dealloc(window), "window %p",
			   (void *)window);
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	return OBJECT_CALL(ibv_alloc_td, context, td_alloc(context, attr), "%s",
			   context->device->name);
}

static int dealloc_td(struct ibv_td *td)
{
	return STATUS_CALL(ibv_dealloc_td, td->context, td_dealloc(td), "domain %p", (void *)td);
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attr)
{
	return OBJECT_CALL(ibv_alloc_parent_domain, context, pd_alloc_parent(context, attr),
			   "PD %p", (void *)attr->pd);
}

static struct ibv_dm *alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
	return OBJECT_CALL(ibv_alloc_dm, context, dm_alloc(context, attr), "%zu bytes",
			   attr->length);
}

static int free_dm(struct ibv_dm *dm)
{
	return STATUS_CALL(ibv_free_dm, dm->context, dm_free(dm), "DM %p", (void *)dm);
}

static struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset,
				size_t length, unsigned access)
{
	return OBJECT_CALL(ibv_reg_dm_mr, pd->context, dm_register(pd, dm, offset, length, access),
			   "%zu bytes of DM %p, access %#x", length, (void *)dm, access);
}

static int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		     struct ibv_sge *sges, uint32_t count)
{
	return STATUS_CALL(ibv_advise_mr, pd->context, mr_advise(pd, advice, flags, sges, count),
			   "advice %d, %u ranges", advice, count);
}

void api_add_extensions(struct verbs_context *verbs)
{
	verbs->query_port = port_attributes;
	verbs->query_device_ex = device_attributes;
	verbs->query_rt_values = clock_values;
	verbs->create_cq_ex = create_cq;
	verbs->modify_cq = modify_cq;
	verbs->create_qp_ex = create_qp;
	verbs->open_qp = open_qp;
	verbs->create_srq_ex = create_srq;
	verbs->get_srq_num = get_srq_num;
	verbs->open_xrcd = open_xrcd;
	verbs->close_xrcd = close_xrcd;
	verbs->alloc_td = alloc_td;
	verbs->dealloc_td = dealloc_td;
	verbs->alloc_parent_domain = alloc_parent_domain;
	verbs->alloc_dm = alloc_dm;
	verbs->free_dm = free_dm;
	verbs->reg_dm_mr = reg_dm_mr;
	verbs->advise_mr = advise_mr;
	verbs->context.ops.alloc_mw = alloc_mw;
	verbs->context.ops.bind_mw = bind_mw;
	verbs->context.ops.dealloc_mw = dealloc_mw;
}
