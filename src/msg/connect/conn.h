/*
 * A connection, as far as making, keeping and ending it go. It outlives its sockets and QPs.
 * docs/architecture.md has its states.
 */
#pragma once

#include "msg/connect/listener.h"
#include "msg/connect/transports.h"
#include "msg/core/core.h"

/* All connections of one endpoint. */
struct connector {
	struct list departed; /* those whose DOWN the program has taken */
	struct transports transports;
	struct core *core;
	struct loop *loop;
	uint32_t open_count; /* connections that have not ended */
	bool is_closing;
	uint64_t fabric; /* a digest of its name */
	int liveness;
	struct buckets symmetric; /* by the peer's incarnation */
	struct list socketless;	  /* accepted connections that wait for a redial */
	struct list sentences;	  /* see ending_sentence() */
	uint32_t sentence_count;
	uint64_t redials, fallbacks;
	struct listener listener;
};

enum conn_phase {
	PHASE_MEETING,	    /* no transport has been chosen */
	PHASE_STARTING,	    /* its pipe is coming up for the first time */
	PHASE_FALLING_BACK, /* that has failed, and the two ends are choosing another */
	PHASE_ESTABLISHED,  /* it has been up */
};

/* How a connection that we make finds its peer. */
struct dial {
	struct addrinfo *addresses, *current; /* NULL at the end that accepted */
	bool is_lazy, is_persistent;
	int error; /* of the last address tried */
	int64_t backoff;
	struct timer retry; /* to dial again, to give up, or to see if the dialler lives */
};

/* How long a link has been down. */
struct outage {
	int64_t length, counted_at;
	int64_t limit;	  /* if not 0, and shorter than the timeout, it stands in for that */
	bool is_relinked; /* a new link only waits for the peer, which may be stopped */
	struct timer timer;
};

struct conn {
	struct peer peer;
	struct connector *connector;
	enum conn_phase phase;
	struct pipe *pipe; /* from the choice until it has closed */
	struct transport *transport;
	const char *why; /* that transport */
	struct peer_terms terms;
	uint32_t token, peer_token;
	uint32_t attempt; /* the latest hello to resume, made or taken */
	uint8_t fallbacks;
	uint64_t secret;
	uint8_t offered; /* transports, in our latest hello */
	uint8_t unfit;	 /* a bit for each of our transports that has been given up */
	bool has_next;
	bool asks_checksum; /* as our first hello said */
	bool is_symmetric;
	bool is_known;	   /* the program has the handle, or will have by an event */
	bool is_neighbour; /* its liveness can be seen from here */

	struct control_socket socket;
	bool is_greeted;     /* the hellos have passed on this socket */
	bool has_said_ready; /* of this pipe's QPs, so the peer can come up before we do */
	struct socket_address seen;
	struct dial dial;
	struct outage outage;
	int64_t timeout; /* 0 for the endpoint's */

	/* Left by upcalls for connector_service(). */
	bool has_lost_socket, pipe_is_unfit;

	struct timer linger;
	uint64_t closing_ping;
	bool has_left;	      /* it has said goodbye, and its pipe is closing */
	bool peer_has_closed; /* with a goodbye or a refusal */
	bool sends_lost;
	bool has_new_run;   /* one has answered the redial */
	uint64_t peer_sent; /* messages, as its goodbye says */

	struct event up, stalled, resumed, down;
	enum adv_event_type latest_event;
	struct list_node by_incarnation;
	struct list_mark departed, socketless;
	char address[ADV_ADDR_MAX];
	char fallback_cause[REASON_MAX];
};

static inline struct conn *conn_of(struct peer *peer)
{
	return container_of(peer, struct conn, peer);
}

static inline struct loop *conn_loop(const struct conn *conn)
{
	return conn->connector->loop;
}

static inline bool conn_dials(const struct conn *conn)
{
	return conn->dial.addresses != NULL;
}

static inline bool conn_is_ending(const struct conn *conn)
{
	return conn->peer.state >= PEER_ENDING;
}

/* With `earlier`, it takes over that one's index. NULL, with the failure described. */
struct conn *conn_new(struct connector *connector, struct conn *earlier);
/* Frees a connection that has ended, or that never began. */
void conn_free(struct conn *conn);
/* The connection is the accepting end from now on, and never dials. */
void conn_forget_addresses(struct conn *conn);

/* One connection between these two, whoever dials. Set the peer's incarnation first. */
void conn_make_symmetric(struct conn *conn);
/* The open one of those to this incarnation, or NULL. */
struct conn *conn_find_symmetric(const struct connector *connector, uint64_t incarnation);

/* Calls `fire` after the connection's next pause; each is longer than the last. */
void conn_back_off(struct conn *conn, void (*fire)(struct timer *timer));
void conn_stop_dialling(struct conn *conn);
