#include "msg/lane.h"

#include "msg/endpoint.h"
#include "util/random.h"

enum {
	BULK_DEPTH = 31,
	MARKER_ROOM = 1,
	PSN_MASK = 0xffffff,
	FRUITLESS_MAX = 64,
};

#define DRAIN_PATIENCE SECOND /* for a device that never reports the last receive */

static uint32_t control_depth(uint32_t depth)
{
	return depth + 2 * OUTBOX_SIGNAL_EVERY - MARKER_ROOM;
}

uint32_t lanes_completions(uint32_t depth)
{
	return control_depth(depth) + BULK_DEPTH + LANE_KINDS * MARKER_ROOM;
}

static uint64_t work_id(const struct conn *conn, enum work_kind kind)
{
	return (uint64_t)ADV_PEER_INDEX(conn->handle) << WORK_KIND_BITS | kind;
}

void lane_init(struct lane *lane, struct conn *conn, enum lane_kind kind)
{
	*lane = (struct lane){ .kind = kind,
			       .conn = conn,
			       .work_id = work_id(conn,
						  kind == LANE_BULK ? WORK_BULK : WORK_CONTROL) };
}

static bool has_failed(const struct lane *lane)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	return lane->conn->nic->verbs->query_qp(lane->qp, &attr, IBV_QP_STATE, &init) == 0 &&
	       attr.qp_state == IBV_QPS_ERR;
}

static void join(struct lane *lane)
{
	struct conn *conn = lane->conn;
	int ret = nic_connect_qp(conn->nic, lane->qp, lane->psn, &lane->peer_offer.qp);

	if (ret && has_failed(lane)) {
		lane_fail(lane, "it failed before it was connected");
		return;
	}
	if (ret) {
		conn_fail(conn, ret);
		return;
	}
	if (lane->kind == LANE_CONTROL && !outbox_rewind(conn, lane->peer_offer.received)) {
		conn_violation(conn, "it asks to resume at a packet that was never sent");
		return;
	}
	lane->state = LANE_JOINED;
	conn_send_record(conn, &(struct record){ .type = RECORD_READY,
						 .offer = { (uint8_t)lane->kind, lane->epoch } });
}

void lane_offer(struct lane *lane)
{
	struct conn *conn = lane->conn;
	bool is_bulk = lane->kind == LANE_BULK;

	lane->depth = is_bulk ? BULK_DEPTH : control_depth(conn->depth);
	lane->sge_count = is_bulk ? BULK_SGES : 1;
	lane->qp =
		nic_create_qp(conn->nic, lane->kind, lane->depth + MARKER_ROOM, &lane->sge_count);
	if (!lane->qp) {
		conn_fail(conn, negative_errno());
		return;
	}
	lane->qp->qp_context = lane;
	lane->qpn = lane->qp->qp_num;
	lane->state = LANE_OFFERED;
	lane->posted = lane->completed = 0;
	lane->marked = false;
	lane->psn = random_u64() & PSN_MASK;
	lane->epoch = max_u32(lane->epoch + 1, lane->peer_offer.epoch);

	struct record record = { .type = RECORD_OFFER,
				 .offer = { (uint8_t)lane->kind, lane->epoch, conn->inbox.received,
					    conn->nic->address } };

	record.offer.qp.qpn = lane->qpn;
	record.offer.qp.psn = lane->psn;
	conn_send_record(conn, &record);
	if (lane->state == LANE_OFFERED && lane->peer_offer.epoch == lane->epoch)
		join(lane);
}

void lane_take_offer(struct lane *lane, const struct offer *offer)
{
	if (offer->epoch <= lane->peer_offer.epoch) {
		conn_violation(lane->conn, "it offered a QP under an old epoch");
		return;
	}
	lane->peer_offer = *offer;
	if (offer->epoch > lane->epoch)
		lane_break(lane);
	else if (offer->epoch == lane->epoch && lane->state == LANE_OFFERED)
		join(lane);
}

void lane_take_ready(struct lane *lane, uint32_t epoch)
{
	if (lane->state != LANE_JOINED || epoch != lane->epoch)
		return;
	lane->state = LANE_UP;
	if (lane->kind == LANE_CONTROL)
		conn_link_up(lane->conn);
	else
		bulk_push(lane->conn);
}

/* Destroying a QP drops its completions from the CQ, and their receive slots would be lost. */
static void give_up_draining(struct timer *timer)
{
	struct lane *lane = container_of(timer, struct lane, drain_timer);
	const uint32_t epoch = lane->epoch;

	progress_drain(lane->conn->ep, lane->conn->nic);
	if (lane->state == LANE_DRAINING && lane->epoch == epoch)
		lane_drained(lane);
}

static void drain_within(struct lane *lane, int64_t span)
{
	timer_start(&lane->conn->ep->timers, &lane->drain_timer, clock_after(span),
		    give_up_draining);
}

COLD void lane_break(struct lane *lane)
{
	struct conn *conn = lane->conn;
	struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };

	conn_close_bundle(conn);
	if (lane->state == LANE_EMPTY || lane->state == LANE_DRAINING)
		return;
	lane->state = LANE_DRAINING;
	drain_within(lane, conn->nic->verbs->modify_qp(lane->qp, &error, IBV_QP_STATE)
				   ? 0
				   : DRAIN_PATIENCE);
	conn->ep->check_descriptors = true;
	if (lane->kind == LANE_CONTROL)
		conn_link_broke(conn);
}

COLD void lane_fail(struct lane *lane, const char *cause)
{
	if (lane->state != LANE_DRAINING && ++lane->fruitless > FRUITLESS_MAX)
		conn_fail(lane->conn, fail(EHOSTUNREACH, "one QP after another fails: %s", cause));
	lane_break(lane);
}

/*
 * The event says that the QP will take no more from the SRQ. A request posted after it is flushed
 * behind all the QP's other completions, so no receive slot and no buffer is still the device's.
 */
void lane_take_async_event(struct lane *lane, enum ibv_event_type type)
{
	struct ibv_send_wr *refused, marker = { .wr_id = work_id(lane->conn, WORK_MARKER),
						.opcode = IBV_WR_SEND,
						.send_flags = IBV_SEND_SIGNALED };

	lane_break(lane);
	if (type != IBV_EVENT_QP_LAST_WQE_REACHED || lane->marked)
		return;
	lane->marked = true;
	if (ibv_post_send(lane->qp, &marker, &refused))
		drain_within(lane, 0);
}

COLD void lane_drained(struct lane *lane)
{
	struct conn *conn = lane->conn;

	timer_stop(&conn->ep->timers, &lane->drain_timer);
	conn->nic->verbs->destroy_qp(lane->qp);
	lane->qp = NULL;
	lane->qpn = 0;
	lane->state = LANE_EMPTY;
	if (lane->kind == LANE_BULK)
		bulk_rewind(conn);
	if (conn->state == CONN_ENDING) {
		conn_attend(conn);
		return;
	}
	conn->ep->counters.links_replaced++;
	lane_offer(lane);
}
