#include "ipoib/interface.h"
#include "util/error.h"
#include "util/number.h"
#include "util/words.h"

#include <fcntl.h>

enum {
	LINK_MTU = 2048,
	SMALL_PACKETS = 2048,
	LARGE_PACKETS = 128,
	DATAGRAM_RECEIVES = 2048,
	DATAGRAM_SLOTS = 512,
	LEAST_RECEIVES = 127,
	MODERATION_COUNT = 4,
	MODERATION_MICROSECONDS = 10,
};

int port_fail(const char *action)
{
	return fail(errno, "cannot %s: %s", action, adv_device_last_error());
}

static int open_device(struct interface *interface)
{
	const struct adv_verbs *verbs = interface->verbs = adv_device_verbs();
	const char *link = variable_value("ADVERB_LINK");
	struct ibv_device **devices = verbs->get_device_list(NULL);
	struct ibv_port_attr port;
	struct ibv_gid_entry entry;

	if (!devices)
		return port_fail("list the devices");
	interface->context = verbs->open_device(devices[0]);
	verbs->free_device_list(devices);
	if (!interface->context || (errno = verbs->query_port(interface->context, 1, &port)))
		return port_fail("open the device");
	if (verbs->query_gid_ex(interface->context, 1, interface->settings.gid_index, &entry, 0))
		return fail(EINVAL, "there is no GID %u: see 'adverb run -- ibv_devinfo -v'",
			    interface->settings.gid_index);

	const struct ip_address gid = ip_from_ipv6(entry.gid.raw);

	interface->address =
		(struct link_address){ interface->settings.is_connected, .gid = entry.gid };
	interface->groups_go_over_ipv4 = ip_is_ipv4(&gid) && !(link && word_is(link, "shm"));
	interface->datagram_mtu = min_u32(LINK_MTU, mtu_bytes(port.active_mtu)) - FRAME_HEADER;
	interface->mtu = interface->settings.is_connected ? (uint32_t)interface->settings.mtu
							  : interface->datagram_mtu;
	return 0;
}

/* Each connection without the SRQ makes this CQ larger. */
static int make_cq(struct interface *interface)
{
	const struct adv_verbs *verbs = interface->verbs;
	const int entries = SMALL_PACKETS + LARGE_PACKETS + DATAGRAM_RECEIVES +
			    (int)interface->settings.receives;
	struct ibv_modify_cq_attr moderation = { IBV_CQ_ATTR_MODERATE,
						 { MODERATION_COUNT, MODERATION_MICROSECONDS } };

	interface->cq_entries = (uint32_t)entries;
	interface->cq_events = verbs->create_comp_channel(interface->context);
	if (!interface->cq_events)
		return port_fail("create a completion channel");
	interface->cq =
		verbs->create_cq(interface->context, entries, NULL, interface->cq_events, 0);
	if (!interface->cq ||
	    (interface->settings.moderates && (errno = ibv_modify_cq(interface->cq, &moderation))))
		return port_fail("create a CQ");
	fcntl(interface->cq_events->fd, F_SETFL, O_NONBLOCK);
	fcntl(interface->context->async_fd, F_SETFL, O_NONBLOCK);
	return 0;
}

static int make_srq(struct interface *interface)
{
	uint32_t count = (uint32_t)interface->settings.receives;
	struct ibv_srq *srq;

	while (!(srq = interface->verbs->create_srq(
			 interface->pd, &(struct ibv_srq_init_attr){ .attr = { count, 1, 0 } }))) {
		count /= 2;
		if (count < LEAST_RECEIVES)
			return port_fail("create an SRQ");
	}
	adv_device_reuse_receives(srq);

	const int ret =
		pool_open(&interface->shared, interface->pd, count, FRAME_HEADER + interface->mtu);

	interface->shared.srq = srq;
	if (ret == 0)
		input_repost(interface, &interface->shared);
	return ret;
}

int port_start_datagrams(struct interface *interface)
{
	static const int steps[] = { [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
				     [IBV_QPS_RTS] = IBV_QP_SQ_PSN };
	struct ibv_qp_attr attr = { .qkey = LINK_QKEY, .port_num = 1 };

	/* A reset takes the QP's completions out of the CQ, so all its packets are ours again. */
	for (attr.qp_state = IBV_QPS_RESET; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		if ((errno = interface->verbs->modify_qp(interface->datagram_sender.qp, &attr,
							 IBV_QP_STATE | steps[attr.qp_state])))
			return port_fail("start the UD QP");
	sender_abandon(&interface->datagram_sender);
	pool_recall(&interface->datagrams);
	input_repost(interface, &interface->datagrams);
	return 0;
}

static int make_datagram_qp(struct interface *interface)
{
	struct ibv_qp_init_attr init = { .send_cq = interface->cq,
					 .recv_cq = interface->cq,
					 .cap = { DATAGRAM_SLOTS, DATAGRAM_RECEIVES, 1, 1, 0 },
					 .qp_type = IBV_QPT_UD };

	/* Each receive has room for the largest datagram. */
	if (pool_open(&interface->datagrams, interface->pd, DATAGRAM_RECEIVES,
		      GRH_SIZE + SMALL_FRAME))
		return negative_errno();
	interface->datagrams.qp = interface->verbs->create_qp(interface->pd, &init);
	if (!interface->datagrams.qp)
		return port_fail("create the UD QP");
	interface->datagram_sender =
		(struct sender){ interface->datagrams.qp, .slots = DATAGRAM_SLOTS };
	interface->address.qpn = interface->datagrams.qp->qp_num;
	return port_start_datagrams(interface);
}

int port_open(struct interface *interface)
{
	if (open_device(interface) || make_cq(interface))
		return negative_errno();
	interface->pd = interface->verbs->alloc_pd(interface->context);
	if (!interface->pd)
		return port_fail("allocate a PD");
	/* Large enough for what the host sends if someone raises the interface's MTU. */
	if (pool_open(&interface->large, interface->pd, LARGE_PACKETS, FRAME_HEADER + UINT16_MAX) ||
	    pool_open(&interface->small, interface->pd, SMALL_PACKETS, SMALL_FRAME) ||
	    make_datagram_qp(interface))
		return negative_errno();
	return interface->settings.is_connected && interface->settings.has_srq ? make_srq(interface)
									       : 0;
}

void port_close(struct interface *interface)
{
	const struct adv_verbs *verbs = interface->verbs;

	if (!interface->context)
		return;
	datagram_leave_all(interface);
	if (interface->datagrams.qp)
		verbs->destroy_qp(interface->datagrams.qp);
	if (interface->shared.srq)
		verbs->destroy_srq(interface->shared.srq);
	pool_close(&interface->shared);
	pool_close(&interface->datagrams);
	pool_close(&interface->small);
	pool_close(&interface->large);
	if (interface->cq)
		verbs->destroy_cq(interface->cq);
	if (interface->cq_events)
		verbs->destroy_comp_channel(interface->cq_events);
	if (interface->pd)
		verbs->dealloc_pd(interface->pd);
	verbs->close_device(interface->context);
}

void port_take_event(struct watch *watch)
{
	struct interface *interface = container_of(watch, struct interface, device_events);
	struct ibv_async_event event;

	if (interface->verbs->get_async_event(interface->context, &event))
		return;
	interface->verbs->ack_async_event(&event);
	switch (event.event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		if (event.element.qp->qp_context)
			channel_reset(event.element.qp->qp_context);
		else
			interface->datagrams_have_failed = true;
		break;
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_PORT_ACTIVE:
		host_set_carrier(&interface->host, event.event_type == IBV_EVENT_PORT_ACTIVE);
		break;
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_DEVICE_FATAL:
		interface_fail(interface, ENODEV, "the device has failed, or was unplugged");
		break;
	default:
		break;
	}
}
