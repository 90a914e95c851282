/* The calls that libibverbs exports as functions. */
#include "adverb/device.h"
#include "device/api/api.h"
#include "device/check/check.h"
#include "device/context/async.h"
#include "device/context/open.h"
#include "device/context/query.h"
#include "device/memory/mr.h"
#include "device/port/address.h"
#include "device/process/contexts.h"
#include "device/process/control_thread.h"
#include "device/process/port_counters.h"
#include "device/process/process.h"
#include "device/receive/datagram.h"
#include "device/send/builder.h"
#include "diagnose/fault/rules.h"
#include "diagnose/log.h"
#include "diagnose/terms.h"

#include <stdlib.h>

static struct ibv_device **get_device_list(int *count)
{
	const bool admitted =
		process_prepare() == 0 && !rules_fail_call(CALL_ibv_get_device_list, ANY_DEVICE);
	int listed = 0;
	struct ibv_device **list = admitted ? devices_list(&listed) : NULL;

	if (count)
		*count = listed;
	return outcome_object(CALL_ibv_get_device_list, list, "%s", "");
}

static void free_device_list(struct ibv_device **list)
{
	log_trace("ibv_free_device_list(%p)", (void *)list);
	free(list);
}

static __be64 get_device_guid(struct ibv_device *device)
{
	log_trace("ibv_get_device_guid(%s)", device->name);
	return device_of(device) ? device_of(device)->guid : 0;
}

static void close_context(struct context *context)
{
	contexts_remove(context);
	port_counters_add_closing(context);
	context_destroy(context);
	control_thread_release();
}

static struct ibv_context *open_context(struct device *device)
{
	if (!device)
		return fail_null(ENODEV, "that is not the software device");
	contexts_prepare_for_fork();
	if (process_prepare() || rules_fail_call(CALL_ibv_open_device, device->index) ||
	    control_thread_hold())
		return NULL;

	struct context *context = context_create(device);

	if (!context) {
		control_thread_release();
		return NULL;
	}
	api_add_extensions(&context->verbs);
	api_add_data_path(&context->verbs.context.ops);
	contexts_add(context);
	if (!device->unplugged) /* or else unplugging has yet to find it in the list of contexts */
		return &context->verbs.context;
	close_context(context);
	return fail_null(ENXIO, "%s is unplugged", device->ibv.name);
}

static struct ibv_context *open_device(struct ibv_device *device)
{
	return outcome_object(CALL_ibv_open_device, open_context(device_of(device)), "%s",
			      device_of(device) ? device->name : "");
}

static int close_checked(struct context *context)
{
	if (context->inherited) /* its descriptors and mappings went with the fork */
		return 0;
	if (instrument_is_on(INSTRUMENT_CHECK) && context_enter(context)) {
		check_leftovers(context, "ibv_close_device");
		context_leave(context);
	}
	close_context(context);
	return 0;
}

static int close_device(struct ibv_context *context)
{
	return MINUS_ONE_CALL(ibv_close_device, context, close_checked(context_of(context)), "%p",
			      (void *)context);
}

static int device_attributes(struct ibv_context *context, struct ibv_device_attr *attr)
{
	return STATUS_CALL(ibv_query_device, context, query_device(context, attr), "%s",
			   context->device->name);
}

static int port_attributes(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	return STATUS_CALL(ibv_query_port, context, query_port(context, port, attr), "%s, port %u",
			   context->device->name, port);
}

static int gid_at(struct ibv_context *context, uint32_t port, uint32_t index,
		  struct ibv_gid_entry *entry, uint32_t flags)
{
	return STATUS_CALL(ibv_query_gid, context, query_gid(context, port, index, entry, flags),
			   "%s, port %u, index %u", context->device->name, port, index);
}

static int pkey_at(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
	return MINUS_ONE_CALL(ibv_query_pkey, context, query_pkey(context, port, index, pkey),
			      "%s, port %u, index %d", context->device->name, port, index);
}

static int get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	return MINUS_ONE_CALL(ibv_get_async_event, context, async_get(context, event), "%s",
			      context->device->name);
}

static void ack_async_event(struct ibv_async_event *event)
{
	log_trace("ibv_ack_async_event(type %d)", event->event_type);
	async_acknowledge(event);
}

static struct ibv_pd *alloc_pd(struct ibv_context *context)
{
	return OBJECT_CALL(ibv_alloc_pd, context, pd_alloc(context), "%s", context->device->name);
}

static int dealloc_pd(struct ibv_pd *pd)
{
	return STATUS_CALL(ibv_dealloc_pd, pd->context, pd_dealloc(pd), "PD %p", (void *)pd);
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			     unsigned access)
{
	struct ibv_mr *mr =
		OBJECT_CALL(ibv_reg_mr, pd->context, mr_register(pd, addr, length, iova, access),
			    "%zu bytes at %p, access %#x", length, addr, access);

	if (mr)
		log_trace("MR %p is region %#x", (void *)mr, mr->lkey);
	return mr;
}

EXPORT struct ibv_mr *adv_device_alloc_mr(struct ibv_pd *pd, size_t length, unsigned access)
{
	if (!adv_device_owns(pd->context))
		return fail_null(EOPNOTSUPP, "the PD is another device's");
	return OBJECT_CALL(ibv_reg_mr, pd->context, mr_allocate(pd, length, access),
			   "%zu bytes of the device's, access %#x", length, access);
}

EXPORT struct ibv_mr *adv_device_reg_memfd(struct ibv_pd *pd, void *addr, size_t length, int fd,
					   unsigned access)
{
	if (!adv_device_owns(pd->context))
		return fail_null(EOPNOTSUPP, "the PD is another device's");
	return OBJECT_CALL(ibv_reg_mr, pd->context, mr_register_memfd(pd, addr, length, fd, access),
			   "%zu bytes of a memfd at %p, access %#x", length, addr, access);
}

static int rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
		    int access)
{
	const int ret = context_admits(mr->context, CALL_ibv_rereg_mr)
				? mr_reregister(mr, flags, pd, addr, length, access)
				: IBV_REREG_MR_ERR_CMD;

	outcome_status(CALL_ibv_rereg_mr, ret ? errno : 0, "region %#x, flags %#x", mr->lkey,
		       (unsigned)flags);
	return ret;
}

static int dereg_mr(struct ibv_mr *mr)
{
	const uint32_t key = mr->lkey;

	return STATUS_CALL(ibv_dereg_mr, mr->context, mr_deregister(mr), "region %#x", key);
}

static struct ibv_comp_channel *create_comp_channel(struct ibv_context *context)
{
	return OBJECT_CALL(ibv_create_comp_channel, context, channel_create(context), "%s",
			   context->device->name);
}

static int destroy_comp_channel(struct ibv_comp_channel *channel)
{
	return STATUS_CALL(ibv_destroy_comp_channel, channel->context, channel_destroy(channel),
			   "channel %p", (void *)channel);
}

static struct ibv_cq *create_cq(struct ibv_context *context, int cqe, void *cq_context,
				struct ibv_comp_channel *channel, int vector)
{
	return OBJECT_CALL(ibv_create_cq, context,
			   cq_create(context, cqe, cq_context, channel, vector), "%d entries", cqe);
}

static int resize_cq(struct ibv_cq *cq, int cqe)
{
	return STATUS_CALL(ibv_resize_cq, cq->context, cq_resize(cq, cqe), "CQ %p, %d entries",
			   (void *)cq, cqe);
}

static int destroy_cq(struct ibv_cq *cq)
{
	return STATUS_CALL(ibv_destroy_cq, cq->context, cq_destroy(cq), "CQ %p", (void *)cq);
}

static int get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	return MINUS_ONE_CALL(ibv_get_cq_event, channel->context,
			      channel_get_event(channel, cq, cq_context), "channel %p",
			      (void *)channel);
}

static void ack_cq_events(struct ibv_cq *cq, unsigned count)
{
	log_trace("ibv_ack_cq_events(CQ %p, %u)", (void *)cq, count);
	cq_acknowledge(cq, count);
}

static struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	return OBJECT_CALL(ibv_create_srq, pd->context, srq_create(pd, init), "%u receives",
			   init->attr.max_wr);
}

static int modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
	return STATUS_CALL(ibv_modify_srq, srq->context, srq_modify(srq, attr, mask),
			   "SRQ %p, mask %#x", (void *)srq, (unsigned)mask);
}

static int srq_attributes(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	return STATUS_CALL(ibv_query_srq, srq->context, srq_query(srq, attr), "SRQ %p",
			   (void *)srq);
}

static int destroy_srq(struct ibv_srq *srq)
{
	return STATUS_CALL(ibv_destroy_srq, srq->context, srq_destroy(srq), "SRQ %p", (void *)srq);
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	return api_name_qp(OBJECT_CALL(ibv_create_qp, pd->context, qp_create(pd, init), "%s",
				       qp_type_name(init->qp_type)));
}

static int modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	return STATUS_CALL(ibv_modify_qp, qp->context, qp_modify(qp, attr, mask),
			   "QP %#x%s%s, mask %#x", qp->qp_num, mask & IBV_QP_STATE ? " to " : "",
			   mask & IBV_QP_STATE ? qp_state_name(attr->qp_state) : "",
			   (unsigned)mask);
}

static int qp_attributes(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
			 struct ibv_qp_init_attr *init)
{
	return STATUS_CALL(ibv_query_qp, qp->context, qp_query(qp, attr, mask, init), "QP %#x",
			   qp->qp_num);
}

static int destroy_qp(struct ibv_qp *qp)
{
	const uint32_t number = qp->qp_num;

	return STATUS_CALL(ibv_destroy_qp, qp->context, qp_destroy(qp), "QP %#x", number);
}

static struct ibv_qp_ex *qp_to_qp_ex(struct ibv_qp *qp)
{
	struct ibv_qp_ex *extended = builder_of(qp);

	if (extended)
		log_trace("ibv_qp_to_qp_ex(QP %#x)", qp->qp_num);
	else
		outcome_refusal("ibv_qp_to_qp_ex", errno, error_sentence());
	return extended;
}

static struct ibv_ah *create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	return OBJECT_CALL(ibv_create_ah, pd->context, ah_create(pd, attr), "to %s",
			   gid_text(&attr->grh.dgid).text);
}

static int destroy_ah(struct ibv_ah *ah)
{
	return STATUS_CALL(ibv_destroy_ah, ah->context, ah_destroy(ah), "AH %p", (void *)ah);
}

static int init_ah_from_wc(struct ibv_context *context, uint8_t port, struct ibv_wc *wc,
			   struct ibv_grh *grh, struct ibv_ah_attr *attr)
{
	return MINUS_ONE_CALL(ibv_init_ah_from_wc, context,
			      ah_attr_from_completion(context, port, wc, grh, attr), "from QP %#x",
			      wc->src_qp);
}

static int attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return STATUS_CALL(ibv_attach_mcast, qp->context, multicast_attach(qp, gid, lid),
			   "QP %#x, %s", qp->qp_num, gid_text(gid).text);
}

static int detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return STATUS_CALL(ibv_detach_mcast, qp->context, multicast_detach(qp, gid, lid),
			   "QP %#x, %s", qp->qp_num, gid_text(gid).text);
}

EXPORT const struct adv_verbs *adv_device_verbs(void)
{
	static const struct adv_verbs verbs = {
		.get_device_list = get_device_list,
		.free_device_list = free_device_list,
		.get_device_guid = get_device_guid,
		.open_device = open_device,
		.close_device = close_device,
		.query_device = device_attributes,
		.query_port = port_attributes,
		.query_gid_ex = gid_at,
		.query_pkey = pkey_at,
		.get_async_event = get_async_event,
		.ack_async_event = ack_async_event,
		.alloc_pd = alloc_pd,
		.dealloc_pd = dealloc_pd,
		.reg_mr_iova2 = reg_mr,
		.dereg_mr = dereg_mr,
		.create_comp_channel = create_comp_channel,
		.destroy_comp_channel = destroy_comp_channel,
		.create_cq = create_cq,
		.resize_cq = resize_cq,
		.destroy_cq = destroy_cq,
		.get_cq_event = get_cq_event,
		.ack_cq_events = ack_cq_events,
		.create_srq = create_srq,
		.modify_srq = modify_srq,
		.query_srq = srq_attributes,
		.destroy_srq = destroy_srq,
		.create_qp = create_qp,
		.modify_qp = modify_qp,
		.query_qp = qp_attributes,
		.destroy_qp = destroy_qp,
		.create_ah = create_ah,
		.destroy_ah = destroy_ah,
		.init_ah_from_wc = init_ah_from_wc,
		.attach_mcast = attach_mcast,
		.detach_mcast = detach_mcast,
		.rereg_mr = rereg_mr,
		.qp_to_qp_ex = qp_to_qp_ex,
		.query_qp_data_in_order = qp_data_in_order,
	};

	return &verbs;
}

EXPORT const char *adv_device_last_error(void)
{
	return error_sentence();
}

EXPORT bool adv_device_owns(const struct ibv_context *context)
{
	return context && device_of(context->device);
}
