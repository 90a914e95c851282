/* One turn of an endpoint: completions, descriptors, timers, and the connections they stirred. */
#include "msg/endpoint.h"

enum {

	/* Looking at the sockets is a system call, so it waits for the clock's tick or for quiet.
	 */
	IDLE_POLLS_PER_CHECK = 256,
};

#define LONGEST_TICK (10 * MILLISECOND) /* by which the coarse clock can lag */
#define ACK_DELAY (5 * MILLISECOND)

NOINLINE static void take_send_completion(struct adv_ep *ep, const struct nic *nic,
					  const struct ibv_wc *wc)
{
	struct conn *conn = conn_at(ep, (uint32_t)wc->wr_id >> WORK_KIND_BITS);
	uint32_t position = (uint32_t)(wc->wr_id >> 32);

	if (!conn || conn->nic != nic)
		return;

	struct lane *lane = &conn->lanes[conn->lanes[LANE_BULK].qpn == wc->qp_num];

	if (lane->qpn != wc->qp_num)
		return; /* of a QP that was destroyed before it had drained */
	if ((wc->wr_id & WORK_KIND_MASK) == WORK_MARKER) {
		lane_drained(lane);
	} else if (lane->kind == LANE_BULK) {
		bulk_take_completion(conn, position, wc->status);
	} else if (wc->status == IBV_WC_SUCCESS) {
		lane->completed = position;
		lane->fruitless = 0;
		conn_attend_if_hungry(conn);
	} else if (wc->status == IBV_WC_WR_FLUSH_ERR) {
		lane_break(lane);
	} else {
		lane_fail(lane, ibv_wc_status_str(wc->status));
	}
}

COLD static void fail_conns(struct adv_ep *ep, const struct nic *nic, const char *what)
{
	for (uint32_t i = 0; i < ep->conn_limit; i++)
		if (ep->conns[i].conn && ep->conns[i].conn->nic == nic)
			conn_fail(ep->conns[i].conn,
				  fail(EIO, "%s failed: %s", nic->context->device->name, what));
}

static void poll_device(struct adv_ep *ep, struct nic *nic)
{
	int count = ibv_poll_cq(nic->cq, COMPLETION_BATCH, nic->completions);

	nic->next_completion = 0;
	nic->completion_count = likely(count >= 0) ? (uint32_t)count : 0;
	if (unlikely(count < 0))
		fail_conns(ep, nic, "its CQ cannot be polled");
}

static bool take_completions(struct adv_ep *ep, struct nic *nic)
{
	if (nic->next_completion == nic->completion_count)
		poll_device(ep, nic);

	bool any = nic->next_completion < nic->completion_count;

	ep->outlet_is_low = false;
	while (nic->next_completion < nic->completion_count && !ep->outlet_is_low) {
		const struct ibv_wc *wc = &nic->completions[nic->next_completion++];

		if (likely((wc->wr_id & WORK_KIND_MASK) == WORK_RECEIVE))
			inbox_take(ep, nic, wc);
		else
			take_send_completion(ep, nic, wc);
	}
	/* Not after each message, where it would delay the program's answer. */
	if (nic->spent && (!any || nic->spent_count >= nic->repost_at))
		nic_repost(nic);
	return any;
}

bool progress_completions(struct adv_ep *ep, struct nic *nic)
{
	bundles_close_all(&ep->bundler);
	return take_completions(ep, nic);
}

/* Bounded, since other peers may keep the CQ from ever being empty. */
void progress_drain(struct adv_ep *ep, struct nic *nic)
{
	for (int turns = nic->cq->cqe; turns > 0 && progress_completions(ep, nic); turns--)
		continue;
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
			lane_take_async_event(event.element.qp->qp_context, event.event_type);
			break;
		case IBV_EVENT_CQ_ERR:
		case IBV_EVENT_SRQ_ERR:
		case IBV_EVENT_DEVICE_FATAL:
			fail_conns(watches->ep, nic, ibv_event_type_str(event.event_type));
			break;
		default:
			break;
		}
		nic->verbs->ack_async_event(&event);
	}
}

int progress_watch_nics(struct adv_ep *ep)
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

/* Acknowledges what no answer has, so that both ends of a quiet connection give back memory. */
static void settle_active(struct adv_ep *ep)
{
	list_for_each(struct conn, conn, &ep->active, active.node) {
		list_unmark(&ep->active, &conn->active);
		if (conn->inbox.unacknowledged > 0)
			conn_acknowledge_soon(conn);
		outbox_rest(conn);
	}
}

NOINLINE static bool check_descriptors(struct adv_ep *ep, int64_t tick)
{
	if (tick != ep->tick)
		settle_active(ep);
	ep->tick = tick;
	ep->idle_polls = 0;
	ep->check_descriptors = false;

	bool any = reactor_dispatch(&ep->reactor) > 0;

	ep->check_descriptors |= any; /* one step of set-up is followed by another */
	return any;
}

NOINLINE static void service_conns(struct adv_ep *ep)
{
	struct conn *conn;

	while ((conn = list_first(&ep->attention, struct conn, attention.node))) {
		list_unmark(&ep->attention, &conn->attention);
		conn_service(conn);
	}
}

bool progress(struct adv_ep *ep)
{
	int64_t tick = clock_coarse();
	bool moved = false;

	if (unlikely(!list_empty(&ep->bundler.open)))
		bundles_close_all(&ep->bundler);
	ep->sending_turns += ep->counters.messages_sent != ep->sent_at_last_poll;
	ep->sent_at_last_poll = ep->counters.messages_sent;
	if (unlikely(tick != ep->tick || ep->check_descriptors ||
		     ep->idle_polls >= IDLE_POLLS_PER_CHECK))
		moved = check_descriptors(ep, tick);
	for (uint32_t i = 0; i < ep->nics.count; i++)
		moved |= take_completions(ep, &ep->nics.nics[i]);
	if (unlikely(ep->timers.earliest) && timers_next(&ep->timers) - LONGEST_TICK <= tick)
		moved |= timers_run(&ep->timers, clock_now());
	if (!list_empty(&ep->attention)) {
		service_conns(ep);
		moved = true;
	}
	ep->idle_polls = moved ? 0 : ep->idle_polls + 1;
	return moved;
}

int64_t progress_due(const struct adv_ep *ep)
{
	int64_t due = timers_next(&ep->timers);

	return list_empty(&ep->active) ? due : min_i64(due, clock_after(ACK_DELAY));
}
