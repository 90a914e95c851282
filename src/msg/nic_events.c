/* What a device says besides completions: wake-ups, failed QPs, changes of its port, its end. */
#include "msg/endpoint.h"

COLD void nic_events_give_up(struct adv_ep *ep, struct nic *nic, const char *what)
{
	if (nic->is_gone)
		return;
	nic->is_gone = true;
	for (uint32_t i = 0; i < ep->conn_limit; i++)
		if (ep->conns[i].conn && ep->conns[i].conn->nic == nic)
			conn_fail(ep->conns[i].conn,
				  fail(ENODEV, "%s is out of use: %s", nic_name(nic), what));
}

/* Links stall at once when the port goes down, and try again at once when it is back. */
static void take_port_change(struct adv_ep *ep, struct nic *nic)
{
	const uint16_t old_lid = nic->lid;

	nic_survey_port(nic);
	for (uint32_t i = 0; i < ep->conn_limit; i++) {
		struct conn *conn = ep->conns[i].conn;

		if (!conn || conn->nic != nic)
			continue;
		if (nic->port_is_up)
			path_survey(nic, &conn->path);
		for (enum lane_kind kind = LANE_KINDS; kind-- > 0;) {
			if (nic->port_is_up && nic->lid == old_lid) {
				lane_offer(&conn->lanes[kind]);
				continue;
			}
			error_describe(ENETDOWN, "port %u of %s %s", nic->port, nic_name(nic),
				       nic->port_is_up ? "has a new LID" : "is down");
			lane_fail(&conn->lanes[kind], error_sentence());
			if (lane_is_shared(&conn->lanes[kind]))
				trunk_fail(conn, conn->reason);
		}
	}
}

static void take_completion_events(struct watch *watch)
{
	struct nic *nic = container_of(watch, struct nic_watches, completions)->nic;
	struct ibv_cq *cq;
	void *unused;

	if (nic->verbs->get_cq_event(nic->channel, &cq, &unused) == 0) {
		nic->verbs->ack_cq_events(cq, 1);
		nic->armed = false;
	}
}

static void take_async_events(struct watch *watch)
{
	struct nic_watches *watches = container_of(watch, struct nic_watches, async_events);
	struct nic *nic = watches->nic;
	struct ibv_async_event event;

	while (nic->verbs->get_async_event(nic->context, &event) == 0) {
		switch (event.event_type) {
		case IBV_EVENT_QP_FATAL:
		case IBV_EVENT_QP_REQ_ERR:
		case IBV_EVENT_QP_ACCESS_ERR:
		case IBV_EVENT_QP_LAST_WQE_REACHED:
			if (event.element.qp->qp_context)
				lane_take_async_event(event.element.qp->qp_context,
						      event.event_type);
			break;
		case IBV_EVENT_CQ_ERR:
		case IBV_EVENT_SRQ_ERR:
			nic_events_give_up(watches->ep, nic, ibv_event_type_str(event.event_type));
			break;
		case IBV_EVENT_DEVICE_FATAL:
			nic_events_give_up(watches->ep, nic, "it was unplugged, or has failed");
			break;
		case IBV_EVENT_PORT_ERR:
		case IBV_EVENT_PORT_ACTIVE:
		case IBV_EVENT_LID_CHANGE:
		case IBV_EVENT_GID_CHANGE:
			if (event.element.port_num == nic->port)
				take_port_change(watches->ep, nic);
			break;
		default:
			break;
		}
		nic->verbs->ack_async_event(&event);
	}
	if (errno != EAGAIN && errno != EINTR)
		nic_events_give_up(watches->ep, nic, "it was unplugged, or has failed");
	if (nic->is_gone) { /* its descriptors would be ready for ever */
		reactor_forget(&watches->ep->reactor, &watches->async_events);
		reactor_forget(&watches->ep->reactor, &watches->completions);
	}
}

int nic_events_watch(struct adv_ep *ep)
{
	int ret = 0;

	for (uint32_t i = 0; i < ep->nics.count && ret == 0; i++) {
		struct nic *nic = &ep->nics.nics[i];
		struct nic_watches *watches = &ep->watches[i];

		*watches = (struct nic_watches){
			ep, nic, { .fd = nic->channel->fd }, { .fd = nic->context->async_fd }
		};
		ret = reactor_watch(&ep->reactor, &watches->completions, EPOLLIN,
				    take_completion_events);
		if (ret == 0)
			ret = reactor_watch(&ep->reactor, &watches->async_events, EPOLLIN,
					    take_async_events);
	}
	return ret ? fail(-ret, "cannot watch a device's descriptors: %m") : 0;
}
