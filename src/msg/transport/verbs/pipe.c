/* A verbs pipe's table of operations, and its life. */
#include "msg/transport/verbs/pipe.h"

#include "msg/transport/verbs/completions.h"
#include "msg/transport/verbs/tx.h"
#include "util/error.h"

#include <inttypes.h>
#include <stdlib.h>

/* For the first probe, if another transport can be tried. */
#define PROBE_PATIENCE (1500 * MILLISECOND)
#define BUSY_PERIOD (5 * MILLISECOND)

int verbs_survey_path(struct verbs_pipe *pipe, bool afresh)
{
	int ret = pipe->nic->port_is_up && !afresh ? 0 : nic_survey_port(pipe->nic);

	return ret || (pipe->path.mtu && !afresh) ? ret : path_survey(pipe->nic, &pipe->path);
}

COLD void verbs_fail(struct verbs_pipe *pipe, int status)
{
	if (!pipe->is_over)
		pipe_failed(pipe->pipe.peer, status);
	pipe->is_over = true;
}

COLD void verbs_violate(struct verbs_pipe *pipe, const char *fault)
{
	pipe->is_over = true;
	pipe_violated(pipe->pipe.peer, fault);
}

static void probe_is_late(struct timer *timer)
{
	struct verbs_pipe *pipe = container_of(timer, struct verbs_pipe, timer);

	completions_drain(pipe->verbs);
	if (!pipe->was_up)
		verbs_fail(pipe,
			   fail(EHOSTUNREACH, "the peer's device does not answer %s%s",
				nic_name(pipe->nic),
				pipe->nic->reach.flags & REACH_ROCE ? ": is UDP port 4791 blocked?"
								    : ""));
}

void verbs_link_joined(struct verbs_pipe *pipe)
{
	/* The dialler alone decides whether a first link works. */
	if (!pipe->was_up && !pipe->dialled)
		return;
	/* A probe also repeats the last acknowledgement, which may have been lost. */
	tx_probe(pipe);
	if (pipe->was_up)
		pipe_relinked(pipe->pipe.peer);
	else if (pipe->has_next && !pipe->timer.running)
		timer_start(&verbs_loop(pipe)->timers, &pipe->timer, clock_after(PROBE_PATIENCE),
			    probe_is_late);
}

static void come_up(struct verbs_pipe *pipe)
{
	if (!pipe->was_up && pipe->dialled)
		pipe_send_record(pipe->pipe.peer, &(struct record){ .type = RECORD_CONFIRM });
	timer_stop(&verbs_loop(pipe)->timers, &pipe->timer);
	pipe->was_up = true;
	pipe_up(pipe->pipe.peer);
}

COLD void verbs_link_works(struct verbs_pipe *pipe)
{
	if (pipe->is_over || pipe->lanes[LANE_CONTROL].state != LANE_UP)
		return;
	pipe->works = true;
	pipe->lanes[LANE_CONTROL].failing_since = 0;
	come_up(pipe);
}

void verbs_link_broke(struct verbs_pipe *pipe, const char *cause)
{
	struct lane *lane = &pipe->lanes[LANE_CONTROL];

	if (!lane->failing_since)
		lane->failing_since = clock_now();
	pipe->works = false;
	if (!pipe->is_over)
		pipe_stalled(pipe->pipe.peer, cause);
}

static void keep_house(struct timer *timer)
{
	struct verbs_pipe *pipe = container_of(timer, struct verbs_pipe, housekeeping);

	if (replay_owes_ack(&pipe->replay)) {
		pipe->replay.ack_is_urgent = true;
		verbs_schedule(pipe);
	}
	replay_rest(&pipe->replay);
	if (pipe->verbs->budgets.is_short)
		budgets_reclaim(pipe->verbs);
	if (pipe->wants_room && replay_is_empty(&pipe->replay)) { /* it was short of memory */
		pipe->wants_room = false;
		pipe_has_room(pipe->pipe.peer);
	}
}

NOINLINE void verbs_keep_house_soon(struct verbs_pipe *pipe)
{
	loop_start_lazy_timer(verbs_loop(pipe), &pipe->housekeeping, BUSY_PERIOD, keep_house);
}

static void start(struct pipe *base)
{
	struct verbs_pipe *pipe = verbs_pipe_of(base);
	const int ret = budget_open(pipe);

	if (ret) {
		verbs_fail(pipe, ret);
		return;
	}
	lane_offer(&pipe->lanes[LANE_BULK]);
	lane_offer(&pipe->lanes[LANE_CONTROL]);
}

static bool has_delivered(struct pipe *base, enum packet_scope scope)
{
	return replay_has_delivered(&verbs_pipe_of(base)->replay, scope);
}

static void drain(struct pipe *base)
{
	completions_drain(verbs_pipe_of(base)->verbs);
}

/* Epochs start again on a new socket, so both lanes are replaced. */
static void socket_changed(struct pipe *base, int socket)
{
	struct verbs_pipe *pipe = verbs_pipe_of(base);

	pipe->has_socket = socket >= 0;
	for (enum lane_kind kind = LANE_KINDS; kind-- > 0;) {
		if (pipe->has_socket)
			lane_restart(&pipe->lanes[kind]);
		else
			lane_break(&pipe->lanes[kind], NULL);
	}
}

static void take_confirmation(struct verbs_pipe *pipe)
{
	if (pipe->was_up || pipe->dialled)
		return;
	verbs_link_works(pipe);
	if (!pipe->was_up) { /* it has broken again already */
		come_up(pipe);
		pipe_stalled(pipe->pipe.peer, NULL);
	}
}

static void take_record(struct pipe *base, const struct record *record)
{
	struct verbs_pipe *pipe = verbs_pipe_of(base);

	if (pipe->is_over)
		return;
	if (record->type == RECORD_OFFER)
		lane_take_offer(&pipe->lanes[record->offer.lane], &record->offer);
	else if (record->type == RECORD_READY)
		lane_take_ready(&pipe->lanes[record->offer.lane], record->offer.epoch);
	else if (record->type == RECORD_CONFIRM)
		take_confirmation(pipe);
	else
		trunk_take_record(pipe, record);
}

static void describe(struct pipe *base, struct pipe_figures *figures, struct text *text)
{
	static const char *const kinds[] = { "none", "UDP", "RoCEv2", "adapters", "shared memory" };
	const struct verbs_pipe *pipe = verbs_pipe_of(base);
	const struct replay *replay = &pipe->replay;
	const struct nic *nic = pipe->nic;

	*figures = (struct pipe_figures){ pipe->lanes[LANE_CONTROL].qpn, replay->written.sequence,
					  replay->written.sequence - replay->acknowledged.sequence,
					  replay->received };
	text_add(text, "path: %s on %s, port %u %s, GID %s at index %u, MTU %u\n",
		 kinds[pipe->path.kind], nic_name(nic), nic->port, nic->port_is_up ? "up" : "down",
		 gid_text(&pipe->path.gid).text, pipe->path.gid_index, mtu_bytes(pipe->path.mtu));
	if (verbs_shares(pipe))
		text_add(text, "shared link: XRC domain %016" PRIx64 ", SRQ %#x\n",
			 pipe->member.peer_domain, pipe->member.peer_srq);
	lane_describe(&pipe->lanes[LANE_CONTROL], text);
	lane_describe(&pipe->lanes[LANE_BULK], text);
	replay_describe(replay, text);
}

static void free_pipe(struct timer *timer)
{
	struct verbs_pipe *pipe = container_of(timer, struct verbs_pipe, timer);
	struct verbs *verbs = pipe->verbs;
	struct loop *loop = verbs_loop(pipe);
	struct peer *peer = pipe->pipe.peer;

	bulk_close(pipe);
	trunk_leave(pipe);
	budget_close(pipe);
	replay_free(&pipe->replay);
	for (enum lane_kind kind = 0; kind < LANE_KINDS; kind++)
		timer_stop(&loop->timers, &pipe->lanes[kind].timer);
	timer_stop(&loop->timers, &pipe->timer);
	timer_stop(&loop->lazy_timers, &pipe->housekeeping);
	list_unmark(&verbs->pending, &pipe->pending);
	list_remove(&verbs->pipes, &pipe->in_verbs);
	verbs->by_index[pipe->token & TOKEN_INDEX_MASK] = NULL;
	free(pipe);
	pipe_closed(peer);
}

/* By a timer, since the caller may be in the middle of one of the pipe's lanes. */
void verbs_note_drained(struct verbs_pipe *pipe)
{
	if (pipe->lanes[LANE_CONTROL].state == LANE_EMPTY &&
	    pipe->lanes[LANE_BULK].state == LANE_EMPTY)
		timer_start(&verbs_loop(pipe)->timers, &pipe->timer, 0, free_pipe);
}

static void close_pipe(struct pipe *base)
{
	struct verbs_pipe *pipe = verbs_pipe_of(base);

	pipe->is_over = pipe->is_closing = true;
	timer_stop(&verbs_loop(pipe)->timers, &pipe->timer);
	for (enum lane_kind kind = 0; kind < LANE_KINDS; kind++)
		lane_break(&pipe->lanes[kind], NULL);
	if (pipe->was_up) {
		verbs_note_drained(pipe);
		return;
	}
	/* A pipe that was never up has lent the device no buffer. */
	for (enum lane_kind kind = 0; kind < LANE_KINDS; kind++)
		lane_stop_draining(&pipe->lanes[kind]);
	free_pipe(&pipe->timer);
}

static const struct pipe_ops pipe_ops = {
	.start = start,
	.reserve = tx_reserve,
	.commit = tx_commit,
	.flush = tx_flush,
	.has_delivered = has_delivered,
	.drain = drain,
	.socket_changed = socket_changed,
	.take_record = take_record,
	.describe = describe,
	.close = close_pipe,
};

struct pipe *verbs_connect(struct transport *transport, const struct pipe_terms *terms)
{
	struct verbs *verbs = verbs_of(transport);
	struct path path = { .kind = path_kind_between(&terms->ours, &terms->theirs) };

	if (verbs_start(verbs))
		return NULL;

	struct verbs_pipe *pipe = calloc(1, sizeof(*pipe));
	const uint32_t limit = max_u32(terms->window, 2 * verbs->chunks.chunk_size);

	if (!pipe)
		return fail_null(ENOMEM, "no memory for a connection");
	memcpy(path.gid.raw, terms->ours.gid, GID_SIZE);
	memcpy(path.peer_gid.raw, terms->theirs.gid, GID_SIZE);
	*pipe = (struct verbs_pipe){
		.pipe = { &pipe_ops, transport, terms->peer, terms->eager },
		.verbs = verbs,
		.nic = &verbs->nic,
		.token = terms->token,
		.frame_token = terms->peer_token,
		.send_max = FRAME_OVERHEAD + terms->eager,
		.replay = { .pool = &verbs->chunks,
			    .limit = limit,
			    .ack_every = limit / 4,
			    .checksum_agreed = terms->checksum },
		.dialled = terms->dialled,
		.has_next = terms->has_next,
		.has_socket = true,
		.depth = terms->depth,
		.path = path,
		.member.peer_domain = terms->ours.xrc_domain ? terms->theirs.xrc_domain : 0,
	};
	for (enum lane_kind kind = 0; kind < LANE_KINDS; kind++)
		lane_init(&pipe->lanes[kind], pipe, kind);
	list_append(&verbs->pipes, &pipe->in_verbs);
	verbs->by_index[pipe->token & TOKEN_INDEX_MASK] = pipe;
	return &pipe->pipe;
}
