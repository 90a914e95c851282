#include "msg/lane.h"

#include "msg/endpoint.h"
#include "util/random.h"

#include <stdio.h>

enum { MARKER_ROOM = 1 };

/* For the event that ends a drain, from a device that has raised one, and from one that may never.
 */
#define DRAIN_PATIENCE SECOND
#define DRAIN_GUESS (20 * MILLISECOND)
/* For a lane's work to leave a trunk, before it is taken back with everyone else's. */
#define TRUNK_PATIENCE (250 * MILLISECOND)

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

bool lane_is_shared(const struct lane *lane)
{
	return lane->kind == LANE_CONTROL && conn_shares(lane->conn);
}

static void pause_is_over(struct timer *timer)
{
	lane_offer(container_of(timer, struct lane, timer));
}

/* The pauses grow by half each time, since each is half of the time that it has been failing. */
void lane_offer_after_pause(struct lane *lane)
{
	struct adv_ep *ep = lane->conn->ep;
	const int64_t now = clock_now(),
		      failed_for = lane->failing_since ? now - lane->failing_since : 0;

	timer_start(&ep->timers, &lane->timer,
		    now + min_i64(failed_for / 2 + 100 * MICROSECOND, ep->tune.backoff),
		    pause_is_over);
}

static bool has_failed(const struct lane *lane)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	return lane->qp &&
	       lane->conn->nic->verbs->query_qp(lane->qp, &attr, IBV_QP_STATE, &init) == 0 &&
	       attr.qp_state == IBV_QPS_ERR;
}

/* A step of making or connecting a QP has failed. A link that once worked may work again. */
static void stumble(struct lane *lane, int status)
{
	struct conn *conn = lane->conn;

	if (!conn->announced && conn->nic->port_is_up && !has_failed(lane)) {
		conn_fail(conn, status);
		return;
	}
	lane_fail(lane, error_sentence());
	if (lane->state == LANE_EMPTY && conn->state < CONN_ENDING)
		lane_offer_after_pause(lane);
}

static void join(struct lane *lane)
{
	struct conn *conn = lane->conn;

	if (lane_is_shared(lane) && !trunk_accept(conn, &lane->peer_offer))
		return;

	int ret = lane_is_shared(lane) ? 0
				       : path_connect_qp(conn->nic, &conn->path, lane->qp,
							 lane->psn, &lane->peer_offer.qp);

	if (ret) {
		stumble(lane, ret);
		return;
	}
	if (lane->kind == LANE_CONTROL && !outbox_rewind(conn, lane->peer_offer.received)) {
		conn_violation(conn, "it asks to resume at a packet that was never sent");
		return;
	}
	lane->state = LANE_JOINED;
	conn_send_record(conn, &(struct record){ .type = RECORD_READY,
						 .offer = { .lane = (uint8_t)lane->kind,
							    .epoch = lane->epoch } });
}

static int make_qp(struct lane *lane)
{
	struct conn *conn = lane->conn;
	int ret = conn_survey_path(conn, lane->failing_since != 0);

	if (ret)
		return ret;
	if (lane_is_shared(lane))
		return trunk_attach(lane);
	lane->sge_count = lane->kind == LANE_BULK ? BULK_SGES : 1;
	lane->qp = nic_create_qp(conn->nic, lane->kind,
				 quota_capacity(conn, lane->kind) + MARKER_ROOM, &lane->sge_count);
	if (!lane->qp)
		return negative_errno();
	conn->ep->counters.queue_pairs++;
	lane->qp->qp_context = lane;
	lane->marked = false;
	lane->psn = random_u64() & PSN_MASK;
	return 0;
}

void lane_offer(struct lane *lane)
{
	struct conn *conn = lane->conn;

	if (lane->state != LANE_EMPTY || conn->state >= CONN_ENDING || !conn_has_line(conn) ||
	    (lane->kind == LANE_BULK && conn_shares(conn) && !conn->branch.has_bulk))
		return;
	timer_stop(&conn->ep->timers, &lane->timer);
	lane->pauses = false;

	int ret = make_qp(lane);

	if (ret) {
		if (ret != -EINPROGRESS)
			stumble(lane, ret);
		return;
	}
	lane->qpn = lane->qp->qp_num;
	lane->state = LANE_OFFERED;
	lane->epoch = max_u32(lane->epoch + 1, lane->peer_offer.epoch);

	struct record record = { .type = RECORD_OFFER,
				 .offer = { .lane = (uint8_t)lane->kind,
					    .epoch = lane->epoch,
					    .received = conn->inbox.received,
					    .qp = path_address(conn->nic, &conn->path) } };

	record.offer.qp.qpn = lane->qpn;
	record.offer.qp.psn = lane->psn;
	if (lane_is_shared(lane))
		trunk_describe(conn, &record.offer);
	conn_send_record(conn, &record);
	if (lane->peer_offer.epoch == lane->epoch)
		join(lane);
}

void lane_restart(struct lane *lane)
{
	lane->epoch = lane->peer_offer.epoch = 0;
	lane->pauses = false;
	lane_offer(lane);
}

void lane_take_offer(struct lane *lane, const struct offer *offer)
{
	if (offer->epoch <= lane->peer_offer.epoch) {
		conn_violation(lane->conn, "it offered a QP under an old epoch");
		return;
	}
	if (lane_is_shared(lane) && !offer->shared.target) {
		conn_violation(lane->conn, "it offered a QP of its own for a shared link");
		return;
	}
	lane->conn->branch.has_bulk |= lane->kind == LANE_BULK;
	lane->peer_offer = *offer;
	if (lane->state == LANE_EMPTY)
		lane_offer(lane);
	else if (offer->epoch > lane->epoch)
		lane_break(lane);
	else if (offer->epoch == lane->epoch && lane->state == LANE_OFFERED)
		join(lane);
}

void lane_take_ready(struct lane *lane, uint32_t epoch)
{
	if (lane->state != LANE_JOINED || epoch != lane->epoch)
		return;
	lane->state = LANE_UP;
	if (lane->kind == LANE_CONTROL) {
		conn_link_up(lane->conn);
		return;
	}
	if (list_empty(&lane->conn->bulk.transfers))
		lane->failing_since = 0;
	bulk_push(lane->conn);
}

static bool has_work_in_qp(const struct lane *lane)
{
	return lane->qp && lane->completed != lane->posted;
}

/* Destroying a QP drops its completions from the CQ, and their receive slots would be lost. */
static void give_up_draining(struct timer *timer)
{
	struct lane *lane = container_of(timer, struct lane, timer);
	const uint32_t epoch = lane->epoch;

	progress_drain(lane->conn->ep, lane->conn->nic);
	if (lane->state != LANE_DRAINING || lane->epoch != epoch)
		return;
	if (lane_is_shared(lane) && has_work_in_qp(lane))
		trunk_fail(lane->conn, "a peer on its shared link has stopped taking packets");
	lane_drained(lane);
}

static void drain_within(struct lane *lane, int64_t span)
{
	timer_start(&lane->conn->ep->timers, &lane->timer, clock_after(span), give_up_draining);
}

void lane_note_drain(struct lane *lane)
{
	if (lane_is_shared(lane) && lane->state == LANE_DRAINING && !has_work_in_qp(lane))
		drain_within(lane, 0);
}

COLD void lane_break(struct lane *lane)
{
	struct conn *conn = lane->conn;
	struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };

	conn_close_bundle(conn);
	if (lane->kind == LANE_CONTROL)
		conn_link_broke(conn);
	if (lane->state == LANE_EMPTY || lane->state == LANE_DRAINING)
		return;
	lane->state = LANE_DRAINING;
	if (lane_is_shared(lane))
		drain_within(lane, has_work_in_qp(lane) ? TRUNK_PATIENCE : 0);
	else if (conn->nic->is_gone || conn->nic->verbs->modify_qp(lane->qp, &error, IBV_QP_STATE))
		drain_within(lane, 0);
	else
		drain_within(lane, conn->nic->reports_last_receive ? DRAIN_PATIENCE : DRAIN_GUESS);
	conn->ep->check_descriptors = true;
}

COLD void lane_fail(struct lane *lane, const char *cause)
{
	struct conn *conn = lane->conn;
	const int64_t now = clock_now();

	if (lane->state == LANE_DRAINING || conn->state >= CONN_ENDING)
		return;
	lane->pauses = lane->failing_since != 0;
	if (!lane->failing_since)
		lane->failing_since = now;
	snprintf(conn->reason, sizeof(conn->reason), "%s", cause);
	lane_break(lane);
	if (lane->kind == LANE_CONTROL)
		return;
	/* A new bulk QP may wait for the peer to poll, but only while its device answers. */
	if (now > conn_patience(conn, lane->failing_since))
		conn_time_out(conn);
	else
		conn_acknowledge_soon(conn);
}

COLD void lane_take_error(struct lane *lane, enum ibv_wc_status status)
{
	struct conn *conn = lane->conn;

	if (status == IBV_WC_WR_FLUSH_ERR) {
		lane_break(lane);
		if (lane_is_shared(lane))
			trunk_fail(conn, "its shared QP has failed");
		return;
	}

	const char *cause = nic_explain_failure(conn->nic, lane->qp, status);

	if (status == IBV_WC_RETRY_EXC_ERR && !conn->announced && conn->nic->port_is_up &&
	    conn->path.kind != PATH_SHARED_MEMORY && lane->state == LANE_UP)
		conn_end(conn, -EHOSTUNREACH, FAREWELL_NO_PATH, cause);
	if (lane_is_shared(lane))
		trunk_fail(conn, cause);
	else
		lane_fail(lane, cause);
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
	lane->marked = lane->conn->nic->reports_last_receive = true;
	if (ibv_post_send(lane->qp, &marker, &refused))
		drain_within(lane, 0);
}

COLD void lane_drained(struct lane *lane)
{
	struct conn *conn = lane->conn;

	timer_stop(&conn->ep->timers, &lane->timer);
	if (!lane_is_shared(lane)) {
		conn->nic->verbs->destroy_qp(lane->qp);
		conn->ep->counters.queue_pairs--;
	}
	lane->qp = NULL;
	lane->qpn = lane->posted = lane->completed = 0;
	lane->state = LANE_EMPTY;
	if (lane->kind == LANE_BULK)
		bulk_rewind(conn);
	if (conn->state == CONN_ENDING) {
		conn_attend(conn);
		return;
	}
	conn->ep->counters.links_replaced++;
	if (lane->pauses)
		lane_offer_after_pause(lane);
	else
		lane_offer(lane);
}
