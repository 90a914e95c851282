/*
 * A lane is one of a pipe's two places for a QP: control for frames, bulk for reads and
 * writes. When its QP breaks, both ends drain theirs and offer a new one over the socket, under
 * the next epoch. The first QPs come up the same way, as do those that follow a new socket.
 */
#pragma once

#include "msg/base/text.h"
#include "msg/transport/verbs/nic.h"
#include "util/infiniband.h"
#include "util/timer.h"

struct verbs_pipe;

enum lane_state {
	LANE_EMPTY,   /* it may be waiting for a socket, or for its next attempt */
	LANE_OFFERED, /* waiting for the peer's offer of the same epoch */
	LANE_JOINED,  /* our QP is connected; waiting to hear that the peer's is */
	LANE_UP,
	LANE_DRAINING, /* in the error state; waiting for the last of its completions */
};

struct lane {
	struct ibv_qp *qp;
	uint32_t qpn; /* 0 with no QP */
	enum lane_state state;
	uint32_t posted, completed;   /* positions in the send queue, which wrap */
	uint32_t depth, signal_every; /* by its connection's budget */
	uint32_t sge_count;
	int64_t failing_since; /* 0 if it has carried something since it last broke */
	uint64_t work_id;      /* a wr_id, less the position in its upper half */

	enum lane_kind kind;
	struct verbs_pipe *pipe;
	uint32_t epoch, psn;
	struct offer peer_offer; /* the latest */
	bool marked;
	bool pauses;	    /* before its next QP, since this one failed by itself */
	struct timer timer; /* to give up draining, or to try again */
};

void lane_init(struct lane *lane, struct verbs_pipe *pipe, enum lane_kind kind);
/* Makes and offers a QP, if the lane is empty and its connection has a socket. */
void lane_offer(struct lane *lane);
void lane_offer_after_pause(struct lane *lane);
/* The connection has a new socket, on which epochs start again. */
void lane_restart(struct lane *lane);
void lane_take_offer(struct lane *lane, const struct offer *offer);
void lane_take_ready(struct lane *lane, uint32_t epoch);

/* Starts to drain it. Nothing completes inside this call. `cause` may be NULL. */
void lane_break(struct lane *lane, const char *cause);
/* Ends a drain now, whatever the device still has. */
void lane_stop_draining(struct lane *lane);
void lane_describe(const struct lane *lane, struct text *text);
/* A work request or a post has failed. */
void lane_fail(struct lane *lane, const char *cause);
void lane_take_error(struct lane *lane, enum ibv_wc_status status);
void lane_take_async_event(struct lane *lane, enum ibv_event_type type);
void lane_drained(struct lane *lane);

/* Whether its QP is a trunk (see trunk.h). */
bool lane_is_shared(const struct lane *lane);
/* Such a lane has drained once it has no work in the trunk. */
void lane_note_drain(struct lane *lane);

/* Work requests that may be posted now. */
static inline uint32_t lane_room(const struct lane *lane)
{
	return lane->state == LANE_UP ? lane->depth - (lane->posted - lane->completed) : 0;
}

/* Takes the next position, and returns the wr_id for it. */
static inline uint64_t lane_next_work(struct lane *lane)
{
	return lane->work_id | (uint64_t)++lane->posted << 32;
}
