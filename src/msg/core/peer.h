/* The core's half of a connection: what is on its way to and from one run of one endpoint. */
#pragma once

#include "msg/core/credit.h"
#include "msg/core/event.h"
#include "msg/transport/transport.h"

enum peer_state {
	PEER_OPEN,	/* it takes posts, whether its link is up or not */
	PEER_CLOSING,	/* disconnected by the program; completed sends are still leaving */
	PEER_ENDING,	/* its pipe is closing */
	PEER_ENDED,	/* every operation has finished, and DOWN is queued or has been taken */
	PEER_FORGOTTEN, /* the program has polled since; only held messages keep it */
};

/* Packets for which there was no pipe, or no room in it, back to back. */
struct backlog {
	size_t start, end, capacity;
	uint8_t *bytes;
	uint32_t packets, messages;
	struct timer rest;
};

/* For telling a dense stream of small sends from other traffic. */
struct bundling {
	bool is_on;
	uint32_t turn;	 /* of the core, at the latest send */
	uint32_t streak; /* of quick sends in that turn */
	int64_t sent_at;
};

struct peer {
	adv_peer handle;
	struct core *core;
	struct pipe *pipe; /* from when it first is up until it has closed */
	enum peer_state state;
	uint32_t small_max;
	bool (*send)(struct pipe *pipe, uint64_t tag, const void *bytes, uint32_t length);
	struct list queued; /* sends that have not started, in order */
	struct list ops;    /* all that are bound to it */
	struct credit credit;
	struct backlog backlog;
	struct list_mark pending;
	struct bundling bundling;

	struct list outgoing;	 /* sends, flushes and one-sided work, in order */
	struct list one_sided;	 /* the last of those alone */
	struct list unconfirmed; /* sends with ADV_DELIVERED that have left */
	struct list unstarted;	 /* one-sided work that has not begun */
	struct list streaming;	 /* sends and puts that have pieces to send */
	struct list requesting;	 /* gets that have ranges to ask for */
	uint32_t flushes;	 /* among the outgoing */
	uint32_t ranges_out;	 /* asked for by gets */
	uint32_t grants_out;	 /* receives that the peer may be writing by RDMA */
	bool ready_owed;	 /* a send got -EAGAIN */
	bool discards;		 /* the program wants no more of its unmatched messages */
	bool is_deaf;		 /* a packet was bad or dropped, so a later one would leave a gap */
	struct responder *responder; /* its gets; made on first use */
	struct accesses *accesses;   /* ours to its regions; made on first use */
	struct list grants;	     /* its direct access to our regions */
	struct list messages;	     /* held */

	struct event ready;
	struct list_mark starved, changed;
	struct list_node in_table;
	uint64_t incarnation; /* 0 until known */
	uint64_t counters[PEER_COUNTERS];
	struct stopwatch stalled;

	/* Set by peer_end(). */
	int status;
	enum farewell farewell;
	char reason[REASON_MAX]; /* until then, why its link last failed */
};

/* What the hellos have agreed. */
struct peer_terms {
	uint32_t eager, depth, window;
	bool may_scale;
};

/* `peer` is zeroed. With `earlier` it takes over that one's index. The failure is described. */
int peer_init(struct peer *peer, struct core *core, struct peer *earlier);
/* The peer's pipe is up for the first time. */
void peer_open(struct peer *peer, struct pipe *pipe, const struct peer_terms *terms);

/* Marks the connection as ending, unless it is; connect/ does the rest. The first cause stays. */
void peer_end(struct peer *peer, int status, enum farewell farewell, const char *reason);
/* The same, with this thread's last error as the reason. */
void peer_fail(struct peer *peer, int status);
/* Whether a send that the program saw complete is still only here, as far as we know. */
bool peer_has_unconfirmed_sends(const struct peer *peer);
/* The peer's pipe is about to close. */
void peer_leave_pipe(struct peer *peer);
/* The peer's pipe has closed. Ends every operation, and returns how many messages still wait. */
uint64_t peer_finish(struct peer *peer);
/* Frees the held messages of a peer that has finished, or never began. */
void peer_retire(struct peer *peer);

static inline bool peer_waits_to_send(const struct peer *peer)
{
	return !list_empty(&peer->queued) || !list_empty(&peer->unstarted) || peer->flushes > 0 ||
	       !list_empty(&peer->unconfirmed) || peer->ready_owed;
}
