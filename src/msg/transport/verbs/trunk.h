/*
 * Shared connections. With `sharing=xrc`, an endpoint's connections to one host send their packets
 * through one XRC send QP, the trunk. It leads to a target QP in that host's XRC domain, and each
 * packet names the SRQ of its receiver. XRC is one-way: the peer has a trunk to us.
 *
 * The first connection that needs a trunk leads: its peer makes the target. The others wait in
 * order, and their peers open that target by number.
 */
#pragma once

#include "msg/transport/verbs/lane.h"
#include "util/list.h"

/* A lane's share of the trunk's send queue. */
enum { TRUNK_LANE_DEPTH = 31 };

struct trunk;

/* A connection's part. */
struct trunk_member {
	uint64_t peer_domain; /* 0 for a connection with a QP of its own */
	struct trunk *trunk;
	struct list_node in_trunk;
	uint32_t peer_srq;
	unsigned unanswered; /* times that it has led in vain */

	struct ibv_qp *target; /* our hold on the end of the peer's trunk */
	bool made_target;
	/* Packets must bear it. A trunk outlives a lane's epochs, so stale ones can still come. */
	uint32_t token, offers;
	bool has_bulk; /* that lane is RC, and is made on first use */
};

/* Returns 0 with lane->qp set, -EINPROGRESS if lane_offer() will be called again, or a failure. */
int trunk_attach(struct lane *lane);
/* Adds what the peer needs to reach our SRQ, and to hold our trunk's target. */
void trunk_describe(struct verbs_pipe *pipe, struct offer *offer);
/* Holds the target that the peer's offer names. False if that is gone; the peer is told. */
bool trunk_accept(struct verbs_pipe *pipe, const struct offer *offer);
/* RECORD_TRUNK or RECORD_TARGET. */
void trunk_take_record(struct verbs_pipe *pipe, const struct record *record);
/* Destroys the connection's trunk, if it has one, and so takes back all its work. */
void trunk_fail(struct verbs_pipe *pipe, const char *cause);
/* The connection has ended, and has no work in the trunk. */
void trunk_leave(struct verbs_pipe *pipe);
