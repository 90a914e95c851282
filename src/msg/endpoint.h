/* An endpoint: the state that all of the messaging library works on. */
#pragma once

#include "diagnose/status.h"
#include "msg/conn.h"
#include "msg/match.h"
#include "msg/options.h"
#include "util/error.h"
#include "util/number.h"
#include "util/reactor.h"

#include <pthread.h>
#include <stdatomic.h>

struct conn_slot {
	struct conn *conn;
	uint32_t generation;
};

struct counters {
	uint64_t messages_sent, messages_received, rendezvous_sent, bundles_sent;
	uint64_t peers; /* connections that have not ended */
	uint64_t links_replaced, packets_replayed, acks_sent, redials, bounced;
	uint64_t queue_pairs; /* that exist now */
};

/* The descriptors of one device. */
struct nic_watches {
	struct adv_ep *ep;
	struct nic *nic;
	struct watch completions, async_events;
};

struct adv_ep {
	bool locked;		/* ADV_EP_LOCKED; never changes */
	bool armed;		/* the program may be asleep on adv_fd() */
	bool check_descriptors; /* at the next poll, without waiting for the tick */
	uint32_t conn_limit;	/* no connection has had this index, or a higher one */
	struct conn_slot *conns;
	struct event_queue events;
	struct list attention; /* connections to service before the poll returns */
	struct list active;    /* those heard from since the last tick */
	struct list departed;  /* those to free at the next poll */
	struct timers timers;
	int64_t tick;
	uint32_t idle_polls, polls_skipped;
	uint32_t sending_turns; /* polls that followed a send */
	uint64_t sent_at_last_poll;
	/* Inside adv_poll(): where events can go without passing through the queue. */
	struct adv_event *outlet, *outlet_end;
	bool outlet_is_low; /* another bundle would overflow it, and can wait for the next poll */
	struct counters counters;
	uint64_t next_order;	  /* of receives and serves */
	struct op_table receives; /* from anyone */
	struct message_table waiting;
	struct op_pool ops;
	struct bundler bundler;
	struct nic_set nics;

	struct chunk_pool chunks;
	uint32_t chunks_per_conn;
	struct message_store held;
	struct quota_pool quotas;
	struct list mems, named_mems;
	struct tune tune;
	uint32_t max_peers, lowest_free_conn;
	struct list *symmetric; /* connections, hashed by incarnation into max_peers lists */
	struct list lineless;	/* connections that wait for a new socket */
	struct list trunks;
	uint64_t incarnation;
	int witness;
	bool closing;

	struct reactor reactor;
	int fd;	  /* adv_fd(): an epoll set of the reactor and the bell */
	int bell; /* only adv_arm() clears it, so no other thread can take that wake-up */
	bool bell_rung;
	struct nic_watches watches[NICS_MAX];
	struct watch wake, alarm, listener;
	int64_t alarm_due;
	atomic_bool woken;
	pthread_mutex_t mutex;
	struct list sleepers;
	uint32_t raised_when_told;

	char address[ADV_ADDR_MAX]; /* empty if it does not listen */
	struct timer listener_pause;
	struct list callers;
	uint32_t caller_count;
	struct line *line_in_hand;

	struct op_table serves; /* from anyone */
	struct status_source status;
	pthread_mutex_t slots_mutex; /* over changes to `conns`, which `status` reads */
};

static inline struct conn *conn_at(const struct adv_ep *ep, uint32_t index)
{
	return likely(index < ep->conn_limit) ? ep->conns[index].conn : NULL;
}

void endpoint_disconnect_all(struct adv_ep *ep, int64_t linger);

/* nic_events.c */
int nic_events_watch(struct adv_ep *ep);
/* Ends the device's connections, and uses it no more. */
void nic_events_give_up(struct adv_ep *ep, struct nic *nic, const char *what);

/* progress.c. These return whether anything happened. */
bool progress(struct adv_ep *ep);
bool progress_completions(struct adv_ep *ep, struct nic *nic);
/* Takes all the completions that are there now. */
void progress_drain(struct adv_ep *ep, struct nic *nic);
/* When the endpoint next needs a poll even if nothing arrives. */
int64_t progress_due(const struct adv_ep *ep);

/* status.c */
int status_start(struct adv_ep *ep);

/* sleep.c */
int sleep_set_up(struct adv_ep *ep);
/* Wakes whoever sleeps on the endpoint, if this call has given them something to do. */
void sleep_tell_sleepers(struct adv_ep *ep);
/* Polls, then sleeps, until over(), the time or a signal. Returns 0, -ETIMEDOUT or -EINTR. */
int sleep_until(struct adv_ep *ep, int64_t until, bool (*over)(struct adv_ep *ep, void *argument),
		void *argument);

/* Whether a call can do without endpoint_enter() and endpoint_leave(). */
static inline bool endpoint_is_plain(const struct adv_ep *ep)
{
	return !ep->locked && !ep->armed;
}

static inline void endpoint_enter(struct adv_ep *ep)
{
	if (unlikely(ep->locked))
		pthread_mutex_lock(&ep->mutex);
}

/* Returns `result`. */
static inline int64_t endpoint_leave(struct adv_ep *ep, int64_t result)
{
	if (unlikely(!endpoint_is_plain(ep))) {
		sleep_tell_sleepers(ep);
		if (ep->locked)
			pthread_mutex_unlock(&ep->mutex);
	}
	return result;
}
