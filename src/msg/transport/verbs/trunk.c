#include "msg/transport/verbs/trunk.h"

#include "msg/transport/verbs/pipe.h"

#include "util/error.h"
#include "util/random.h"

#include <stdio.h>
#include <stdlib.h>

enum { TRUNK_LANES = 128, DOUBLINGS_MAX = 6 };

/* For the leader's peer to answer, before the next in line has a turn. */
#define LEADER_PATIENCE SECOND

struct trunk {
	struct list_node in_verbs;
	struct nic *nic;
	uint64_t peer_domain;
	struct ibv_qp *qp;
	uint32_t psn;
	uint32_t target; /* 0 until it is connected */
	uint32_t room;	 /* for more connections */
	struct list pipes;
	struct timer timer;
};

static struct verbs_pipe *leader_of(const struct trunk *trunk)
{
	return list_first(&trunk->pipes, struct verbs_pipe, member.in_trunk);
}

static void destroy(struct verbs *verbs, struct trunk *trunk)
{
	struct loop *loop = verbs->transport.loop;

	timer_stop(&loop->timers, &trunk->timer);
	trunk->nic->verbs->destroy_qp(trunk->qp);
	loop->counters.queue_pairs--;
	list_remove(&verbs->trunks, &trunk->in_verbs);
	free(trunk);
}

static void cut_off(struct verbs_pipe *pipe, const char *cause)
{
	struct lane *lane = &pipe->lanes[LANE_CONTROL];

	list_remove(&pipe->member.trunk->pipes, &pipe->member.in_trunk);
	pipe->member.trunk = NULL;
	lane->qp = NULL;
	lane->qpn = 0;
	if (lane->state != LANE_EMPTY) {
		lane_fail(lane, cause);
		lane_note_drain(lane);
	} else if (!pipe->is_over) {
		lane_offer_after_pause(lane);
	}
}

/* The leader is cut off last, so that another member leads the next trunk. */
COLD void trunk_fail(struct verbs_pipe *pipe, const char *cause)
{
	struct trunk *trunk = pipe->member.trunk;
	char copy[REASON_MAX];

	if (!trunk)
		return;
	snprintf(copy, sizeof(copy), "%s", cause);

	struct verbs_pipe *first = leader_of(trunk);

	list_for_each(struct verbs_pipe, each, &trunk->pipes, member.in_trunk)
		if (each != first)
			cut_off(each, copy);
	cut_off(first, copy);
	destroy(pipe->verbs, trunk);
}

static void leader_is_slow(struct timer *timer)
{
	struct verbs_pipe *leader = leader_of(container_of(timer, struct trunk, timer));

	leader->member.unanswered++;
	trunk_fail(leader, "no target QP was made for the shared link");
}

static struct trunk *start(struct verbs_pipe *leader)
{
	struct verbs *verbs = leader->verbs;
	struct loop *loop = verbs->transport.loop;
	const uint32_t lanes =
		min_u32(TRUNK_LANES, (uint32_t)leader->nic->limits.max_qp_wr / TRUNK_LANE_DEPTH);
	struct trunk *trunk = malloc(sizeof(*trunk));
	struct record record = { RECORD_TRUNK,
				 .offer.qp = path_address(leader->nic, &leader->path) };

	if (!trunk)
		return fail_null(ENOMEM, "no memory for a shared link");
	*trunk = (struct trunk){ .nic = leader->nic,
				 .peer_domain = leader->member.peer_domain,
				 .qp = xrc_create_sender(leader->nic, lanes * TRUNK_LANE_DEPTH),
				 .psn = random_u64() & PSN_MASK,
				 .room = lanes };
	if (!trunk->qp) {
		free(trunk);
		return NULL;
	}
	loop->counters.queue_pairs++;
	list_append(&verbs->trunks, &trunk->in_verbs);
	timer_start(
		&loop->timers, &trunk->timer,
		clock_after(LEADER_PATIENCE << min_u32(leader->member.unanswered, DOUBLINGS_MAX)),
		leader_is_slow);
	record.offer.qp.qpn = trunk->qp->qp_num;
	record.offer.qp.psn = trunk->psn;
	pipe_send_record(leader->pipe.peer, &record);
	return trunk;
}

static struct trunk *find(const struct verbs_pipe *pipe)
{
	list_for_each(struct trunk, trunk, &pipe->verbs->trunks, in_verbs)
		if (trunk->peer_domain == pipe->member.peer_domain && trunk->room > 0)
			return trunk;
	return NULL;
}

int trunk_attach(struct lane *lane)
{
	struct verbs_pipe *pipe = lane->pipe;
	struct trunk *trunk = pipe->member.trunk;

	if (!trunk) {
		trunk = find(pipe);
		if (!trunk && !(trunk = start(pipe)))
			return negative_errno();
		trunk->room--;
		list_append(&trunk->pipes, &pipe->member.in_trunk);
		pipe->member.trunk = trunk;
	}
	if (!trunk->target)
		return -EINPROGRESS;
	lane->qp = trunk->qp;
	return 0;
}

void trunk_describe(struct verbs_pipe *pipe, struct offer *offer)
{
	pipe->member.token = pipe->token + (++pipe->member.offers << TOKEN_INDEX_BITS);
	offer->shared = (struct shared_offer){ .target = pipe->member.trunk->target,
					       .srq = pipe->nic->xrc.srq_number,
					       .token = pipe->member.token };
}

static void let_go_of_target(struct verbs_pipe *pipe)
{
	struct trunk_member *member = &pipe->member;

	if (member->target)
		pipe->nic->verbs->destroy_qp(member->target);
	verbs_loop(pipe)->counters.queue_pairs -= member->made_target;
	member->target = NULL;
	member->made_target = false;
}

/* The epoch of the record names the trunk that it answers. A target of 0 says that there is none.
 */
static void answer(struct verbs_pipe *pipe, uint32_t trunk_qpn, uint32_t psn)
{
	struct record record = { RECORD_TARGET, .offer = { .epoch = trunk_qpn } };

	record.offer.qp = path_address(pipe->nic, &pipe->path);
	record.offer.qp.qpn = pipe->member.target ? pipe->member.target->qp_num : 0;
	record.offer.qp.psn = psn;
	pipe_send_record(pipe->pipe.peer, &record);
}

bool trunk_accept(struct verbs_pipe *pipe, const struct offer *offer)
{
	struct trunk_member *member = &pipe->member;

	if (!member->target || member->target->qp_num != offer->shared.target) {
		let_go_of_target(pipe);
		member->target = xrc_open_target(pipe->nic, offer->shared.target);
	}
	if (!member->target) {
		answer(pipe, offer->qp.qpn, 0);
		return false;
	}
	member->peer_srq = offer->shared.srq;
	pipe->frame_token = offer->shared.token;
	return true;
}

static void make_target(struct verbs_pipe *pipe, const struct qp_address *sender)
{
	const uint32_t psn = random_u64() & PSN_MASK;
	struct trunk_member *member = &pipe->member;

	let_go_of_target(pipe);
	if (verbs_survey_path(pipe, pipe->was_up) == 0)
		member->target = xrc_create_target(pipe->nic);
	if (member->target && path_connect_qp(pipe->nic, &pipe->path, member->target, psn, sender))
		let_go_of_target(pipe);
	member->made_target = member->target != NULL;
	verbs_loop(pipe)->counters.queue_pairs += member->made_target;
	if (member->target)
		answer(pipe, sender->qpn, psn);
	else if (!pipe->was_up && pipe->nic->port_is_up)
		verbs_fail(pipe, negative_errno());
	/* Otherwise the peer asks again, when its patience has run out or its port is back. */
}

static void take_target(struct verbs_pipe *pipe, const struct offer *target)
{
	struct trunk *trunk = pipe->member.trunk;

	if (!trunk || trunk->qp->qp_num != target->epoch || (trunk->target && target->qp.qpn))
		return;
	if (!target->qp.qpn) {
		trunk_fail(pipe, "the target QP of the shared link has gone");
		return;
	}
	if (path_connect_qp(pipe->nic, &pipe->path, trunk->qp, trunk->psn, &target->qp)) {
		if (!pipe->was_up && pipe->nic->port_is_up)
			verbs_fail(pipe, negative_errno());
		trunk_fail(pipe, error_sentence());
		return;
	}
	timer_stop(&verbs_loop(pipe)->timers, &trunk->timer);
	trunk->target = target->qp.qpn;
	pipe->member.unanswered = 0;
	list_for_each(struct verbs_pipe, each, &trunk->pipes, member.in_trunk)
		lane_offer(&each->lanes[LANE_CONTROL]);
}

void trunk_take_record(struct verbs_pipe *pipe, const struct record *record)
{
	if (!verbs_shares(pipe))
		verbs_violate(pipe, "it sets up a shared link that was not agreed");
	else if (record->type == RECORD_TRUNK)
		make_target(pipe, &record->offer.qp);
	else
		take_target(pipe, &record->offer);
}

void trunk_leave(struct verbs_pipe *pipe)
{
	struct trunk *trunk = pipe->member.trunk;

	let_go_of_target(pipe);
	if (!trunk)
		return;
	if (leader_of(trunk) == pipe && (!trunk->target || !pipe->member.in_trunk.next)) {
		trunk_fail(pipe, "its leader has left");
		return;
	}
	list_remove(&trunk->pipes, &pipe->member.in_trunk);
	trunk->room++;
	pipe->member.trunk = NULL;
}
