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
		lane->failing_since = 0;
		if (unlikely(conn->state != CONN_UP)) {
			conn_link_works(conn);
			lane_note_drain(lane);
		}
		conn_attend_if_hungry(conn);
	} else {
		lane_take_error(lane, wc->status);
	}
}

static void poll_device(struct adv_ep *ep, struct nic *nic)
{
	int count = ibv_poll_cq(nic->cq, COMPLETION_BATCH, nic->completions);

	nic->next_completion = 0;
	nic->completion_count = likely(count >= 0) ? (uint32_t)count : 0;
	if (unlikely(count < 0))
		nic_events_give_up(ep, nic, "its CQ cannot be polled");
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

/* Acknowledges what no answer has, so that both ends of a quiet connection give back memory. */
static void settle_active(struct adv_ep *ep)
{
	list_for_each(struct conn, conn, &ep->active, active.node) {
		list_unmark(&ep->active, &conn->active);
		if (conn->inbox.unacknowledged > 0)
			conn_acknowledge_soon(conn);
		outbox_rest(conn);
	}
	if (ep->quotas.is_short)
		quota_reclaim(ep);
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
