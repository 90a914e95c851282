#include "msg/trunk.h"

#include "msg/endpoint.h"
#include "util/random.h"

#include <stdio.h>
#include <stdlib.h>

enum { TRUNK_LANES = 128, DOUBLINGS_MAX = 6 };

/* For the leader's peer to answer, before the next in line has a turn. */
#define LEADER_PATIENCE SECOND

struct trunk {
	struct list_node in_endpoint;
	struct nic *nic;
	uint64_t peer_domain;
	struct ibv_qp *qp;
	uint32_t psn;
	uint32_t target; /* 0 until it is connected */
	uint32_t room;	 /* for more connections */
	struct list conns;
	struct timer timer;
};

static struct conn *leader_of(const struct trunk *trunk)
{
	return list_first(&trunk->conns, struct conn, branch.in_trunk);
}

static void destroy(struct adv_ep *ep, struct trunk *trunk)
{
	timer_stop(&ep->timers, &trunk->timer);
	trunk->nic->verbs->destroy_qp(trunk->qp);
	ep->counters.queue_pairs--;
	list_remove(&ep->trunks, &trunk->in_endpoint);
	free(trunk);
}

static void cut_off(struct conn *conn, const char *cause)
{
	struct lane *lane = &conn->lanes[LANE_CONTROL];

	conn_close_bundle(conn);
	list_remove(&conn->branch.trunk->conns, &conn->branch.in_trunk);
	conn->branch.trunk = NULL;
	lane->qp = NULL;
	lane->qpn = 0;
	if (lane->state != LANE_EMPTY) {
		lane_fail(lane, cause);
		lane_note_drain(lane);
	} else if (conn->state < CONN_ENDING) {
		lane_offer_after_pause(lane);
	}
}

/* The first goes to the back of the line. */
COLD void trunk_fail(struct conn *conn, const char *cause)
{
	struct trunk *trunk = conn->branch.trunk;
	char copy[REASON_MAX];

	if (!trunk)
		return;
	snprintf(copy, sizeof(copy), "%s", cause);

	struct conn *first = leader_of(trunk);

	list_for_each(struct conn, each, &trunk->conns, branch.in_trunk)
		if (each != first)
			cut_off(each, copy);
	cut_off(first, copy);
	destroy(conn->ep, trunk);
}

static void leader_is_slow(struct timer *timer)
{
	struct conn *leader = leader_of(container_of(timer, struct trunk, timer));

	leader->branch.unanswered++;
	trunk_fail(leader, "no target QP was made for the shared link");
}

static struct trunk *start(struct conn *leader)
{
	struct adv_ep *ep = leader->ep;
	const uint32_t lanes =
		min_u32(TRUNK_LANES, (uint32_t)leader->nic->limits.max_qp_wr / TRUNK_LANE_DEPTH);
	struct trunk *trunk = malloc(sizeof(*trunk));
	struct record record = { RECORD_TRUNK,
				 .offer.qp = path_address(leader->nic, &leader->path) };

	if (!trunk)
		return fail_null(ENOMEM, "no memory for a shared link");
	*trunk = (struct trunk){ .nic = leader->nic,
				 .peer_domain = leader->branch.peer_domain,
				 .qp = xrc_create_sender(leader->nic, lanes * TRUNK_LANE_DEPTH),
				 .psn = random_u64() & PSN_MASK,
				 .room = lanes };
	if (!trunk->qp) {
		free(trunk);
		return NULL;
	}
	ep->counters.queue_pairs++;
	list_append(&ep->trunks, &trunk->in_endpoint);
	timer_start(
		&ep->timers, &trunk->timer,
		clock_after(LEADER_PATIENCE << min_u32(leader->branch.unanswered, DOUBLINGS_MAX)),
		leader_is_slow);
	record.offer.qp.qpn = trunk->qp->qp_num;
	record.offer.qp.psn = trunk->psn;
	conn_send_record(leader, &record);
	return trunk;
}

static struct trunk *find(const struct conn *conn)
{
	list_for_each(struct trunk, trunk, &conn->ep->trunks, in_endpoint)
		if (trunk->peer_domain == conn->branch.peer_domain && trunk->nic == conn->nic &&
		    trunk->room > 0)
			return trunk;
	return NULL;
}

int trunk_attach(struct lane *lane)
{
	struct conn *conn = lane->conn;
	struct trunk *trunk = conn->branch.trunk;

	if (!trunk) {
		trunk = find(conn);
		if (!trunk && !(trunk = start(conn)))
			return negative_errno();
		trunk->room--;
		list_append(&trunk->conns, &conn->branch.in_trunk);
		conn->branch.trunk = trunk;
	}
	if (!trunk->target)
		return -EINPROGRESS;
	lane->qp = trunk->qp;
	return 0;
}

void trunk_describe(struct conn *conn, struct offer *offer)
{
	conn->branch.token = conn->token + (++conn->offers << TOKEN_INDEX_BITS);
	offer->shared = (struct shared_offer){ .target = conn->branch.trunk->target,
					       .srq = conn->nic->xrc.srq_number,
					       .token = conn->branch.token };
}

static void let_go_of_target(struct conn *conn)
{
	struct branch *branch = &conn->branch;

	if (branch->target)
		conn->nic->verbs->destroy_qp(branch->target);
	conn->ep->counters.queue_pairs -= branch->made_target;
	branch->target = NULL;
	branch->made_target = false;
}

/* The epoch of the record names the trunk that it answers. A target of 0 says that there is none.
 */
static void answer(struct conn *conn, uint32_t trunk_qpn, uint32_t psn)
{
	struct record record = { RECORD_TARGET, .offer = { .epoch = trunk_qpn } };

	record.offer.qp = path_address(conn->nic, &conn->path);
	record.offer.qp.qpn = conn->branch.target ? conn->branch.target->qp_num : 0;
	record.offer.qp.psn = psn;
	conn_send_record(conn, &record);
}

bool trunk_accept(struct conn *conn, const struct offer *offer)
{
	struct branch *branch = &conn->branch;

	if (!branch->target || branch->target->qp_num != offer->shared.target) {
		let_go_of_target(conn);
		branch->target = xrc_open_target(conn->nic, offer->shared.target);
	}
	if (!branch->target) {
		answer(conn, offer->qp.qpn, 0);
		return false;
	}
	branch->peer_srq = offer->shared.srq;
	conn->packet_token = offer->shared.token;
	return true;
}

static void make_target(struct conn *conn, const struct qp_address *sender)
{
	const uint32_t psn = random_u64() & PSN_MASK;
	struct branch *branch = &conn->branch;

	let_go_of_target(conn);
	if (conn_survey_path(conn, conn->announced) == 0)
		branch->target = xrc_create_target(conn->nic);
	if (branch->target && path_connect_qp(conn->nic, &conn->path, branch->target, psn, sender))
		let_go_of_target(conn);
	branch->made_target = branch->target != NULL;
	conn->ep->counters.queue_pairs += branch->made_target;
	if (branch->target)
		answer(conn, sender->qpn, psn);
	else if (!conn->announced && conn->nic->port_is_up)
		conn_fail(conn, negative_errno());
	/* Otherwise the peer asks again, when its patience has run out or its port is back. */
}

static void take_target(struct conn *conn, const struct offer *target)
{
	struct trunk *trunk = conn->branch.trunk;

	if (!trunk || trunk->qp->qp_num != target->epoch || (trunk->target && target->qp.qpn))
		return;
	if (!target->qp.qpn) {
		trunk_fail(conn, "the target QP of the shared link has gone");
		return;
	}
	if (path_connect_qp(conn->nic, &conn->path, trunk->qp, trunk->psn, &target->qp)) {
		if (!conn->announced && conn->nic->port_is_up)
			conn_fail(conn, negative_errno());
		trunk_fail(conn, error_sentence());
		return;
	}
	timer_stop(&conn->ep->timers, &trunk->timer);
	trunk->target = target->qp.qpn;
	conn->branch.unanswered = 0;
	list_for_each(struct conn, each, &trunk->conns, branch.in_trunk)
		lane_offer(&each->lanes[LANE_CONTROL]);
}

void trunk_take_record(struct conn *conn, const struct record *record)
{
	if (!conn_shares(conn))
		conn_violation(conn, "it sets up a shared link that was not agreed");
	else if (record->type == RECORD_TRUNK)
		make_target(conn, &record->offer.qp);
	else
		take_target(conn, &record->offer);
}

void trunk_leave(struct conn *conn)
{
	struct trunk *trunk = conn->branch.trunk;

	let_go_of_target(conn);
	if (!trunk)
		return;
	if (leader_of(trunk) == conn && (!trunk->target || !conn->branch.in_trunk.next)) {
		trunk_fail(conn, "its leader has left");
		return;
	}
	list_remove(&trunk->conns, &conn->branch.in_trunk);
	trunk->room++;
	conn->branch.trunk = NULL;
}
