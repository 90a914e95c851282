/*
 * The exchange runs the CM protocol for all the connections of one process. It does no I/O and
 * reads no clock: the manager passes in messages and the time, and takes out messages, reports and
 * the next timeout. The carrier (cm/host or cm/wire) may lose, repeat and reorder messages.
 */
#pragma once

#include "cm/core/index.h"
#include "cm/core/steps.h"
#include "util/list.h"
#include "util/timer.h"

/* The other end of some connections. The carrier owns it; all zeroes is a new one. */
struct cm_peer {
	struct list connections;
	struct index requests; /* the passive connections, by remote_id */
	/*
	 * The peer is a whole host, beyond a network. Messages are repeated early, half-open
	 * connections are bounded, and a QP that turns up twice shows that a process there has
	 * started again.
	 */
	bool distant;
	struct index established; /* if distant, by their QP */
	unsigned half_open;
	int error; /* the carrier's: why the last message did not leave, or came back; else 0 */
};

struct cm_connection {
	struct cm_exchange *exchange;
	struct cm_peer *peer; /* NULL once it has gone, or this is closed */
	void *owner;	      /* NULL once released */
	struct list_node in_exchange, in_peer;
	struct list_mark in_answered;
	bool in_established, half_open;
	enum cm_state state;
	bool passive;
	uint32_t local_id, remote_id;
	uint64_t transaction, service_id;

	enum cm_transport transport;
	struct cm_path path; /* from this end */
	struct cm_terms ours, theirs;

	struct timer timer;
	int64_t entered, interval;
	int64_t patience;  /* what the state has left, with the running interval */
	bool acknowledged; /* by an MRA, in this state */
	uint32_t acknowledger_id;
	bool mtu_lowered;
	int network_error; /* the peer's error when we gave up on it */
	/*
	 * For so long, a distant host that has no listener is asked again. The owner may set this.
	 */
	int64_t grace;
	uint32_t registry_slot; /* the carrier's */
	uint8_t last_sent[CM_MAD_SIZE];
};

enum cm_admission {
	CM_ADMIT,
	CM_ADMIT_LATER, /* say nothing, so that the peer asks again */
	CM_REFUSE_NO_LISTENER,
	CM_REFUSE_ADDRESSES, /* they are not those of the message */
	CM_REFUSE_MTU,	     /* after lowering the connection's to what the path back allows */
	CM_REFUSE,
};

/* None of these may call the exchange. */
struct cm_hooks {
	void (*send)(struct cm_peer *peer, const uint8_t mad[CM_MAD_SIZE]);
	/* A new REQ or SIDR_REQ. To admit it, give the connection an owner. */
	enum cm_admission (*admit)(struct cm_connection *connection,
				   const struct cm_message *request);
	/* `cause` is the message that arrived, or else holds only a reason. */
	void (*report)(void *owner, enum cm_report report, const struct cm_message *cause);
	/* The peer's last connection has closed. */
	void (*idle)(struct cm_peer *peer);
	/* A connection with a distant peer is about to enter this state. The hook may be NULL. */
	void (*entering)(struct cm_connection *connection, enum cm_state state);
};

enum { CM_RETRIES = 15, CM_TIMEOUT_DEFAULT = 20, CM_TIMEOUT_MAX = 27 };
/* What distant peers can make us hold. Further requests get no answer, and so are repeated. */
enum { CM_HALF_OPEN_MAX = 8192, CM_HALF_OPEN_PER_PEER = 2048, CM_ANSWERED_MAX = 4096 };

struct cm_exchange {
	const struct cm_hooks *hooks;
	uint64_t guid;
	uint8_t timeout; /* between retries; at most CM_TIMEOUT_MAX */
	int64_t now;
	struct list connections;
	struct index by_local_id;
	uint32_t id_prefix, id_free_bits; /* the carrier may narrow new connections' numbers */
	struct list answered;		  /* those of distant peers, oldest first */
	unsigned answered_count, half_open;
	struct timers timers;
};

/* Connection numbers follow `seed`, which should differ from the last run's. */
void cm_exchange_init(struct cm_exchange *exchange, const struct cm_hooks *hooks, uint64_t guid,
		      uint8_t timeout, uint32_t seed);
/* Frees every connection, with no message or report. */
void cm_exchange_clear(struct cm_exchange *exchange);

/*
 * An idle connection, or NULL if memory is short. It is the owner's until cm_release(). With no
 * peer, its request waits for cm_direct().
 */
struct cm_connection *cm_open(struct cm_exchange *exchange, struct cm_peer *peer, void *owner);
/*
 * Applies a CM_DO_ input; false if the state does not allow it. `content`, which may be NULL,
 * supplies what the owner decides: private data, terms and reason, and in a request the service,
 * transport and path.
 */
bool cm_act(struct cm_connection *connection, enum cm_input input, const struct cm_message *content,
	    int64_t now);
/* Gives a waiting request its peer. NULL ends it: nobody listens. */
void cm_direct(struct cm_connection *connection, struct cm_peer *peer, int64_t now);
/* Rejects or disconnects as needed. No report follows. */
void cm_release(struct cm_connection *connection, int64_t now);

/* Returns false if the bytes are no CM message. */
bool cm_receive(struct cm_exchange *exchange, struct cm_peer *peer, const uint8_t *mad,
		size_t length, int64_t now);
/* Whether the message is for a connection that exists here. */
bool cm_knows(const struct cm_exchange *exchange, const struct cm_peer *peer,
	      const struct cm_message *message);
/*
 * The network has returned a message: `input` is CM_PEER_GONE or CM_NO_ROUTE. Anyone could forge
 * that, so it ends only connections that wait for an answer.
 */
void cm_peer_bounced(struct cm_exchange *exchange, struct cm_peer *peer, enum cm_input input,
		     int64_t now);
/* For a carrier that knows of a peer's end. The peer may be freed afterwards. */
void cm_peer_gone(struct cm_exchange *exchange, struct cm_peer *peer, int64_t now);
/* Handles the timeouts up to `now`, and returns the time of the next. */
int64_t cm_advance(struct cm_exchange *exchange, int64_t now);
