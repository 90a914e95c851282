/* A connection to one run of one endpoint. It outlives its QPs. */
#pragma once

#include "msg/bulk.h"
#include "msg/bundle.h"
#include "msg/inbox.h"
#include "msg/lane.h"
#include "msg/outbox.h"

struct line;

enum { TOKEN_INDEX_BITS = 20, TOKEN_INDEX_MASK = (1 << TOKEN_INDEX_BITS) - 1, REASON_MAX = 160 };

enum conn_state {
	CONN_OPENING, /* not yet dialled, dialling, or waiting for its first QPs */
	CONN_UP,
	CONN_STALLED,	/* its control QP is being replaced */
	CONN_CLOSING,	/* disconnected by the program; completed sends are still leaving */
	CONN_ENDING,	/* its lanes are draining */
	CONN_ENDED,	/* every operation has finished, and DOWN is queued or has been taken */
	CONN_FORGOTTEN, /* the program has polled since; only held messages keep it */
};

/* How a connection that we make finds its peer. */
struct dial {
	struct addrinfo *addresses, *current; /* NULL once it is answered */
	bool lazy, persistent;
	int error; /* of the last address tried */
	int64_t backoff;
	struct timer retry; /* to dial again, or to give up */
};

struct conn {
	adv_peer handle;
	uint32_t small_max;
	uint32_t token, peer_token;
	enum conn_state state;
	bool hungry; /* something waits for credit, room or an operation's end */
	bool checksum;
	struct adv_ep *ep;
	struct nic *nic; /* NULL until the hello has chosen it */
	struct list ops;
	struct list_mark active;
	struct inbox inbox;
	struct outbox outbox;
	struct bundle bundle;
	struct lane lanes[LANE_KINDS];

	struct bulk bulk;
	struct list queued;   /* sends that are not in the outbox yet, in order */
	struct list outgoing; /* sends, puts, gets and flushes, in order */
	uint32_t flushes;     /* among those */
	struct list messages;
	struct list waiting; /* those of them that nothing has matched */
	uint32_t depth, fragments;
	uint8_t nic_index, peer_nic_index;
	struct list_mark attention, starved, departed;

	bool known;	 /* the program has the handle, or will have by an event */
	bool announced;	 /* the first UP has been raised */
	bool ready_owed; /* a send got -EAGAIN */
	bool discards;	 /* the program wants no more of its unmatched messages */
	bool deaf;	 /* a packet was bad or dropped, so a later one would leave a gap */
	bool symmetric;
	bool sends_lost;
	bool heard_goodbye;
	struct goodbye goodbye;
	struct event ready, up, stalled, resumed, down;
	enum adv_event_type latest_event;

	struct line *line;
	struct dial dial;
	int64_t timeout;
	struct timer timer; /* to come up, or to come back */
	struct timer linger;
	uint64_t incarnation;
	char address[ADV_ADDR_MAX];
	char reason[REASON_MAX]; /* why it ended */
};

/* NULL, with the failure described. */
struct conn *conn_new(struct adv_ep *ep);
/* One that has ended, or that never began. */
void conn_free(struct conn *conn);
/* The connection behind a handle, in any state, or NULL with the failure described. */
struct conn *conn_find(struct adv_ep *ep, adv_peer peer);
/* The same, if operations can be posted to it; a lazy one is dialled. */
struct conn *conn_for_posting(struct adv_ep *ep, adv_peer peer);
int conn_refuse_post(const struct conn *conn);

void conn_start_timeout(struct conn *conn);
void conn_send_record(struct conn *conn, const struct record *record);
/* Takes the terms that the hellos agree on, and offers the first QPs. */
void conn_establish(struct conn *conn, const struct hello *peer, uint8_t nic_index,
		    uint8_t peer_nic_index);
void conn_announce(struct conn *conn);
void conn_link_up(struct conn *conn);
void conn_link_broke(struct conn *conn);

/* Has conn_service() called before the poll returns. */
void conn_attend(struct conn *conn);
void conn_acknowledge_soon(struct conn *conn);
void conn_service(struct conn *conn);

static inline void conn_attend_if_hungry(struct conn *conn)
{
	if (unlikely(conn->hungry))
		conn_attend(conn);
}

/* Comes before anything else that uses the outbox or the control QP. */
static inline void conn_close_bundle(struct conn *conn)
{
	if (unlikely(conn->bundle.packet))
		bundle_close(conn);
}

/* ending.c. None of these finishes an operation; conn_finalise() does, from conn_service(). */
void conn_disconnect(struct conn *conn, int64_t linger);
void conn_end(struct conn *conn, int status, enum farewell farewell, const char *reason);
/* Ends it with this thread's last error as the reason. */
void conn_fail(struct conn *conn, int status);
void conn_violation(struct conn *conn, const char *fault);
void conn_take_goodbye(struct conn *conn, const struct goodbye *goodbye);
void conn_finalise(struct conn *conn);
