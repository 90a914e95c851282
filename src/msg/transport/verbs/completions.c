#include "msg/transport/verbs/completions.h"

#include "msg/transport/verbs/events.h"

static struct verbs_pipe *pipe_at(const struct verbs *verbs, uint32_t index)
{
	return likely(index < verbs->max_peers) ? verbs->by_index[index] : NULL;
}

/* By the QP, since nothing in a bad frame can be believed. */
COLD static void blame(struct verbs *verbs, uint32_t qpn, const char *fault)
{
	list_for_each(struct verbs_pipe, pipe, &verbs->pipes, in_verbs)
		if ((pipe->member.target && pipe->member.target->qp_num == qpn) ||
		    pipe->lanes[LANE_CONTROL].qpn == qpn || pipe->lanes[LANE_BULK].qpn == qpn)
			verbs_violate(pipe, fault);
}

/* Whether a pipe that is not simply working should pass the frame up. */
COLD static bool admit(struct verbs_pipe *pipe, const struct frame *frame)
{
	struct lane *lane = &pipe->lanes[LANE_CONTROL];

	if (pipe->has_skipped_frames)
		return false;
	/* A frame that overtakes the peer's READY or CONFIRM record says the same. */
	if (!pipe->is_over)
		lane_take_ready(lane, lane->epoch);
	/* With frames of ours outstanding, only their arrival shows that the link works. */
	if (pipe->was_up ? replay_is_empty(&pipe->replay) : frame->packet.type != FRAME_ACK)
		verbs_link_works(pipe);
	/* The lane broke during set-up. A CONFIRM may yet come, but the rest would follow a gap. */
	pipe->has_skipped_frames = !pipe->was_up && lane->state == LANE_DRAINING;
	return pipe->was_up;
}

/* These return NULL, or what the peer did wrong. */
static const char *take_frames(struct verbs_pipe *pipe, const uint8_t *bytes, uint32_t size)
{
	while (size > 0) {
		const char *fault = size < FRAME_HEADER ? "a frame is shorter than its header"
							: frame_check(bytes);

		if (unlikely(fault))
			return fault;

		struct frame frame = frame_peek(bytes);

		if (unlikely(frame.packet.length > size - FRAME_HEADER))
			return "a frame is longer than the send that holds it";
		if (unlikely(!pipe->works) && !admit(pipe, &frame))
			return NULL;
		fault = replay_take(&pipe->replay, &frame, bytes);
		if (unlikely(fault))
			return fault;
		if (likely(frame.packet.type != FRAME_ACK))
			pipe_received(pipe->pipe.peer, &frame.packet, bytes + FRAME_HEADER);
		bytes += FRAME_HEADER + frame.packet.length;
		size -= FRAME_HEADER + frame.packet.length;
	}
	return NULL;
}

static const char *take_send(struct verbs_pipe *pipe, const uint8_t *bytes, uint32_t size)
{
	const uint32_t acknowledged = pipe->replay.acknowledged.sequence;
	const char *fault = take_frames(pipe, bytes, size);

	if (unlikely(pipe->wants_room) && pipe->replay.acknowledged.sequence != acknowledged) {
		pipe->wants_room = false;
		pipe_has_room(pipe->pipe.peer);
	}
	if (unlikely(pipe->replay.ack_is_urgent))
		verbs_schedule(pipe);
	if (unlikely(!pipe->housekeeping.running))
		verbs_keep_house_soon(pipe);
	return fault;
}

/* What is dropped here is of an earlier epoch, and its sender repeats it. */
NOINLINE static const char *take_shared(struct verbs_pipe *pipe, const struct ibv_wc *wc,
					const uint8_t *bytes)
{
	if (!pipe || pipe->lanes[LANE_CONTROL].state < LANE_JOINED || !pipe->member.target ||
	    pipe->member.target->qp_num != wc->qp_num ||
	    pipe->member.token != frame_peek(bytes).token)
		return NULL;
	return take_send(pipe, bytes, wc->byte_len);
}

static const char *take_arrival(struct verbs *verbs, const struct ibv_wc *wc, const uint8_t *bytes)
{
	if (unlikely(wc->opcode != IBV_WC_RECV || wc->byte_len < FRAME_HEADER))
		return "it sent something that is not a frame";

	const uint32_t token = frame_peek(bytes).token;
	struct verbs_pipe *pipe = pipe_at(verbs, token & TOKEN_INDEX_MASK);

	if (likely(pipe && pipe->token == token && pipe->lanes[LANE_CONTROL].qpn == wc->qp_num))
		return take_send(pipe, bytes, wc->byte_len);
	return nic_slot_is_shared(&verbs->nic, wc->wr_id)
		       ? take_shared(pipe, wc, bytes)
		       : "a frame names another connection or incarnation";
}

static void take_receive(struct verbs *verbs, const struct ibv_wc *wc)
{
	struct receive_slot *slot = &verbs->nic.slots[wc->wr_id >> WORK_KIND_BITS];
	const char *fault = NULL;

	nic_spend(&verbs->nic, slot); /* it is posted again only after this returns */
	if (likely(wc->status == IBV_WC_SUCCESS))
		fault = take_arrival(verbs, wc, slot_bytes(slot));
	else if (wc->status ==
		 IBV_WC_LOC_LEN_ERR) /* for the rest, the QP's events break its lane */
		fault = "a send is longer than the agreed size";
	if (unlikely(fault))
		blame(verbs, wc->qp_num, fault);
}

static void take_control_success(struct verbs_pipe *pipe, uint32_t position)
{
	struct lane *lane = &pipe->lanes[LANE_CONTROL];

	lane->completed = position;
	if (unlikely(!pipe->works)) {
		if (pipe->was_up || pipe->dialled)
			verbs_link_works(pipe);
		lane_note_drain(lane);
	}
	if (replay_has_unsent(&pipe->replay) || pipe->replay.ack_is_urgent || pipe->wants_probe)
		verbs_schedule(pipe);
}

NOINLINE static void take_send_completion(struct verbs *verbs, const struct ibv_wc *wc)
{
	struct verbs_pipe *pipe = pipe_at(verbs, (uint32_t)wc->wr_id >> WORK_KIND_BITS);
	const uint32_t position = (uint32_t)(wc->wr_id >> 32);

	if (!pipe)
		return;

	struct lane *lane = &pipe->lanes[pipe->lanes[LANE_BULK].qpn == wc->qp_num];

	if (lane->qpn != wc->qp_num)
		return; /* of a QP that was destroyed before it had drained */
	if ((wc->wr_id & WORK_KIND_MASK) == WORK_MARKER)
		lane_drained(lane);
	else if (lane->kind == LANE_BULK)
		bulk_take_completion(pipe, position, wc->status);
	else if (wc->status == IBV_WC_SUCCESS)
		take_control_success(pipe, position);
	else
		lane_take_error(lane, wc->status);
}

static void poll_device(struct verbs *verbs)
{
	struct nic *nic = &verbs->nic;
	const int count = ibv_poll_cq(nic->cq, COMPLETION_BATCH, nic->completions);

	nic->next_completion = 0;
	nic->completion_count = likely(count >= 0) ? (uint32_t)count : 0;
	if (unlikely(count < 0))
		events_give_up(verbs, "its CQ cannot be polled");
}

HOT_PATH bool completions_take(struct verbs *verbs, const bool *enough)
{
	struct nic *nic = &verbs->nic;

	if (nic->next_completion == nic->completion_count)
		poll_device(verbs);

	const bool any = nic->next_completion < nic->completion_count;

	while (nic->next_completion < nic->completion_count && !*enough) {
		const struct ibv_wc *wc = &nic->completions[nic->next_completion++];

		if (likely((wc->wr_id & WORK_KIND_MASK) == WORK_RECEIVE))
			take_receive(verbs, wc);
		else
			take_send_completion(verbs, wc);
	}
	/* Not after each message, where it would delay the program's answer. */
	if (nic->spent && (!any || nic->spent_count >= nic->repost_at))
		nic_repost(nic);
	return any;
}

/* Bounded, since other peers may keep the CQ from ever being empty. */
void completions_drain(struct verbs *verbs)
{
	const bool never = false;

	for (int turns = verbs->nic.cq->cqe; turns > 0 && completions_take(verbs, &never); turns--)
		continue;
}
