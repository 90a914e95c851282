#include "msg/transport/verbs/tx.h"

/* A receiver hands on a whole send at once, and a poll seldom has room for more events. */
enum { FRAMES_PER_SEND_MAX = 32 };

uint8_t *tx_reserve(struct pipe *base, uint32_t length)
{
	struct verbs_pipe *pipe = verbs_pipe_of(base);
	uint8_t *body = replay_reserve(&pipe->replay, length);

	pipe->wants_room |= !body;
	if (unlikely(!pipe->housekeeping.running))
		verbs_keep_house_soon(pipe);
	return body;
}

/* Completions only free the send queue, so few are asked for. */
static void post(struct verbs_pipe *pipe, struct ibv_sge sge, unsigned flags)
{
	struct lane *lane = &pipe->lanes[LANE_CONTROL];
	struct ibv_send_wr *refused, work = {
		.wr_id = lane_next_work(lane),
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = flags,
		.qp_type.xrc.remote_srqn = pipe->member.peer_srq,
	};

	if (lane->posted - pipe->signalled_at >= lane->signal_every || flags & IBV_SEND_SIGNALED) {
		pipe->signalled_at = lane->posted;
		work.send_flags |= IBV_SEND_SIGNALED;
	}
	frame_set_token(pointer_from(sge.addr), pipe->frame_token);

	const int ret = ibv_post_send(lane->qp, &work, &refused);

	if (unlikely(ret))
		lane_fail(lane, strerror(ret));
}

static void post_frames(struct verbs_pipe *pipe)
{
	struct replay *replay = &pipe->replay;
	const uint8_t *start = replay_step(&replay->sent).header;
	const struct chunk *chunk = replay->sent.chunk;
	unsigned count = 1;

	for (; count < FRAMES_PER_SEND_MAX && replay_has_unsent(replay); count++) {
		struct replay_cursor next = replay->sent;

		replay_step(&next);
		if (next.chunk != chunk || next.at - start > pipe->send_max)
			break;
		replay->sent = next;
	}
	verbs_loop(pipe)->counters.bundles_sent += count > 2;
	post(pipe,
	     (struct ibv_sge){ (uintptr_t)start, (uint32_t)(replay->sent.at - start),
			       ((const struct ibv_mr *)chunk->registration)->lkey },
	     0);
}

static void post_acknowledgement(struct verbs_pipe *pipe)
{
	const unsigned flags = IBV_SEND_INLINE | (pipe->wants_probe ? IBV_SEND_SIGNALED : 0);
	uint8_t bytes[FRAME_HEADER];

	pipe->wants_probe = false;
	replay_make_ack(&pipe->replay, bytes);
	post(pipe, (struct ibv_sge){ .addr = (uintptr_t)bytes, .length = sizeof(bytes) }, flags);
}

/* What finds no room is posted when a completion makes some. */
void tx_flush(struct pipe *base)
{
	struct verbs_pipe *pipe = verbs_pipe_of(base);
	const struct lane *lane = &pipe->lanes[LANE_CONTROL];
	const struct replay *replay = &pipe->replay;

	if (unlikely(!pipe->budget.wide.listed))
		budget_consider(pipe, replay->written.sequence - replay->sent.sequence);
	while (replay_has_unsent(replay) && lane_room(lane) > 0)
		post_frames(pipe);
	if (unlikely(replay->ack_is_urgent || pipe->wants_probe) && lane_room(lane) > 0)
		post_acknowledgement(pipe);
}

void tx_commit(struct pipe *base, const struct packet *packet)
{
	struct verbs_pipe *pipe = verbs_pipe_of(base);
	struct replay *replay = &pipe->replay;

	replay_commit(replay, packet);
	if (replay->written.sequence - replay->sent.sequence >= FRAMES_PER_SEND_MAX ||
	    replay_unsent_bytes(replay) >= pipe->send_max / 2)
		tx_flush(base);
}

void tx_probe(struct verbs_pipe *pipe)
{
	pipe->wants_probe = true;
	verbs_schedule(pipe);
}
