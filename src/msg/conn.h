/* A connection to one run of one endpoint. It outlives its QPs. */
#pragma once

#include "msg/bulk.h"
#include "msg/bundle.h"
#include "msg/inbox.h"
#include "msg/lane.h"
#include "msg/match.h"
#include "msg/outbox.h"
#include "msg/quota.h"
#include "msg/trunk.h"
#include "msg/verbs/path.h"

struct line;

enum { TOKEN_INDEX_BITS = 20, TOKEN_INDEX_MASK = (1 << TOKEN_INDEX_BITS) - 1 };

enum conn_state {
	CONN_OPENING, /* not yet dialled, dialling, or waiting for its first QPs */
	CONN_UP,
	CONN_STALLED,	/* its control QP or its socket is being replaced */
	CONN_CLOSING,	/* disconnected by the program; completed sends are still leaving */
	CONN_ENDING,	/* its lanes are draining */
	CONN_ENDED,	/* every operation has finished, and DOWN is queued or has been taken */
	CONN_FORGOTTEN, /* the program has polled since; only held messages keep it */
};

/* How a connection that we make finds its peer. */
struct dial {
	struct addrinfo *addresses, *current; /* NULL at the end that accepted */
	bool lazy, persistent;
	int error; /* of the last address tried */
	int64_t backoff;
	uint32_t attempt;   /* the latest hello to resume, made or taken */
	struct timer retry; /* to dial again, to give up, or to see if the dialler lives */
};

struct conn {
	adv_peer handle;
	uint32_t small_max;
	uint32_t token, packet_token; /* on packets to us, and from us */
	enum conn_state state;
	bool hungry;			/* something waits for credit, room or an operation's end */
	bool checksum, checksum_agreed; /* on what we send; required of the peer */
	struct adv_ep *ep;
	struct nic *nic; /* NULL until the hello has chosen it */
	struct list ops;
	struct list_mark active;
	struct op_table receives;
	struct inbox inbox;
	struct outbox outbox;
	struct bundle bundle;
	struct lane lanes[LANE_KINDS];

	struct branch branch;
	uint32_t peer_token, offers;
	struct quota quota;
	struct path path;
	struct bulk bulk;
	struct op_table serves;
	struct list queued;   /* sends that are not in the outbox yet, in order */
	struct list outgoing; /* sends, puts, gets and flushes, in order */
	uint32_t flushes;     /* among those */
	struct list messages;
	struct list waiting; /* those of them that nothing has matched */
	uint32_t depth, fragments;
	uint8_t nic_index, peer_nic_index;
	struct list_mark attention, starved, departed, lineless, by_incarnation;
	struct conn *earlier; /* the connection to an earlier run that has the same index */

	bool known;	 /* the program has the handle, or will have by an event */
	bool announced;	 /* the first UP has been raised */
	bool ready_owed; /* a send got -EAGAIN */
	bool discards;	 /* the program wants no more of its unmatched messages */
	bool deaf;	 /* a packet was bad or dropped, so a later one would leave a gap */
	bool symmetric;
	bool sends_lost;
	bool heard_goodbye;
	bool is_neighbour;		     /* its witness can be seen from here */
	bool has_new_run;		     /* one has answered the redial */
	uint32_t last_received, last_credit; /* from the goodbye */
	struct event ready, up, stalled, resumed, down;
	enum adv_event_type latest_event;

	struct line *line;
	struct dial dial;
	int64_t timeout;    /* 0 for the endpoint's */
	struct timer timer; /* to come up, or to come back */
	struct timer linger;
	uint64_t incarnation;
	char address[ADV_ADDR_MAX];
	char reason[REASON_MAX]; /* why it ended; until then, why its link last failed */
};

/* NULL, with the failure described. */
struct conn *conn_new(struct adv_ep *ep);
/* Another with the same index, for the peer's new run. */
struct conn *conn_new_after(struct conn *earlier);
/* One that has ended, or that never began. */
void conn_free(struct conn *conn);
/* The connection behind a handle, in any state, or NULL. */
struct conn *conn_named(const struct adv_ep *ep, adv_peer peer);
/* The same, with the failure described. */
struct conn *conn_find(struct adv_ep *ep, adv_peer peer);
/* The same, if operations can be posted to it; a lazy one is dialled. */
struct conn *conn_for_posting(struct adv_ep *ep, adv_peer peer);
int conn_refuse_post(const struct conn *conn);

/* One connection between these two, whoever dials. Set the incarnation first. */
void conn_make_symmetric(struct conn *conn);
/* The open one of those to this incarnation, or NULL. */
struct conn *symmetric_conn(struct adv_ep *ep, uint64_t incarnation);

/* When a link that has been down since `since` is given up. */
int64_t conn_patience(const struct conn *conn, int64_t since);
void conn_start_timeout(struct conn *conn);
void conn_time_out(struct conn *conn);
/* Whether it has a socket on which the hellos have passed. */
bool conn_has_line(const struct conn *conn);
void conn_send_record(struct conn *conn, const struct record *record);
/* Takes the terms that the hellos agree on, and offers the first QPs. */
void conn_establish(struct conn *conn, const struct hello *peer, uint8_t nic_index,
		    uint8_t peer_nic_index, const struct path *path);
/* Whether a QP can be made now. After a failure, routes and addresses may have changed. */
int conn_survey_path(struct conn *conn, bool afresh);
void conn_announce(struct conn *conn);
/* The control QPs are connected; they have carried something; they have broken. */
void conn_link_up(struct conn *conn);
void conn_link_works(struct conn *conn);
void conn_link_broke(struct conn *conn);

static inline bool conn_shares(const struct conn *conn)
{
	return conn->branch.peer_domain != 0;
}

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
