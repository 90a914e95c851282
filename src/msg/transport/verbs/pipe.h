/*
 * The inside of the verbs transport, for the files of this folder. A pipe has two lanes: frames go
 * on the control lane, and RDMA reads and writes on the bulk lane.
 */
#pragma once

#include "msg/transport/replay.h"
#include "msg/transport/upcalls.h"
#include "msg/transport/verbs/bulk.h"
#include "msg/transport/verbs/cq_budget.h"
#include "msg/transport/verbs/lane.h"
#include "msg/transport/verbs/path.h"
#include "msg/transport/verbs/trunk.h"
#include "msg/transport/verbs/verbs.h"

struct verbs {
	struct transport transport;
	struct nic nic;
	struct verbs_pipe **by_index; /* as in tokens and work ids */
	struct list pipes;
	struct list pending; /* pipes that have an acknowledgement or frames to post */
	struct chunk_pool chunks;
	struct budget_pool budgets;
	struct list trunks;
	struct watch completions, async_events;
	uint32_t max_peers;
	bool is_started;
};

struct verbs_pipe {
	struct pipe pipe;
	struct verbs *verbs;
	struct nic *nic;
	uint32_t token, frame_token; /* on frames to us, and from us */
	uint32_t send_max;	     /* bytes of frames in one send */
	struct replay replay;
	struct lane lanes[LANE_KINDS];
	uint32_t signalled_at; /* the control lane's position */
	bool wants_probe;      /* a send whose completion shows that the link works */
	bool wants_room;
	bool works; /* pipe_up() has been called since the control lane last broke */
	struct list_mark pending;
	struct timer housekeeping;

	bool dialled, has_next;
	bool was_up, has_socket;
	bool has_skipped_frames; /* so it takes none until its next offer */
	bool is_over;		 /* it has failed or is closing, and makes no more QPs */
	bool is_closing;	 /* it is freed once its lanes have drained */
	uint32_t depth;
	struct timer timer; /* to give up a first probe, or to be freed */
	struct list_node in_verbs;
	struct path path;
	struct bulk bulk;
	struct cq_budget budget;
	struct trunk_member member;
};

static inline struct verbs *verbs_of(struct transport *transport)
{
	return container_of(transport, struct verbs, transport);
}

static inline struct verbs_pipe *verbs_pipe_of(struct pipe *pipe)
{
	return container_of(pipe, struct verbs_pipe, pipe);
}

static inline struct loop *verbs_loop(const struct verbs_pipe *pipe)
{
	return pipe->verbs->transport.loop;
}

static inline bool verbs_shares(const struct verbs_pipe *pipe)
{
	return pipe->member.peer_domain != 0;
}

/* Has the transport's next turn post what the pipe has. */
static inline void verbs_schedule(struct verbs_pipe *pipe)
{
	list_mark(&pipe->verbs->pending, &pipe->pending);
	verbs_loop(pipe)->armed = false;
}

/* verbs.c: opens a device, and later makes the queues that its pipes need. */
struct verbs *verbs_open(const struct adv_verbs *calls, struct ibv_device *device,
			 const struct verbs_settings *settings);
int verbs_start(struct verbs *verbs);

/* pipe.c */
struct pipe *verbs_connect(struct transport *transport, const struct pipe_terms *terms);
/* Whether a QP can be made now. After a failure, routes and addresses may have changed. */
int verbs_survey_path(struct verbs_pipe *pipe, bool afresh);
/* These end the connection: with this thread's last error; for what the peer did wrong. */
void verbs_fail(struct verbs_pipe *pipe, int status);
void verbs_violate(struct verbs_pipe *pipe, const char *fault);
/* The control QPs are connected; they have carried something; they have broken. */
void verbs_link_joined(struct verbs_pipe *pipe);
void verbs_link_works(struct verbs_pipe *pipe);
void verbs_link_broke(struct verbs_pipe *pipe, const char *cause);
/* A lane of a closing pipe has drained. */
void verbs_note_drained(struct verbs_pipe *pipe);
/* Acknowledges late, and gives back memory, once the pipe is quiet. */
void verbs_keep_house_soon(struct verbs_pipe *pipe);
