#include "msg/transport/verbs/events.h"

#include "util/error.h"

COLD void events_give_up(struct verbs *verbs, const char *what)
{
	if (verbs->nic.is_gone)
		return;
	verbs->nic.is_gone = true;
	list_for_each(struct verbs_pipe, pipe, &verbs->pipes, in_verbs)
		verbs_fail(pipe, fail(ENODEV, "%s is out of use: %s", nic_name(&verbs->nic), what));
}

static void fail_lane(struct lane *lane)
{
	const struct nic *nic = lane->pipe->nic;

	error_describe(ENETDOWN, "port %u of %s %s", nic->port, nic_name(nic),
		       nic->port_is_up ? "has a new LID" : "is down");
	lane_fail(lane, error_sentence());
	if (lane_is_shared(lane))
		trunk_fail(lane->pipe, error_sentence());
}

/* Links stall at once when the port goes down, and try again at once when it is back. */
static void take_port_change(struct verbs *verbs)
{
	struct nic *nic = &verbs->nic;
	const uint16_t old_lid = nic->lid;

	nic_survey_port(nic);
	list_for_each(struct verbs_pipe, pipe, &verbs->pipes, in_verbs) {
		if (nic->port_is_up)
			path_survey(nic, &pipe->path);
		for (enum lane_kind kind = LANE_KINDS; kind-- > 0;) {
			if (nic->port_is_up && nic->lid == old_lid)
				lane_offer(&pipe->lanes[kind]);
			else
				fail_lane(&pipe->lanes[kind]);
		}
	}
}

static void take_completion_event(struct watch *watch)
{
	struct nic *nic = &container_of(watch, struct verbs, completions)->nic;
	struct ibv_cq *cq;
	void *unused;

	if (nic->verbs->get_cq_event(nic->channel, &cq, &unused) == 0)
		nic->verbs->ack_cq_events(cq, 1);
}

static void take_async_event(struct verbs *verbs, const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		if (event->element.qp->qp_context)
			lane_take_async_event(event->element.qp->qp_context, event->event_type);
		break;
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_SRQ_ERR:
		events_give_up(verbs, ibv_event_type_str(event->event_type));
		break;
	case IBV_EVENT_DEVICE_FATAL:
		events_give_up(verbs, "it was unplugged, or has failed");
		break;
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_PORT_ACTIVE:
	case IBV_EVENT_LID_CHANGE:
	case IBV_EVENT_GID_CHANGE:
		if (event->element.port_num == verbs->nic.port)
			take_port_change(verbs);
		break;
	default:
		break;
	}
}

static void take_async_events(struct watch *watch)
{
	struct verbs *verbs = container_of(watch, struct verbs, async_events);
	struct nic *nic = &verbs->nic;
	struct ibv_async_event event;

	while (nic->verbs->get_async_event(nic->context, &event) == 0) {
		take_async_event(verbs, &event);
		nic->verbs->ack_async_event(&event);
	}
	if (errno != EAGAIN && errno != EINTR)
		events_give_up(verbs, "it was unplugged, or has failed");
	if (nic->is_gone) /* its descriptors would be ready for ever */
		events_forget(verbs);
}

int events_watch(struct verbs *verbs)
{
	struct reactor *reactor = &verbs->transport.loop->reactor;

	verbs->completions.fd = verbs->nic.channel->fd;
	verbs->async_events.fd = verbs->nic.context->async_fd;

	int ret = reactor_watch(reactor, &verbs->completions, EPOLLIN, take_completion_event);

	if (ret == 0)
		ret = reactor_watch(reactor, &verbs->async_events, EPOLLIN, take_async_events);
	return ret ? fail(-ret, "cannot watch a device's descriptors: %m") : 0;
}

void events_forget(struct verbs *verbs)
{
	reactor_forget(&verbs->transport.loop->reactor, &verbs->async_events);
	reactor_forget(&verbs->transport.loop->reactor, &verbs->completions);
}
