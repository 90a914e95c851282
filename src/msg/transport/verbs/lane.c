#include "msg/transport/verbs/lane.h"

#include "msg/transport/verbs/pipe.h"

#include "msg/transport/verbs/completions.h"
#include "msg/transport/verbs/tx.h"
#include "util/error.h"
#include "util/random.h"

enum { MARKER_ROOM = 1 };

/* How long to await the event that ends a drain: if the device has ever raised one, and if not. */
#define DRAIN_PATIENCE SECOND
#define DRAIN_GUESS (20 * MILLISECOND)
/* For a lane's work to leave a trunk, before it is taken back with everyone else's. */
#define TRUNK_PATIENCE (250 * MILLISECOND)

static uint64_t work_id(const struct verbs_pipe *pipe, enum work_kind kind)
{
	return (uint64_t)(pipe->token & TOKEN_INDEX_MASK) << WORK_KIND_BITS | kind;
}

void lane_init(struct lane *lane, struct verbs_pipe *pipe, enum lane_kind kind)
{
	*lane = (struct lane){ .kind = kind,
			       .pipe = pipe,
			       .work_id = work_id(pipe,
						  kind == LANE_BULK ? WORK_BULK : WORK_CONTROL) };
}

bool lane_is_shared(const struct lane *lane)
{
	return lane->kind == LANE_CONTROL && verbs_shares(lane->pipe);
}

static void pause_is_over(struct timer *timer)
{
	lane_offer(container_of(timer, struct lane, timer));
}

/* The pauses grow by half each time, since each is half of the time that it has been failing. */
void lane_offer_after_pause(struct lane *lane)
{
	struct loop *loop = verbs_loop(lane->pipe);
	const int64_t now = clock_now(),
		      failed_for = lane->failing_since ? now - lane->failing_since : 0;

	timer_start(&loop->timers, &lane->timer,
		    now + min_i64(failed_for / 2 + 100 * MICROSECOND, loop->tune.backoff),
		    pause_is_over);
}

static bool has_failed(const struct lane *lane)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	return lane->qp &&
	       lane->pipe->nic->verbs->query_qp(lane->qp, &attr, IBV_QP_STATE, &init) == 0 &&
	       attr.qp_state == IBV_QPS_ERR;
}

/* A step of making or connecting a QP has failed. A link that once worked may work again. */
static void stumble(struct lane *lane, int status)
{
	struct verbs_pipe *pipe = lane->pipe;

	if (!pipe->was_up && pipe->nic->port_is_up && !has_failed(lane)) {
		verbs_fail(pipe, status);
		return;
	}
	lane_fail(lane, error_sentence());
	if (lane->state == LANE_EMPTY && !pipe->is_over)
		lane_offer_after_pause(lane);
}

static void join(struct lane *lane)
{
	struct verbs_pipe *pipe = lane->pipe;

	if (lane_is_shared(lane) && !trunk_accept(pipe, &lane->peer_offer))
		return;

	int ret = lane_is_shared(lane) ? 0
				       : path_connect_qp(pipe->nic, &pipe->path, lane->qp,
							 lane->psn, &lane->peer_offer.qp);

	if (ret) {
		stumble(lane, ret);
		return;
	}
	if (lane->kind == LANE_CONTROL &&
	    !replay_rewind(&pipe->replay, lane->peer_offer.received)) {
		verbs_violate(pipe, "it asks to resume at a frame that was never sent");
		return;
	}
	if (lane->kind == LANE_CONTROL) {
		pipe->signalled_at = 0;
		pipe_has_room(pipe->pipe.peer); /* the peer's count may have freed some */
	}
	lane->state = LANE_JOINED;
	pipe_send_record(pipe->pipe.peer, &(struct record){ .type = RECORD_READY,
							    .offer = { .lane = (uint8_t)lane->kind,
								       .epoch = lane->epoch } });
}

static int make_qp(struct lane *lane)
{
	struct verbs_pipe *pipe = lane->pipe;
	int ret = verbs_survey_path(pipe, lane->failing_since != 0);

	if (ret)
		return ret;
	if (lane_is_shared(lane))
		return trunk_attach(lane);
	lane->sge_count = lane->kind == LANE_BULK ? BULK_SGES : 1;
	lane->qp = nic_create_qp(pipe->nic, lane->kind,
				 budget_capacity(pipe, lane->kind) + MARKER_ROOM, &lane->sge_count);
	if (!lane->qp)
		return negative_errno();
	verbs_loop(pipe)->counters.queue_pairs++;
	lane->qp->qp_context = lane;
	lane->marked = false;
	lane->psn = random_u64() & PSN_MASK;
	return 0;
}

void lane_offer(struct lane *lane)
{
	struct verbs_pipe *pipe = lane->pipe;

	if (lane->state != LANE_EMPTY || pipe->is_over || !pipe->has_socket ||
	    (lane->kind == LANE_BULK && verbs_shares(pipe) && !pipe->member.has_bulk))
		return;
	timer_stop(&verbs_loop(pipe)->timers, &lane->timer);
	lane->pauses = false;

	int ret = make_qp(lane);

	if (ret) {
		if (ret != -EINPROGRESS)
			stumble(lane, ret);
		return;
	}
	lane->qpn = lane->qp->qp_num;
	lane->state = LANE_OFFERED;
	pipe->has_skipped_frames &= lane->kind != LANE_CONTROL;
	lane->epoch = max_u32(lane->epoch + 1, lane->peer_offer.epoch);

	struct record record = { .type = RECORD_OFFER,
				 .offer = { .lane = (uint8_t)lane->kind,
					    .epoch = lane->epoch,
					    .received = pipe->replay.received,
					    .qp = path_address(pipe->nic, &pipe->path) } };

	record.offer.qp.qpn = lane->qpn;
	record.offer.qp.psn = lane->psn;
	if (lane_is_shared(lane))
		trunk_describe(pipe, &record.offer);
	pipe_send_record(pipe->pipe.peer, &record);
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
		verbs_violate(lane->pipe, "it offered a QP under an old epoch");
		return;
	}
	if (lane_is_shared(lane) && !offer->shared.target) {
		verbs_violate(lane->pipe, "it offered a QP of its own for a shared link");
		return;
	}
	lane->pipe->member.has_bulk |= lane->kind == LANE_BULK;
	lane->peer_offer = *offer;
	if (lane->state == LANE_EMPTY)
		lane_offer(lane);
	else if (offer->epoch > lane->epoch)
		lane_break(lane, NULL);
	else if (offer->epoch == lane->epoch && lane->state == LANE_OFFERED)
		join(lane);
}

void lane_take_ready(struct lane *lane, uint32_t epoch)
{
	if (lane->state != LANE_JOINED || epoch != lane->epoch)
		return;
	lane->state = LANE_UP;
	if (lane->kind == LANE_CONTROL) {
		verbs_link_joined(lane->pipe);
		return;
	}
	if (list_empty(&lane->pipe->bulk.waiting))
		lane->failing_since = 0;
	bulk_push(lane->pipe);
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

	completions_drain(lane->pipe->verbs);
	if (lane->state != LANE_DRAINING || lane->epoch != epoch)
		return;
	if (lane_is_shared(lane) && has_work_in_qp(lane))
		trunk_fail(lane->pipe, "a peer on its shared link has stopped taking packets");
	lane_drained(lane);
}

void lane_stop_draining(struct lane *lane)
{
	if (lane->state == LANE_DRAINING)
		give_up_draining(&lane->timer);
}

static void drain_within(struct lane *lane, int64_t span)
{
	timer_start(&verbs_loop(lane->pipe)->timers, &lane->timer, clock_after(span),
		    give_up_draining);
}

void lane_note_drain(struct lane *lane)
{
	if (lane_is_shared(lane) && lane->state == LANE_DRAINING && !has_work_in_qp(lane))
		drain_within(lane, 0);
}

COLD void lane_break(struct lane *lane, const char *cause)
{
	struct verbs_pipe *pipe = lane->pipe;
	struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };

	if (lane->kind == LANE_CONTROL)
		verbs_link_broke(pipe, cause);
	if (lane->state == LANE_EMPTY || lane->state == LANE_DRAINING)
		return;
	lane->state = LANE_DRAINING;
	if (lane_is_shared(lane))
		drain_within(lane, has_work_in_qp(lane) ? TRUNK_PATIENCE : 0);
	else if (pipe->nic->is_gone || pipe->nic->verbs->modify_qp(lane->qp, &error, IBV_QP_STATE))
		drain_within(lane, 0);
	else
		drain_within(lane, pipe->nic->reports_last_receive ? DRAIN_PATIENCE : DRAIN_GUESS);
	verbs_loop(pipe)->check_descriptors = true;
}

COLD void lane_fail(struct lane *lane, const char *cause)
{
	struct verbs_pipe *pipe = lane->pipe;
	const int64_t now = clock_now();

	if (lane->state == LANE_DRAINING || pipe->is_over)
		return;
	lane->pauses = lane->failing_since != 0;
	if (!lane->failing_since)
		lane->failing_since = now;
	lane_break(lane, cause);
	/* If the peer's device has gone, the control lane is to find out too. */
	if (lane->kind == LANE_BULK && pipe->works)
		tx_probe(pipe);
}

COLD void lane_take_error(struct lane *lane, enum ibv_wc_status status)
{
	struct verbs_pipe *pipe = lane->pipe;

	if (status == IBV_WC_WR_FLUSH_ERR) {
		lane_break(lane, NULL);
		if (lane_is_shared(lane))
			trunk_fail(pipe, "its shared QP has failed");
		return;
	}

	const char *cause = nic_explain_failure(pipe->nic, lane->qp, status);

	if (status == IBV_WC_RETRY_EXC_ERR && !pipe->was_up && pipe->nic->port_is_up &&
	    pipe->path.kind != PATH_SHARED_MEMORY && lane->state == LANE_UP)
		verbs_fail(pipe, -EHOSTUNREACH);
	if (lane_is_shared(lane))
		trunk_fail(pipe, cause);
	else
		lane_fail(lane, cause);
}

/*
 * The event says that the QP will take no more from the SRQ. A request posted after it is flushed
 * behind all the QP's other completions, so no receive slot and no buffer is still the device's.
 */
void lane_take_async_event(struct lane *lane, enum ibv_event_type type)
{
	struct ibv_send_wr *refused, marker = { .wr_id = work_id(lane->pipe, WORK_MARKER),
						.opcode = IBV_WR_SEND,
						.send_flags = IBV_SEND_SIGNALED };

	lane_break(lane, NULL);
	if (type != IBV_EVENT_QP_LAST_WQE_REACHED || lane->marked)
		return;
	lane->marked = lane->pipe->nic->reports_last_receive = true;
	if (ibv_post_send(lane->qp, &marker, &refused))
		drain_within(lane, 0);
}

COLD void lane_drained(struct lane *lane)
{
	struct verbs_pipe *pipe = lane->pipe;

	timer_stop(&verbs_loop(pipe)->timers, &lane->timer);
	if (!lane_is_shared(lane)) {
		pipe->nic->verbs->destroy_qp(lane->qp);
		verbs_loop(pipe)->counters.queue_pairs--;
	}
	if (lane->kind == LANE_BULK)
		bulk_rewind(pipe);
	lane->qp = NULL;
	lane->qpn = lane->posted = lane->completed = 0;
	lane->state = LANE_EMPTY;
	if (pipe->is_closing)
		verbs_note_drained(pipe);
	if (pipe->is_over)
		return;
	verbs_loop(pipe)->counters.links_replaced++;
	if (lane->pauses)
		lane_offer_after_pause(lane);
	else
		lane_offer(lane);
}

void lane_describe(const struct lane *lane, struct text *text)
{
	static const char *const states[] = { "empty", "offered", "joined", "up", "draining" };

	text_add(text, "%s lane: %s, QP %#x, epoch %u, %u of %u posted\n",
		 lane->kind == LANE_BULK ? "bulk" : "control", states[lane->state], lane->qpn,
		 lane->epoch, lane->posted - lane->completed, lane->depth);
}
